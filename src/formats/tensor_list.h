/* The tensors of one file, as any format's reader lists them. */
#ifndef HANSA_FORMATS_TENSOR_LIST_H
#define HANSA_FORMATS_TENSOR_LIST_H

#include <hansa/model.h>

#include <string.h>

enum {
    MOST_TENSORS = 1000000,
    MOST_LISTED_AXES = 64, /* as in NumPy */
    LONGEST_LISTED_NAME = 65535,
    /* Of all names, shapes and strides. Pickles share their objects, so a few bytes can stand for many. */
    MOST_DESCRIPTIONS_SIZE = 100000000
};

/* A tensor whose bytes lie in another file. */
typedef struct external_entry {
    hansa_model_entry entry; /* with its offset in that file */
    const char *location;    /* that file's path from this one's folder, as this one spells it: unchecked */
} external_entry;

/* Each entry owns one allocation, which starts with its shape and holds whatever else it points to. */
typedef struct tensor_list {
    hansa_model_entry *entries; /* by offset, and then the largest first; they may overlap, or leave gaps */
    size_t count;
    uint64_t end;                         /* of the last tensor, or else of the header */
    size_t metadata_start, metadata_size; /* in the file */
    size_t other_members;                 /* things that may be tensors, but cannot be listed */
    /* Numbers that the entries leave out, such as the rest of a storage that only views cover. They are coded
     * and matched with a base as entries are, but never shown. */
    hansa_model_entry *unlisted;
    size_t unlisted_count;
    external_entry *externals; /* in the order of their descriptions */
    size_t external_count;
    size_t descriptions_size;
} tensor_list;

/* These add a copy of an entry, and check the limits. A byte of the name that is not UTF-8 becomes '?'. The
 * name of a known type and the stored size are filled in. */
hansa_status hansa_tensor_list_add(tensor_list *list, const hansa_model_entry *entry);
hansa_status hansa_tensor_list_add_unlisted(tensor_list *list, const hansa_model_entry *entry);
hansa_status hansa_tensor_list_add_external(tensor_list *list, const hansa_model_entry *entry,
                                            hansa_text location);

/* For a format in which names may repeat: adds "#2", "#3" and so on to all but the first of each. */
hansa_status hansa_tensor_list_number_repeats(tensor_list *list);

/* For a reader that has added all its entries: sorts them, and raises `end` to cover them. */
void hansa_tensor_list_finish(tensor_list *list);

/* For the compressor, which treats them alike: moves the unlisted entries among the others. */
hansa_status hansa_tensor_list_admit_unlisted(tensor_list *list);

void hansa_tensor_list_free(tensor_list *list);

/* 0 if the shape overflows. */
uint64_t hansa_entry_element_count(const hansa_model_entry *entry);

/* The bytes from its first element to the end of its last, if each has so many bits. False if a length or a
 * stride is negative, or the result is beyond any file. */
bool hansa_entry_span(const hansa_model_entry *entry, uint64_t bits, uint64_t *size);

/* How many elements lie in each of the entry's stored rows, if its strides make those other than its last
 * axes; or else 0. */
uint64_t hansa_entry_strided_row_length(const hansa_model_entry *entry);

bool hansa_entry_is_row_major(const hansa_model_entry *entry);

/* Refuses, with the reason, an entry whose bytes are not its elements in row-major order and little-endian.
 * Whatever takes an entry's bytes as values must call this first. */
hansa_status hansa_entry_check_plain(const hansa_model_entry *entry);

static inline hansa_text entry_name(const hansa_model_entry *entry) {
    return (hansa_text){entry->name, entry->name_size};
}

/* An empty text may have no data. */
static inline int compare_text(hansa_text a, hansa_text b) {
    int order = a.data && b.data ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
