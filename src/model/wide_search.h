/* Finding the wide tensor that a narrow one was made from, by its values. Signs name the candidates, and
 * coding a sample decides. Every chunk is compared later, so a wrong match costs size and never data. */
#ifndef HANSA_MODEL_WIDE_SEARCH_H
#define HANSA_MODEL_WIDE_SEARCH_H

#include "archive/narrowed.h"
#include "model/narrow_tensors.h"

/* Signs are sampled at a tensor's start, end and middle. */
enum { SIGN_PLACES = 3 };

typedef struct wide_tensor {
    base_part part;
    hansa_dtype dtype;
    /* Tensors of one type are compared only if their families differ, since copies have a shorter way. */
    bool family;
    size_t owner; /* a file's number, or any */
    /* These three may change between searches. */
    bool can_lend, is_turned;
    unsigned depth;
    bool has_signs;
    uint64_t signs[SIGN_PLACES];
} wide_tensor;

/* Zero it to begin. */
typedef struct wide_search {
    buffer tensors;
    wide_tensor **sorted; /* once a search has begun */
    size_t last_owner;
    codec_workspace space;
    delta_workspace delta;
    buffer wide, predicted, sample, payload;
} wide_search;

static inline wide_tensor *wide_tensors_of(const wide_search *search) {
    return (wide_tensor *)search->tensors.data;
}

static inline size_t wide_count(const wide_search *search) {
    return search->tensors.size / sizeof(wide_tensor);
}

/* All are added before the first search. */
static inline hansa_status add_wide(wide_search *search, wide_tensor tensor) {
    return hansa_buffer_append(&search->tensors, &tensor, sizeof tensor);
}

typedef struct wide_match {
    const wide_tensor *wide; /* or NULL */
    narrow_recipe recipe;
    float saved; /* about what share of the narrow tensor's size */
} wide_match;

hansa_status hansa_find_wide(wide_search *search, const hansa_source *source, const narrow_tensor *narrow,
                             bool family, wide_match *match);

void hansa_wide_search_free(wide_search *search);

#endif
