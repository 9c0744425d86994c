#include "narrow/predict.h"

#include "blocks/kernels.h"
#include "codec/part.h"
#include "core/error.h"
#include "narrow/kernels.h"
#include "os/float_mode.h"

/* An array that is stored as a part, unless it is NULL. */
typedef struct stored_array {
    void *data;
    size_t count;
    unsigned width;
} stored_array;

static hansa_status read_arrays(codec_workspace *space, const prediction *job, const stored_array *arrays,
                                size_t count) {
    for (const stored_array *each = arrays; job->from && each < arrays + count; each++)
        if (each->data)
            TRY(hansa_part_read(space, job->from, each->data, each->count * each->width));
    return HANSA_OK;
}

static hansa_status append_arrays(codec_workspace *space, const prediction *job, const stored_array *arrays,
                                  size_t count) {
    for (const stored_array *each = arrays; job->payload && each < arrays + count; each++)
        if (each->data)
            TRY(hansa_part_append(space, each->data, each->count * each->width, each->width, true,
                                  job->payload));
    return HANSA_OK;
}

/* Returns how many values there are from `done` on, up to a tile's. */
static size_t widen_tile(const prediction *job, size_t done, float *values) {
    size_t count = min_u64(NARROW_TILE, job->span.count - done);
    hansa_dtype wide = job->recipe->wide;
    value_loops_for(hansa_isa_level())->widen(job->wide + done * wide_width(wide), wide, count, values);
    return count;
}

/* ---- Blocks ---- */

/* The arrays that the type has, for `count` blocks in `memory`, from block `first` on. */
static block_scales arrays_in(uint16_t *memory, const block_type *type, size_t count, size_t first) {
    size_t subs = sub_blocks_of(type);
    uint8_t *bytes = (uint8_t *)(memory + 2 * count) + first * subs;
    bool has_minimums = type->minimum_offset != NO_FIELD;
    return (block_scales){memory + first, has_minimums ? memory + count + first : NULL,
                          type->sub_scales ? bytes : NULL,
                          type->sub_scales && has_minimums ? bytes + count * subs : NULL};
}

static void predict_block_tiles(const prediction *job, uint16_t *residuals) {
    const block_type *type = job->recipe->blocks;
    const hansa_block_layout *layout = &type->layout;
    isa_level level = hansa_isa_level();
    _Alignas(CACHE_LINE) float values[NARROW_TILE];
    _Alignas(CACHE_LINE) uint8_t codes[NARROW_TILE];
    uint16_t scales[3 * MOST_TILE_GROUPS];
    group_extremes extremes;
    for (size_t done = 0, count = 0; done < job->span.count; done += count) {
        count = widen_tile(job, done, values);
        size_t first = done / layout->length;
        block_row row = {count / layout->length, layout->size, layout->length};
        block_tile tile = {type,
                           row.count,
                           values,
                           &extremes,
                           arrays_in(scales, type, row.count, 0),
                           arrays_in(residuals, type, job->span.count / layout->length, first),
                           job->data != NULL};
        value_loops_for(level)->find_extremes(values, count / type->sub_length, type->sub_length, &extremes);
        if (tile.learns)
            block_scale_loops_for(level)->unpack(type, job->data + first * row.size, row.count, tile.scales);
        block_prediction_loops_for(level)->predict(&tile, codes);
        for (size_t i = 0; i < 2 && type->layers[i].bits; i++)
            block_kernels_for(level)->pack(codes, row, type->layers[i], job->out + first * row.size);
        block_scale_loops_for(level)->pack(type, tile.scales, row.count, job->out + first * row.size);
    }
}

static hansa_status predict_blocks(codec_workspace *space, const prediction *job) {
    const block_type *type = job->recipe->blocks;
    size_t count = job->span.count / type->layout.length;
    size_t subs = count * sub_blocks_of(type);
    TRY(hansa_buffer_reserve(&space->fields, 4 * count + 2 * subs));
    uint16_t *memory = (uint16_t *)space->fields.data;
    block_scales all = arrays_in(memory, type, count, 0);
    const stored_array arrays[] = {{all.scales, count, 2},
                                   {all.minimums, count, 2},
                                   {all.sub_scales, subs, 1},
                                   {all.sub_minimums, subs, 1}};
    TRY(read_arrays(space, job, arrays, COUNT_OF(arrays)));
    predict_block_tiles(job, memory);
    return append_arrays(space, job, arrays, COUNT_OF(arrays));
}

/* ---- Elements ---- */

/* `scales` starts with the row of tiles in which the span does. */
static void divide_by_tiles(const prediction *job, const float *scales, size_t done, size_t count,
                            float *values) {
    const narrow_recipe *recipe = job->recipe;
    size_t width = recipe->tile_columns;
    uint64_t first_band = job->span.first / recipe->row_length / recipe->tile_rows;
    for (size_t at = 0, length = 0; at < count; at += length) {
        uint64_t place = job->span.first + done + at;
        size_t column = place % recipe->row_length;
        size_t band = place / recipe->row_length / recipe->tile_rows - first_band;
        length = min_u64(count - at, recipe->row_length - column);
        length = column % width ? min_u64(length, width - column % width) : length;
        element_loops_for(hansa_isa_level())
            ->divide(recipe, scales + band * divide_up(recipe->row_length, width) + column / width, width,
                     length, values + at);
    }
}

static void divide_by_groups(const prediction *job, uint8_t *residuals, size_t done, size_t count,
                             float *values) {
    const element_loops *loops = element_loops_for(hansa_isa_level());
    size_t length = group_length(job->recipe);
    group_extremes extremes;
    float scales[MOST_TILE_GROUPS];
    value_loops_for(hansa_isa_level())->find_extremes(values, count / length, length, &extremes);
    loops->scale_groups(job->recipe, &extremes, count / length,
                        job->data ? job->scales + done / length : NULL, residuals + done / length, scales);
    loops->divide(job->recipe, scales, length, count, values);
}

static hansa_status predict_elements(codec_workspace *space, const prediction *job) {
    const narrow_recipe *recipe = job->recipe;
    const element_loops *loops = element_loops_for(hansa_isa_level());
    narrow_unit unit = hansa_narrow_unit(recipe);
    stored_array scales = {NULL, hansa_narrow_scales_of(recipe, job->span).count, has_groups(recipe) ? 1 : 4};
    if (recipe->form != FORM_ONE_SCALE) {
        TRY(hansa_buffer_reserve(&space->fields, scales.count * scales.width));
        scales.data = space->fields.data;
    }
    if (job->data && recipe->form == FORM_TILES)
        value_loops_for(hansa_isa_level())
            ->widen(job->scales, recipe->scales_type, scales.count, scales.data);
    TRY(read_arrays(space, job, &scales, 1));
    _Alignas(CACHE_LINE) float values[NARROW_TILE];
    for (size_t done = 0, count = 0; done < job->span.count; done += count) {
        count = widen_tile(job, done, values);
        if (recipe->form == FORM_TILES)
            divide_by_tiles(job, scales.data, done, count, values);
        else if (has_groups(recipe))
            divide_by_groups(job, scales.data, done, count, values);
        else if (recipe->global_scale != 1)
            loops->divide(recipe, &(float){1}, count, count, values);
        loops->round(recipe, values, count, job->out + done / unit.length * unit.size);
    }
    return append_arrays(space, job, &scales, 1);
}

hansa_status hansa_predict(codec_workspace *space, const prediction *job) {
    hansa_workspace_choose_kernels(space);
    os_float_mode callers;
    os_use_default_floats(&callers);
    hansa_status status = (job->recipe->form == FORM_BLOCKS ? predict_blocks : predict_elements)(space, job);
    os_restore_floats(&callers);
    return status;
}
