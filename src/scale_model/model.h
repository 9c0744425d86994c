/* The codec of HANSA_COMPRESS_BEST. A float's head, its exponent and two mantissa bits, is coded with rANS in
 * the context of its row's and its column's scale. Several chunks share one model. docs/format.md defines it.
 */
#ifndef HANSA_SCALE_MODEL_MODEL_H
#define HANSA_SCALE_MODEL_MODEL_H

#include "codec/chunk.h"
#include "core/dtype.h"
#include "scale_model/kernels.h"

enum { MAX_MODEL_SIDE = 1 << 20, LEAN_LIMIT = 8, LEAN_FLIPS = 4 };

/* Zero it to begin. */
typedef struct scale_model {
    head_shape shape;
    size_t row_length;
    size_t first_column; /* of the first element */
    size_t row_count;
    buffer rows;    /* scales, in quarter octaves */
    buffer columns; /* scales, then leans: how strongly a column prefers one sign, and which */
    buffer column_contexts;
    uint16_t frequencies[TABLE_COUNT][SYMBOL_COUNT];
    buffer coding; /* the frequencies as the encoder's or the decoder's kernel wants them */
    buffer scratch[3];
} scale_model;

void hansa_scale_model_free(scale_model *model);

/* ---- model.c ---- */

/* Derives the columns' contexts from their scales and leans. */
hansa_status hansa_scale_model_prepare(scale_model *model);

/* The contexts of `count` elements from number `first` on. */
void hansa_scale_model_contexts(const scale_model *model, size_t first, size_t count, uint16_t *contexts);

hansa_status hansa_scale_model_append(codec_workspace *space, const scale_model *model, buffer *payload);
hansa_status hansa_scale_model_read(codec_workspace *space, const uint8_t *payload, size_t size,
                                    scale_model *model);

static inline bool table_is_used(const head_shape *shape, size_t table) {
    return shape->codes_signs || table % LEAN_STRENGTHS == 0;
}

/* ---- Fitting: scales.c, tables.c. All in integers, so that every machine fits alike. ---- */

static inline bool scale_model_suits(const dtype_info *type) {
    return (type->bits == 8 || type->bits == 16 || type->bits == 32) && type->kind == KIND_FLOAT &&
           type->exponent_bits && type->exponent_bits + 3 <= type->bits;
}

/* Sets the shape, the scales and the leans. `row_length` may be 0, if it is unknown. */
hansa_status hansa_fit_scales(codec_workspace *space, const uint8_t *data, size_t size,
                              const dtype_info *type, uint64_t row_length, uint64_t elements_before,
                              scale_model *model);

/* Then sets the frequencies, and whether signs are coded, and makes the model ready to encode. */
hansa_status hansa_fit_tables(codec_workspace *space, const uint8_t *data, size_t size, scale_model *model);

/* ---- Chunks: encode.c, decode.c. `offset` counts bytes from the model's first element. ---- */

/* The keys of `count` elements, at most HEAD_BLOCK: each has its table in the high byte and its symbol below.
 */
void hansa_scale_model_keys(const scale_model *model, const uint8_t *data, size_t first, size_t count,
                            uint16_t *keys);

/* For data that the model was fitted to. */
hansa_status hansa_modelled_encode(codec_workspace *space, scale_model *model, const uint8_t *data,
                                   size_t size, size_t offset, buffer *payload);

/* Checks the hash. */
hansa_status hansa_modelled_decode(codec_workspace *space, scale_model *model, const coded_chunk *chunk,
                                   uint64_t offset, uint8_t *out);

#endif
