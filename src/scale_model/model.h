/* The codecs of HANSA_COMPRESS_BEST. A float's head, its exponent and two mantissa bits, is coded with rANS
 * in the context of its row's and its column's scale. Several chunks share one model. Hansa writes ladder
 * chunks, and reads modelled ones too. docs/format.md defines them.
 */
#ifndef HANSA_SCALE_MODEL_MODEL_H
#define HANSA_SCALE_MODEL_MODEL_H

#include "codec/chunk.h"
#include "core/dtype.h"
#include "scale_model/ladder.h"

enum { MAX_MODEL_SIDE = 1 << 20, MAX_RUNGS = 17 };

/* Zero it to begin. */
typedef struct scale_model {
    head_shape shape;
    size_t row_length;
    size_t first_column; /* of the first element */
    size_t row_count;
    buffer rows;       /* scales, in quarter octaves */
    buffer columns;    /* scales, then leans: how strongly a column prefers one sign, and which */
    size_t rung_count; /* 0 if it serves modelled chunks */
    rung rungs[MAX_RUNGS];
    uint8_t odds[SIGN_GRADES];
    /* For modelled chunks. */
    buffer column_contexts;
    buffer coding;
    buffer scratch[3]; /* decoders use only the first */
} scale_model;

void hansa_scale_model_free(scale_model *model);

/* ---- model.c ---- */

/* Makes room for the scales and the leans, once the sides are set. */
hansa_status hansa_scale_model_reserve(scale_model *model);

/* Sets one of a rung's tables. The escape gets what the other symbols leave; false if that is all or nothing.
 */
bool hansa_rung_set_table(rung *table, size_t quarter, const uint8_t frequencies[RUNG_ESCAPE]);

hansa_status hansa_scale_model_append(codec_workspace *space, const scale_model *model, buffer *payload);
hansa_status hansa_scale_model_read(codec_workspace *space, const uint8_t *payload, size_t size,
                                    scale_model *model);

/* Checks that the model is of the chunk's codec, and has rows for it. */
hansa_status hansa_scale_model_check_chunk(const scale_model *model, const coded_chunk *chunk,
                                           uint64_t offset);

/* Gives a block the scales of `count` elements from number `first` on, and their leans if signs are coded. */
void hansa_scale_model_spread(const scale_model *model, size_t first, size_t count, ladder_block *block);

/* ---- Fitting: scales.c, rungs.c. All in integers, so that every machine fits alike. ---- */

static inline bool scale_model_suits(const dtype_info *type) {
    return (type->bits == 8 || type->bits == 16 || type->bits == 32) && type->kind == KIND_FLOAT &&
           type->exponent_bits && type->exponent_bits + 3 <= type->bits;
}

/* Sets the shape, the scales and the leans. `row_length` may be 0, if it is unknown. */
hansa_status hansa_fit_scales(const uint8_t *data, size_t size, const dtype_info *type, uint64_t row_length,
                              uint64_t elements_before, scale_model *model);

/* Then sets the rungs and the odds, from at least LADDER_STEP elements. */
void hansa_fit_rungs(const uint8_t *data, size_t size, scale_model *model);

/* ---- Chunks. `offset` counts bytes from the model's first element. Neither decoder checks the hash. ---- */

/* In place of the number of dropped bits: the rests are a part, not stripes. */
enum { RESTS_IN_PART = 255 };

/* Otherwise states would start empty, since these elements have no rests. */
static inline bool states_hold_elements(head_shape shape) {
    return shape.width == 1 && !bits_below_head(shape) && shape.codes_signs;
}

/* How many of a chunk's elements are coded. The last few are stored as they are. */
static inline size_t ladder_count(head_shape shape, size_t size) {
    size_t held = states_hold_elements(shape) ? min_u64(size, REST_STRIPE_SIZE) : 0;
    return (size - held) / shape.width / LADDER_STEP * LADDER_STEP;
}

/* Only the first rung has a table for each quarter. The others are given these scales. */
extern const uint8_t hansa_no_scales[LADDER_BLOCK];

/* For data that the model was fitted to. Writes a payload of less than `limit` bytes to `room`, and sets the
 * chunk's payload and its sizes; or leaves the chunk as it is, if that is too little. */
hansa_status hansa_ladder_encode(codec_workspace *space, scale_model *model, const uint8_t *data,
                                 size_t offset, uint8_t *room, size_t limit, coded_chunk *chunk);

hansa_status hansa_ladder_decode(codec_workspace *space, scale_model *model, const coded_chunk *chunk,
                                 uint64_t offset, uint8_t *out, bool past_cache, uint64_t *hash);

hansa_status hansa_modelled_decode(codec_workspace *space, scale_model *model, const coded_chunk *chunk,
                                   uint64_t offset, uint8_t *out, uint64_t *hash);

/* Reads the tables that end a model for modelled chunks. */
hansa_status hansa_modelled_read_tables(cursor *from, scale_model *model);

#endif
