#include "formats/tensor_list.h"

#include "core/bytes.h"
#include "core/error.h"

#include <stdlib.h>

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

static bool is_row_major(const hansa_model_entry *entry) {
    uint64_t stride = 1;
    for (int32_t axis = entry->rank - 1; entry->strides && axis >= 0; axis--) {
        if (entry->shape[axis] > 1 && (uint64_t)entry->strides[axis] != stride)
            return false;
        stride *= (uint64_t)entry->shape[axis];
    }
    return true;
}

hansa_status hansa_entry_check_plain(const hansa_model_entry *entry) {
    if (entry->blocks)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored in blocks of %s, which this version cannot read",
                    hansa_printable(entry->blocks->name).text);
    if (entry->is_big_endian)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored big-endian, which this version cannot read");
    if (!is_row_major(entry))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored with strides, which this version cannot read");
    return HANSA_OK;
}
