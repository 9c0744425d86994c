/* For operators that have checked views. */
#ifndef HANSA_QUANT_QUANT_H
#define HANSA_QUANT_QUANT_H

#include "cast/route.h"
#include "quant/kernels.h"
#include "runtime/parallel.h"

/* Any other type goes by way of float32. */
static inline wide_float wide_float_for(hansa_dtype dtype) {
    return dtype == HANSA_BFLOAT16 ? WIDE_BF16 : dtype == HANSA_FLOAT16 ? WIDE_F16 : WIDE_F32;
}

/* Gives stretches of a view as one of the wide floats, in place where it can. */
typedef struct value_reader {
    const tensor_view *view;
    const uint8_t *flat;
    bool widens;
    cast_route route;
    wide_float type;
} value_reader;

/* The most values that are read at once, and the scratch space which that takes. */
enum { LONGEST_READ = 16384, READER_SCRATCH = (8 + 4) * LONGEST_READ };

hansa_status hansa_value_reader_open(const tensor_view *view, value_reader *reader);
wide_values hansa_read_values(const value_reader *reader, uint64_t first, size_t count, uint8_t *scratch);

/* The largest finite magnitude, as a maximum. */
hansa_status hansa_find_maximum(hansa_context *context, const tensor_view *view, uint32_t *maximum);

static inline bool needs_tensor_maximum(const quant_scheme *quant) {
    return quant->scaling == HANSA_SCALING_TENSOR || quant->scaling == HANSA_SCALING_NVFP4;
}

/* The one scale that such a format takes from that. */
float hansa_tensor_scale(const quant_scheme *quant, uint32_t maximum);

/* How far past the values that are measured next an encoder fetches. On Zen 5 this gains up to a tenth over
 * none. */
enum { FETCH_MARGIN = 4096 };

typedef struct quantize_job {
    const quant_scheme *quant;
    value_reader reader;
    float tensor_scale;
    uint8_t *elements;
    uint8_t *scales;
    bool streams;
} quantize_job;

/* For a view that is not empty. It may be some rows of the tensor that `tensor_scale` is from. */
hansa_status hansa_quantize_view(hansa_context *context, const quant_scheme *quant, const tensor_view *view,
                                 float tensor_scale, uint8_t *elements, uint8_t *scales);

/* Its two halves: tiles.c and blocks.c. */
hansa_status hansa_quantize_tiles(hansa_context *context, const quantize_job *job);
hansa_status hansa_quantize_blocks(hansa_context *context, const quantize_job *job);

/* The scales are dense, and of the format's own type. */
hansa_status hansa_dequantize_view(hansa_context *context, const quant_scheme *quant,
                                   const tensor_view *elements, const uint8_t *scales, global_factor global,
                                   const tensor_view *out);

#endif
