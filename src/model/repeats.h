/* Finding the tensors of a folder that repeat earlier ones: exactly, widened, transposed or nearly. It goes
 * by sketches, and the encoder compares every chunk, so a wrong match costs size and never data. */
#ifndef HANSA_MODEL_REPEATS_H
#define HANSA_MODEL_REPEATS_H

#include "archive/borrowing.h"
#include "model/sketch.h"

typedef struct held_sketch {
    sketch seen;
    size_t file;
    uint64_t hash;  /* of all its bytes; 0 until it is needed */
    unsigned depth; /* the loans through which it is read */
    bool is_turned; /* one of which may transpose it */
} held_sketch;

/* Zero all but the first to begin. */
typedef struct repeat_finder {
    /* By file, for telling apart tensors that have one sketch. With NULL, that is not tried. */
    const hansa_source *const *originals;
    buffer holders; /* the tensors that are not mere copies */
    buffer links;
    uint32_t *buckets;
    size_t bucket_count;
    buffer room;
} repeat_finder;

typedef struct repeat {
    bool is_found;
    size_t file;
    loan_terms terms;
    unsigned depth; /* with this loan */
    bool is_turned;
    bool is_narrowed;
    float saved; /* about what share of its coded size the loan saves */
} repeat;

typedef enum repeat_wish { WANTS_NO_LOAN, WANTS_A_COPY, WANTS_ANY_LOAN } repeat_wish;

/* Gives the best loan from the tensors so far, and remembers this one. One that wants none has its depth set.
 * `narrowed` is the loan of its wide tensor, if that is found. */
hansa_status hansa_find_repeat(repeat_finder *finder, held_sketch own, repeat_wish wish, repeat narrowed,
                               repeat *found);

void hansa_repeat_finder_free(repeat_finder *finder);

#endif
