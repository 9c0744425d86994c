/* The loops before and after a product: arranging its inputs, and rounding its sums. */
#ifndef HANSA_PACKED_EDGES_H
#define HANSA_PACKED_EDGES_H

#include "core/bytes.h"
#include "runtime/isa.h"

/* Neighbouring rows of a dense matrix of bfloat16 or float32, or parts of them. */
typedef struct float_rows {
    uint8_t *data;
    size_t width;  /* of a value: 2 or 4 */
    size_t stride; /* in bytes */
    size_t rows, columns;
} float_rows;

typedef struct edge_kernels {
    bool (*has_subnormals)(const uint8_t *bfloat16, size_t count);
    /* Makes the values of a token_block, with zeros after the last column. Only bfloat16 can be paired. */
    void (*arrange)(float_rows x, bool is_paired, uint8_t *block);
    /* The sums have rows of `sums_stride` values. `bias` has one value for each column, or is NULL. */
    void (*finish)(const float *sums, size_t sums_stride, const float *bias, float_rows out);
} edge_kernels;

DECLARE_KERNELS(const edge_kernels, hansa_edge_kernels);

static inline const edge_kernels *edge_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_edge_kernels);
}

#endif
