/* The header of a safetensors file: eight bytes of length, then JSON that places each tensor. */
#ifndef HANSA_MODEL_SAFETENSORS_H
#define HANSA_MODEL_SAFETENSORS_H

#include <hansa/model.h>
#include <hansa/save.h>

#include <string.h>

enum {
    SAFETENSORS_LENGTH_SIZE = 8,
    /* The same limit as the format's own reader has. */
    SAFETENSORS_MAX_JSON_SIZE = 100000000,
    LONGEST_HEADER_PIECE = 1 << 20, /* a name, or what is said of one tensor */
    MOST_TENSORS = 1000000,
    MOST_LISTED_AXES = 64, /* as in NumPy */
                           /* Enough of a file's start to tell what it is. */
    SNIFF_SIZE = 1024
};

#define HEADER_SUBJECT "the safetensors header"
#define PAST_A_LIMIT HEADER_SUBJECT " passes a limit: "

#define METADATA_KEY ((hansa_text){"__metadata__", sizeof "__metadata__" - 1})

/* From a file's start: the size of its header, the length included, or 0 if it is not safetensors. It may
 * pass the limit. */
size_t hansa_safetensors_header_size(const uint8_t *start, size_t size);

typedef struct tensor_list {
    hansa_model_entry *entries; /* by offset; they may overlap, or leave gaps */
    size_t count;
    uint64_t end;                         /* of the last tensor, or else of the header */
    size_t metadata_start, metadata_size; /* in the file */
    size_t other_members;
} tensor_list;

/* Gives HANSA_ERROR_WRONG_FORMAT if the header is invalid, or HANSA_ERROR_LIMIT. Free the list in any case.
 */
hansa_status hansa_safetensors_parse(const uint8_t *header, size_t size, tensor_list *list);

void hansa_tensor_list_free(tensor_list *list);

/* 0 if the shape overflows. */
uint64_t hansa_entry_element_count(const hansa_model_entry *entry);

static inline int compare_text(hansa_text a, hansa_text b) {
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
