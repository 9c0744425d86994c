/* The tensors of one file, as any format's reader lists them. */
#ifndef HANSA_FORMATS_TENSOR_LIST_H
#define HANSA_FORMATS_TENSOR_LIST_H

#include <hansa/model.h>

#include <string.h>

enum {
    MOST_TENSORS = 1000000,
    MOST_LISTED_AXES = 64 /* as in NumPy */
};

/* Each entry owns one allocation, which starts with its shape and holds whatever else it points to. */
typedef struct tensor_list {
    hansa_model_entry *entries; /* by offset; they may overlap, or leave gaps */
    size_t count;
    uint64_t end;                         /* of the last tensor, or else of the header */
    size_t metadata_start, metadata_size; /* in the file */
    size_t other_members;
} tensor_list;

/* For a reader that has added all its entries: sorts them, and raises `end` to cover them. */
void hansa_tensor_list_finish(tensor_list *list);

void hansa_tensor_list_free(tensor_list *list);

/* 0 if the shape overflows. */
uint64_t hansa_entry_element_count(const hansa_model_entry *entry);

/* Refuses, with the reason, an entry whose bytes are not its elements in row-major order and little-endian.
 * Whatever takes an entry's bytes as values must call this first. */
hansa_status hansa_entry_check_plain(const hansa_model_entry *entry);

static inline hansa_text entry_name(const hansa_model_entry *entry) {
    return (hansa_text){entry->name, entry->name_size};
}

static inline int compare_text(hansa_text a, hansa_text b) {
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
