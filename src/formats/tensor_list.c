#include "formats/tensor_list.h"

#include "core/bytes.h"
#include "core/error.h"
#include "core/utf8.h"

#include <stdio.h>
#include <stdlib.h>

/* The array has room up to the next power of two, so it needs no count of that. */
static hansa_status make_room(void *array_pointer, size_t count, size_t item_size) {
    void *array = NULL;
    memcpy(&array, array_pointer, sizeof array);
    if (count & (count - 1))
        return HANSA_OK;
    if (!(array = realloc(array, max_u64(2 * count, 1) * item_size)))
        return FAIL_MEMORY("the list of tensors");
    memcpy(array_pointer, &array, sizeof array);
    return HANSA_OK;
}

static void *put(uint8_t **next, const void *data, size_t size) {
    void *start = *next;
    if (size)
        memcpy(start, data, size);
    *next += size;
    return start;
}

static char *put_text(uint8_t **next, hansa_text text) {
    char *start = put(next, text.data, text.size);
    *(*next)++ = '\0';
    return start;
}

/* The text `extra` is kept too, straight after the name's NUL. */
static hansa_status copy_entry(tensor_list *list, const hansa_model_entry *from, hansa_text extra,
                               hansa_model_entry *to) {
    const char *unknown_type = from->dtype == HANSA_UNDEFINED && from->dtype_name ? from->dtype_name : "";
    size_t axes_size = (size_t)from->rank * sizeof *from->shape;
    bool has_strides = !hansa_entry_is_row_major(from);
    size_t size = axes_size * (has_strides ? 2 : 1) + from->name_size + extra.size + strlen(unknown_type) + 3;
    if (from->name_size > LONGEST_LISTED_NAME)
        return FAIL(HANSA_ERROR_LIMIT, "a tensor's name is longer than %d bytes", LONGEST_LISTED_NAME);
    if ((list->descriptions_size += size) > MOST_DESCRIPTIONS_SIZE)
        return FAIL(HANSA_ERROR_LIMIT, "its tensors' names and shapes take more than %d bytes",
                    MOST_DESCRIPTIONS_SIZE);
    uint8_t *next = malloc(size);
    if (!next)
        return FAIL_MEMORY("the list of tensors");
    *to = *from;
    to->shape = put(&next, from->shape, axes_size);
    to->strides = has_strides ? put(&next, from->strides, axes_size) : NULL;
    char *name = put_text(&next, entry_name(from));
    hansa_mend_utf8(name, from->name_size);
    to->name = name;
    put_text(&next, extra);
    char *type_name = put_text(&next, (hansa_text){unknown_type, strlen(unknown_type)});
    hansa_mend_utf8(type_name, strlen(type_name));
    to->dtype_name = *type_name ? type_name : hansa_dtype_name(from->dtype);
    to->is_big_endian &= from->dtype == HANSA_UNDEFINED || hansa_dtype_bits(from->dtype) > 8;
    to->stored_size = to->size;
    return HANSA_OK;
}

static hansa_status check_count(size_t count) {
    return count < MOST_TENSORS ? HANSA_OK
                                : FAIL(HANSA_ERROR_LIMIT, "it has more than %d tensors", MOST_TENSORS);
}

static hansa_status add_to(tensor_list *list, hansa_model_entry **array, size_t *count,
                           const hansa_model_entry *entry) {
    TRY(check_count(*count));
    TRY(make_room(array, *count, sizeof *entry));
    TRY(copy_entry(list, entry, (hansa_text){0}, *array + *count));
    ++*count;
    return HANSA_OK;
}

hansa_status hansa_tensor_list_add(tensor_list *list, const hansa_model_entry *entry) {
    return add_to(list, &list->entries, &list->count, entry);
}

hansa_status hansa_tensor_list_add_unlisted(tensor_list *list, const hansa_model_entry *entry) {
    return add_to(list, &list->unlisted, &list->unlisted_count, entry);
}

hansa_status hansa_tensor_list_add_external(tensor_list *list, const hansa_model_entry *entry,
                                            hansa_text location) {
    TRY(check_count(list->external_count));
    TRY(make_room(&list->externals, list->external_count, sizeof *list->externals));
    external_entry *added = &list->externals[list->external_count];
    TRY(copy_entry(list, entry, location, &added->entry));
    added->location = added->entry.name + added->entry.name_size + 1;
    list->external_count++;
    return HANSA_OK;
}

static int compare_names_then_places(const void *first, const void *second) {
    const hansa_model_entry *a = *(hansa_model_entry *const *)first;
    const hansa_model_entry *b = *(hansa_model_entry *const *)second;
    int order = compare_text(entry_name(a), entry_name(b));
    return order ? order : (a > b) - (a < b);
}

static hansa_status add_number(tensor_list *list, hansa_model_entry *entry, size_t number) {
    enum { SUFFIX_CAPACITY = 24 };
    hansa_model_entry numbered = *entry;
    char *name = malloc(entry->name_size + SUFFIX_CAPACITY);
    if (!name)
        return FAIL_MEMORY("the list of tensors");
    numbered.name = memcpy(name, entry->name, entry->name_size);
    numbered.name_size += (size_t)snprintf(name + entry->name_size, SUFFIX_CAPACITY, "#%zu", number);
    hansa_status status = copy_entry(list, &numbered, (hansa_text){0}, entry);
    if (status == HANSA_OK)
        free((void *)numbered.shape);
    free(name);
    return status;
}

hansa_status hansa_tensor_list_number_repeats(tensor_list *list) {
    hansa_model_entry **by_name = malloc((list->count + 1) * sizeof(hansa_model_entry *));
    if (!by_name)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < list->count; i++)
        by_name[i] = &list->entries[i];
    qsort(by_name, list->count, sizeof(hansa_model_entry *), compare_names_then_places);
    hansa_status status = HANSA_OK;
    for (size_t i = 1, first = 0; i < list->count && status == HANSA_OK; i++) {
        if (compare_text(entry_name(by_name[first]), entry_name(by_name[i])) == 0)
            status = add_number(list, by_name[i], i - first + 1);
        else
            first = i;
    }
    free(by_name);
    return status;
}

/* Entries that tie here are coded alike, so every qsort gives the same archive. */
static int compare_entries(const void *first, const void *second) {
    const hansa_model_entry *a = first;
    const hansa_model_entry *b = second;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    /* An empty one ends where the others start, so it comes before them. */
    if (a->size != b->size)
        return !a->size || (b->size && a->size > b->size) ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    if (by_name || a->dtype != b->dtype)
        return by_name ? by_name : a->dtype < b->dtype ? -1 : 1;
    return (hansa_entry_element_count(a) > hansa_entry_element_count(b)) -
           (hansa_entry_element_count(a) < hansa_entry_element_count(b));
}

void hansa_tensor_list_finish(tensor_list *list) {
    /* Most files are in order, and qsort() would take memory to find that out. */
    bool is_sorted = true;
    for (size_t i = 0; i < list->count; i++) {
        list->end = max_u64(list->end, list->entries[i].offset + list->entries[i].size);
        is_sorted &= !i || compare_entries(&list->entries[i - 1], &list->entries[i]) <= 0;
    }
    if (!is_sorted)
        qsort(list->entries, list->count, sizeof *list->entries, compare_entries);
}

hansa_status hansa_tensor_list_admit_unlisted(tensor_list *list) {
    if (!list->unlisted_count)
        return HANSA_OK;
    hansa_model_entry *all = realloc(list->entries, (list->count + list->unlisted_count) * sizeof *all);
    if (!all)
        return FAIL_MEMORY("the list of tensors");
    memcpy(all + list->count, list->unlisted, list->unlisted_count * sizeof *all);
    list->entries = all;
    list->count += list->unlisted_count;
    list->unlisted_count = 0;
    qsort(all, list->count, sizeof *all, compare_entries);
    return HANSA_OK;
}

void hansa_tensor_list_free(tensor_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free((void *)list->entries[i].shape);
    for (size_t i = 0; i < list->unlisted_count; i++)
        free((void *)list->unlisted[i].shape);
    for (size_t i = 0; i < list->external_count; i++)
        free((void *)list->externals[i].entry.shape);
    free(list->entries);
    free(list->unlisted);
    free(list->externals);
    *list = (tensor_list){0};
}

uint64_t hansa_entry_element_count(const hansa_model_entry *entry) {
    uint64_t count = 1;
    for (int32_t axis = 0; axis < entry->rank; axis++)
        if (__builtin_mul_overflow(count, (uint64_t)entry->shape[axis], &count))
            return 0;
    return count;
}

bool hansa_entry_span(const hansa_model_entry *entry, uint64_t bits, uint64_t *size) {
    bool is_empty = false;
    bool overflows = false;
    uint64_t elements = 1;
    for (int32_t axis = 0; axis < entry->rank; axis++) {
        uint64_t length = (uint64_t)entry->shape[axis];
        uint64_t reach = 0;
        if (entry->shape[axis] < 0 || (entry->strides && entry->strides[axis] < 0))
            return false;
        is_empty |= !length;
        overflows |= entry->strides
                         ? __builtin_mul_overflow(length - 1, (uint64_t)entry->strides[axis], &reach) ||
                               __builtin_add_overflow(elements, reach, &elements)
                         : __builtin_mul_overflow(elements, length, &elements);
    }
    overflows |= __builtin_mul_overflow(elements, bits, &bits) || bits >> 62;
    *size = is_empty ? 0 : divide_up(bits, 8);
    return is_empty || !overflows;
}

uint64_t hansa_entry_strided_row_length(const hansa_model_entry *entry) {
    enum { SHORTEST_ROW = 64 };
    uint64_t length = 0;
    for (int32_t axis = 0; entry->strides && axis < entry->rank; axis++) {
        uint64_t stride = (uint64_t)entry->strides[axis];
        if (entry->shape[axis] > 1 && stride >= SHORTEST_ROW && (!length || stride < length))
            length = stride;
    }
    return length;
}

bool hansa_entry_is_row_major(const hansa_model_entry *entry) {
    uint64_t stride = 1;
    for (int32_t axis = entry->rank - 1; entry->strides && entry->size && axis >= 0; axis--) {
        if (entry->shape[axis] > 1 && (uint64_t)entry->strides[axis] != stride)
            return false;
        stride *= (uint64_t)entry->shape[axis];
    }
    return true;
}

hansa_status hansa_entry_check_plain(const hansa_model_entry *entry) {
    if (entry->blocks)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored in blocks of %s, which this call cannot take",
                    hansa_printable(entry->blocks->name).text);
    if (entry->is_varints)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored as varints, which this call cannot take");
    if (entry->is_big_endian)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored big-endian, which this call cannot take");
    if (!hansa_entry_is_row_major(entry))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored with strides, which this call cannot take");
    return HANSA_OK;
}
