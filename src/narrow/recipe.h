/* How a narrow tensor was made from a wide one, as far as predicting its bytes needs to know. docs/format.md
 * defines the prediction. It is part of the stored format, so no result of it may ever change. */
#ifndef HANSA_NARROW_RECIPE_H
#define HANSA_NARROW_RECIPE_H

#include "blocks/fields.h"
#include "core/buffer.h"
#include "core/cursor.h"
#include "core/dtype.h"

/* These numbers are stored. */
typedef enum narrow_form {
    FORM_BLOCKS,
    FORM_ONE_SCALE,
    FORM_TILES,
    FORM_E8M0_GROUPS,
    FORM_E4M3_GROUPS,
    FORM_COUNT
} narrow_form;

/* These numbers are stored. llama.cpp's converter interleaves the two halves of each attention head. */
typedef enum row_order { ROWS_KEPT, ROWS_INTERLEAVED, ROWS_SEPARATED, ROW_ORDER_COUNT } row_order;

enum {
    SHORTEST_NARROW_ROW = 16,
    LONGEST_NARROW_ROW = 1 << 20,
    MOST_TILE_ROWS = (1 << 24) - 1,
    MOST_HEAD_ROWS = 1024
};

typedef struct narrow_recipe {
    hansa_dtype wide;
    row_order order;
    uint32_t head_rows;  /* unless the rows are kept */
    uint32_t row_length; /* for that, and for tiles */
    narrow_form form;
    const block_type *blocks;
    /* The other forms have elements. A quotient is rounded to its own type on the way to theirs. */
    hansa_dtype element, quotient;
    float global_scale;
    uint32_t tile_rows, tile_columns;
    /* Only for writing: the tensor of the same file that has a scale for each tile or group. */
    uint64_t scales_offset;
    hansa_dtype scales_type;
} narrow_recipe;

static inline bool is_wide_type(hansa_dtype dtype) {
    return dtype == HANSA_FLOAT32 || dtype == HANSA_FLOAT16 || dtype == HANSA_BFLOAT16;
}

static inline size_t wide_width(hansa_dtype dtype) {
    return dtype == HANSA_FLOAT32 ? 4 : 2;
}

bool hansa_is_element_type(hansa_dtype dtype);
bool hansa_can_predict_blocks(const block_type *type);

static inline bool has_groups(const narrow_recipe *recipe) {
    return recipe->form == FORM_E8M0_GROUPS || recipe->form == FORM_E4M3_GROUPS;
}

static inline size_t group_length(const narrow_recipe *recipe) {
    return recipe->form == FORM_E8M0_GROUPS ? 32 : 16;
}

/* The fewest elements at which a chunk may start or end, and their bytes. */
typedef struct narrow_unit {
    size_t length, size;
} narrow_unit;

narrow_unit hansa_narrow_unit(const narrow_recipe *recipe);

/* Some elements of the narrow tensor, in whole units. */
typedef struct narrow_span {
    uint64_t first;
    size_t count;
} narrow_span;

static inline narrow_span span_of_bytes(const narrow_recipe *recipe, uint64_t offset, size_t size) {
    narrow_unit unit = hansa_narrow_unit(recipe);
    return (narrow_span){offset / unit.size * unit.length, size / unit.size * unit.length};
}

/* The scales that the span needs of those in `scales_offset`. */
narrow_span hansa_narrow_scales_of(const narrow_recipe *recipe, narrow_span span);

bool hansa_recipe_is_valid(const narrow_recipe *recipe);

hansa_status hansa_recipe_append(const narrow_recipe *recipe, buffer *payload);

/* For a chunk of `size` bytes that starts at span->first. Sets the span's count. An error's message goes on
 * from "the chunk is damaged: ". */
hansa_status hansa_recipe_read(cursor *from, size_t size, narrow_recipe *recipe, narrow_span *span);

#endif
