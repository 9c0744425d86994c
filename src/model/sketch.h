/* A few values of a tensor, by which its copies in other files can be found without reading it all. */
#ifndef HANSA_MODEL_SKETCH_H
#define HANSA_MODEL_SKETCH_H

#include "formats/tensor_list.h"
#include "io/source.h"

enum {
    SKETCH_LENGTH = 64,
    /* A loan and its chunk take 76 bytes, and a sketch takes a read. */
    SMALLEST_SKETCHED = 1024
};

typedef struct sketch {
    uint64_t offset, size;
    hansa_dtype dtype; /* HANSA_UINT8 for anything but plain numbers of whole bytes */
    uint32_t rows;     /* of a matrix that may be transposed, as it lies in memory; otherwise 0 */
    bool is_widened;   /* its floats seem to be exactly those of a narrower type */
    bool is_float8;    /* or even those of an 8-bit one */
    uint64_t key;      /* as in a base */
    /* Hashes that do not depend on the width of a float. */
    uint64_t values;                 /* of its count, and a run of its elements */
    uint64_t spots, spots_if_turned; /* of its shape, and a few scattered elements */
    uint16_t tops[SKETCH_LENGTH];    /* the top bits of some of that run */
} sketch;

/* For an entry of at least SMALLEST_SKETCHED bytes. A tensor that seems to be constant tells nothing, and
 * costs nothing to store. */
hansa_status hansa_sketch_tensor(const hansa_source *source, const hansa_model_entry *entry, sketch *made,
                                 bool *is_telling);

/* For two of one type: about how many bits of each element a delta saves. It may be negative. */
float hansa_bits_saved(const sketch *own, const sketch *base);

#endif
