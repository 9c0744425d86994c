/* A scheme that has been checked, and how its scales lie over a tensor. */
#ifndef HANSA_QUANT_SCHEME_H
#define HANSA_QUANT_SCHEME_H

#include "cast/encoding.h"
#include "core/view.h"

#include <hansa/quantize.h>

enum {
    MX_BLOCK = 32,
    NVFP4_BLOCK = 16,
    HIFLOAT4_BLOCK = 64,
    HIFLOAT4_GROUP = 4,
    HIFLOAT4_SCALE_BYTES = 4,
    DEFAULT_TILE = 128,
    NAN_SCALE = 0xFF
};

typedef struct quant_scheme {
    const dtype_info *type;
    hansa_scaling scaling;
    number_encoding codes; /* hifloat4's are those of float4_e1m2 */
    hansa_dtype scale_dtype;
    size_t scale_size;  /* the bytes for one group */
    int64_t group_rows; /* 0 for all */
    int64_t group_columns;
    float largest; /* what a group's largest value is scaled to */
    bool rounds_up;
} quant_scheme;

hansa_status hansa_scheme_import(const hansa_scheme *scheme, quant_scheme *quant);

static inline bool has_float_scales(const quant_scheme *quant) {
    return quant->scaling <= HANSA_SCALING_BLOCK;
}

/* The value of a code. */
float hansa_code_value(const number_encoding *codes, uint64_t code);

static inline uint64_t largest_finite_code(const number_encoding *codes) {
    return codes->style == STYLE_HIFLOAT8 ? HIFLOAT8_LARGEST : largest_code(codes);
}

/* A tensor as a stack of matrices, each cut into bands of groups. */
typedef struct scale_grid {
    int64_t matrices, rows, columns;
    int64_t group_rows, group_columns;
    int64_t bands, groups; /* in a matrix; in a band */
} scale_grid;

/* For a shape that is not empty. */
scale_grid hansa_scale_grid(const quant_scheme *quant, int rank, const int64_t *shape);

/* Fills in the type and the shape. Fails if rows are not whole blocks. */
hansa_status hansa_scales_shape(const quant_scheme *quant, int rank, const int64_t *shape,
                                tensor_view *scales);

#endif
