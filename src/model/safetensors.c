#include "model/safetensors.h"

#include "core/bytes.h"
#include "core/dtype.h"
#include "core/error.h"

#include <jansson.h>
#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, "the safetensors header is invalid: " __VA_ARGS__)

static size_t skip_space(const uint8_t *text, size_t size, size_t at) {
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at;
}

size_t hansa_safetensors_header_size(const uint8_t *start, size_t size) {
    if (size <= SAFETENSORS_LENGTH_SIZE)
        return 0;
    uint64_t length = load_le(start, SAFETENSORS_LENGTH_SIZE);
    if (length < 2 || length > SAFETENSORS_MAX_JSON_SIZE)
        return 0;
    size = min_u64(size, SNIFF_SIZE);
    size_t brace = skip_space(start, size, SAFETENSORS_LENGTH_SIZE);
    if (brace < size && start[brace] != '{')
        return 0;
    size_t first = skip_space(start, size, brace + 1);
    bool opens_object = first >= size || start[first] == '"' || start[first] == '}';
    return opens_object ? SAFETENSORS_LENGTH_SIZE + length : 0;
}

/* Numbers are parsed as doubles, because Jansson rejects a whole text for one integer past 63 bits, and
 * metadata can hold such. Doubles are exact up to 8 PiB. */
static bool read_count(const json_t *number, uint64_t *count) {
    double value = json_real_value(number);
    if (!json_is_real(number) || value < 0 || value >= 0x1p53)
        return false;
    *count = (uint64_t)value;
    return (double)*count == value;
}

/* One allocation holds the entry's shape, name and type name. */
static hansa_status read_entry(const char *name, const json_t *fields, uint64_t data_start,
                               hansa_model_entry *entry) {
    const char *type_name = json_string_value(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *offsets = json_object_get(fields, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    if (!type_name || !json_is_array(shape) || json_array_size(offsets) != 2 ||
        !read_count(json_array_get(offsets, 0), &begin) || !read_count(json_array_get(offsets, 1), &end) ||
        end < begin)
        return INVALID("'%s' lacks a valid dtype, shape or data_offsets", hansa_printable(name).text);

    size_t rank = json_array_size(shape);
    size_t name_size = strlen(name) + 1;
    size_t type_name_size = strlen(type_name) + 1;
    int64_t *lengths = malloc(rank * sizeof *lengths + name_size + type_name_size);
    if (!lengths)
        return FAIL_MEMORY("the list of tensors");
    char *text = (char *)(lengths + rank);
    memcpy(text, name, name_size);
    memcpy(text + name_size, type_name, type_name_size);
    const dtype_info *type = hansa_dtype_from_safetensors(type_name);
    *entry = (hansa_model_entry){.name = text,
                                 .dtype = type ? type->code : HANSA_UNDEFINED,
                                 .dtype_name = type ? type->name : text + name_size,
                                 .rank = (int32_t)rank,
                                 .shape = lengths,
                                 .offset = data_start + begin,
                                 .size = end - begin,
                                 .stored_size = end - begin};
    for (size_t axis = 0; axis < rank; axis++)
        if (!read_count(json_array_get(shape, axis), (uint64_t *)&lengths[axis]))
            return INVALID("'%s' has an invalid shape", hansa_printable(name).text);
    return HANSA_OK;
}

/* Names are unique, so this order is total and the same on every machine. */
static int compare_entries(const void *first, const void *second) {
    const hansa_model_entry *a = first;
    const hansa_model_entry *b = second;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static hansa_status read_entries(json_t *root, tensor_list *list) {
    uint64_t data_start = list->end;
    list->entries = calloc(json_object_size(root) + 1, sizeof *list->entries);
    if (!list->entries)
        return FAIL_MEMORY("the list of tensors");
    for (void *member = json_object_iter(root); member; member = json_object_iter_next(root, member)) {
        const char *name = json_object_iter_key(member);
        if (strcmp(name, "__metadata__") == 0)
            continue;
        hansa_model_entry *entry = &list->entries[list->count++];
        TRY(read_entry(name, json_object_iter_value(member), data_start, entry));
        list->end = max_u64(list->end, entry->offset + entry->size);
    }
    qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
    return HANSA_OK;
}

hansa_status hansa_safetensors_parse(const uint8_t *header, size_t size, tensor_list *list) {
    *list = (tensor_list){.end = size};
    json_error_t error;
    /* Whatever follows the object is padding. */
    json_t *root = json_loadb((const char *)header + SAFETENSORS_LENGTH_SIZE, size - SAFETENSORS_LENGTH_SIZE,
                              JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    /* Jansson leaves the text empty when an allocation fails. */
    if (!root && !error.text[0])
        return FAIL_MEMORY("the safetensors header");
    if (!root)
        return INVALID("%s, at byte %d", hansa_printable(error.text).text,
                       error.position + SAFETENSORS_LENGTH_SIZE);
    hansa_status status =
        json_is_object(root) ? read_entries(root, list) : INVALID("it is not a JSON object");
    json_decref(root);
    return status;
}

void hansa_tensor_list_free(tensor_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->entries[i].shape);
    free(list->entries);
    *list = (tensor_list){0};
}

uint64_t hansa_entry_element_count(const hansa_model_entry *entry) {
    uint64_t count = 1;
    for (int32_t axis = 0; axis < entry->rank; axis++)
        if (__builtin_mul_overflow(count, (uint64_t)entry->shape[axis], &count))
            return 0;
    return count;
}
