/* Scaled formats: narrow elements, and a scale for each group of them. docs/quantize.md has the rules in
 * full.
 *
 * Rows run along the last axis. Arithmetic is float32's, and elements are saturating casts. The
 * floating-point environment neither affects the result nor is changed.
 */
#ifndef HANSA_QUANTIZE_H
#define HANSA_QUANTIZE_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

typedef enum hansa_scaling {
    /* float8_e4m3fn, float8_e5m2 or hifloat8, with a float32 scale for: */
    HANSA_SCALING_TENSOR = 1,  /* all of it */
    HANSA_SCALING_CHANNEL = 2, /* each row */
    HANSA_SCALING_BLOCK = 3,   /* each tile of the last two axes; those at the edges are smaller */
    /* Rows must be whole blocks of: */
    HANSA_SCALING_MX = 4, /* 32 floats of 8, 6 or 4 bits, with a float8_e8m0fnu scale */
    HANSA_SCALING_NVFP4 =
        5, /* 16 float4_e2m1fn, with a float8_e4m3fn scale; the tensor has a global one too */
    HANSA_SCALING_HIFLOAT4 = 6 /* 64 hifloat4, with four uint8 of scales */
} hansa_scaling;

/* How MX rounds a scale to a power of two. The first is OCP's, and may clip a block's largest values. */
typedef enum hansa_mx_rule { HANSA_MX_FLOOR = 0, HANSA_MX_CEIL = 1 } hansa_mx_rule;

typedef struct hansa_scheme {
    size_t struct_size;
    hansa_scaling scaling;
    hansa_dtype dtype; /* of the elements */
    hansa_mx_rule rule;
    float largest; /* with float32 scales, what a group's largest value becomes; 0 for 448, 57344 or 16 */
    int32_t block_rows, block_columns; /* of a tile; 0 for 128 */
} hansa_scheme;

/* clang-format off */
#define HANSA_SCHEME_INIT {sizeof(hansa_scheme), HANSA_SCALING_TENSOR, HANSA_FLOAT8_E4M3FN, HANSA_MX_FLOOR, 0, 0, 0}
/* clang-format on */

/* From "mxfp8", "mxfp6", "mxfp4", "nvfp4" or "hifloat4", in any case. MX takes another element type as in
 * "mxfp8_e5m2". The name of one of the three 8-bit types gives HANSA_SCALING_TENSOR. The first field of
 * `scheme` must be set, and the others are filled in. */
HANSA_API hansa_status hansa_scheme_from_name(const char *name, hansa_scheme *scheme);

/* The type and shape of the scales for `tensor`, of which only the rank and shape are read. */
HANSA_API hansa_status hansa_scheme_scales(const hansa_scheme *scheme, const hansa_tensor *tensor,
                                           hansa_dtype *dtype, int32_t *rank, int64_t shape[HANSA_MAX_RANK]);

/* `src` is a float of 8 bits or more, with any strides. `elements` has its shape and the scheme's type,
 * packed. Both outputs are in row-major order with no gaps. *global_scale is 1 except in NVFP4, and for the
 * others it may be NULL. In NVFP4, infinity or NaN gives HANSA_ERROR_NOT_FINITE, and outputs of no use. */
HANSA_API hansa_status hansa_quantize(hansa_context *context, const hansa_scheme *scheme,
                                      const hansa_tensor *src, const hansa_tensor *elements,
                                      const hansa_tensor *scales, float *global_scale);

/* Multiplies in float32, and casts that to the float type of `dst`. All may have any strides. In place of
 * float32, scales may be any float; in place of float8_e8m0fnu, uint8. Only NVFP4 reads `global_scale`. */
HANSA_API hansa_status hansa_dequantize(hansa_context *context, const hansa_scheme *scheme,
                                        const hansa_tensor *elements, const hansa_tensor *scales,
                                        float global_scale, const hansa_tensor *dst);

HANSA_END_DECLS

#endif
