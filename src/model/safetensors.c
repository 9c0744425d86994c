#include "model/safetensors.h"

#include "core/buffer.h"
#include "core/bytes.h"
#include "core/dtype.h"
#include "core/json.h"

#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, "the safetensors header is invalid: " __VA_ARGS__)

#define PAST_LIMIT(...) FAIL(HANSA_ERROR_LIMIT, PAST_A_LIMIT __VA_ARGS__)

size_t hansa_safetensors_header_size(const uint8_t *start, size_t size) {
    if (size <= SAFETENSORS_LENGTH_SIZE)
        return 0;
    uint64_t length = load_le(start, SAFETENSORS_LENGTH_SIZE);
    if (length < 2 || length >> 40)
        return 0;
    json_scanner scanner = {{(const char *)start, min_u64(size, SNIFF_SIZE)}, SAFETENSORS_LENGTH_SIZE};
    json_span token;
    int brace = hansa_json_next_token(&scanner, &token);
    int first = hansa_json_next_token(&scanner, &token);
    bool opens_object =
        brace == TOKEN_END || (brace == '{' && (first == TOKEN_END || first == '"' || first == '}'));
    return opens_object ? SAFETENSORS_LENGTH_SIZE + length : 0;
}

static bool read_count(const json_t *number, uint64_t *count) {
    *count = (uint64_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

/* One allocation holds the entry's shape, name and type name. */
static hansa_status read_entry(const json_t *key, const json_t *fields, uint64_t data_start,
                               hansa_model_entry *entry) {
    const char *name = json_string_value(key);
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
    if (rank > MOST_LISTED_AXES)
        return PAST_LIMIT("'%s' has rank %zu, and may have %d", hansa_printable(name).text, rank,
                          MOST_LISTED_AXES);
    size_t name_size = json_string_length(key) + 1;
    size_t type_name_size = strlen(type_name) + 1;
    int64_t *lengths = malloc(rank * sizeof *lengths + name_size + type_name_size);
    if (!lengths)
        return FAIL_MEMORY("the list of tensors");
    char *text = (char *)(lengths + rank);
    memcpy(text, name, name_size);
    memcpy(text + name_size, type_name, type_name_size);
    const dtype_info *type = hansa_dtype_from_safetensors(type_name);
    *entry = (hansa_model_entry){.name = text,
                                 .name_size = name_size - 1,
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

/* Entries that tie here are coded alike, so every qsort gives the same archive. */
static int compare_entries(const void *first, const void *second) {
    const hansa_model_entry *a = first;
    const hansa_model_entry *b = second;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    if (by_name || a->dtype != b->dtype)
        return by_name ? by_name : a->dtype < b->dtype ? -1 : 1;
    return (hansa_entry_element_count(a) > hansa_entry_element_count(b)) -
           (hansa_entry_element_count(a) < hansa_entry_element_count(b));
}

/* The header's members go to Jansson one at a time, and metadata not at all. A tree of the whole would take
 * ten times the header's size, and real metadata holds things that Jansson rejects, such as NaN or a NUL in a
 * key. */
typedef struct member_reader {
    json_scanner scanner;
    json_span metadata;
    size_t other_members;
} member_reader;

static hansa_status parse_piece(const member_reader *reader, json_span text, json_t **value) {
    if (text.size > LONGEST_HEADER_PIECE)
        return PAST_LIMIT("the name or entry at byte %zu is longer than %d bytes", text.start,
                          LONGEST_HEADER_PIECE);
    json_error_t error;
    TRY(hansa_json_parse((hansa_text){reader->scanner.text.data + text.start, text.size}, HEADER_SUBJECT,
                         value, &error));
    return *value ? HANSA_OK
                  : INVALID("%s, at byte %zu", hansa_printable(error.text).text,
                            text.start + (size_t)error.position);
}

static hansa_status add_member(member_reader *reader, const json_t *key, json_span value, buffer *entries) {
    if (!json_is_string(key))
        return INVALID("the name before byte %zu is not a string", value.start);
    bool is_metadata =
        compare_text((hansa_text){json_string_value(key), json_string_length(key)}, METADATA_KEY) == 0;
    if (is_metadata)
        reader->metadata = value;
    bool is_object = reader->scanner.text.data[value.start] == '{';
    reader->other_members += !is_metadata && !is_object;
    if (is_metadata || !is_object)
        return HANSA_OK;
    json_t *fields = NULL;
    hansa_model_entry entry = {0};
    TRY(parse_piece(reader, value, &fields));
    hansa_status status = read_entry(key, fields, reader->scanner.text.size, &entry);
    if (status == HANSA_OK)
        status = hansa_buffer_append(entries, &entry, sizeof entry);
    if (status != HANSA_OK)
        free((void *)entry.shape);
    json_decref(fields);
    return status;
}

/* Counting is far faster than parsing, so a refusal comes at once. */
static hansa_status check_member_count(json_scanner scanner) {
    static const char metadata[] = "\"__metadata__\"";
    size_t count = 0;
    json_span name;
    json_span value;
    for (int after = ','; after == ',' && hansa_json_next_piece(&scanner, &name) == ':';) {
        after = hansa_json_next_piece(&scanner, &value);
        count += name.size < strlen(metadata) ||
                 memcmp(scanner.text.data + name.start, metadata, strlen(metadata)) != 0;
        if (count > MOST_TENSORS)
            return PAST_LIMIT("it has more than %d tensors", MOST_TENSORS);
    }
    return HANSA_OK;
}

/* Whatever follows the closing brace is padding. */
static hansa_status read_members(member_reader *reader, buffer *entries) {
    if (hansa_json_next_token(&reader->scanner, &(json_span){0}) != '{')
        return INVALID("it is not a JSON object");
    TRY(check_member_count(reader->scanner));
    for (int after = ','; after != '}';) {
        json_span name;
        json_span value;
        after = hansa_json_next_piece(&reader->scanner, &name);
        if (after == '}' && !name.size)
            break;
        after = after == ':' ? hansa_json_next_piece(&reader->scanner, &value) : 0;
        if (after != ',' && after != '}')
            return INVALID("the member at byte %zu is not a name and a value", name.start);
        json_t *key = NULL;
        TRY(parse_piece(reader, name, &key));
        hansa_status status = add_member(reader, key, value, entries);
        json_decref(key);
        TRY(status);
    }
    return HANSA_OK;
}

hansa_status hansa_safetensors_parse(const uint8_t *header, size_t size, tensor_list *list) {
    member_reader reader = {.scanner = {{(const char *)header, size}, SAFETENSORS_LENGTH_SIZE}};
    buffer entries = {0};
    hansa_status status = read_members(&reader, &entries);
    *list = (tensor_list){(hansa_model_entry *)entries.data,
                          entries.size / sizeof *list->entries,
                          size,
                          reader.metadata.start,
                          reader.metadata.size,
                          reader.other_members};
    for (size_t i = 0; i < list->count; i++)
        list->end = max_u64(list->end, list->entries[i].offset + list->entries[i].size);
    if (list->count)
        qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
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
