#include "convert/rows.h"

#include "cast/cast.h"
#include "convert/recognize.h"
#include "core/bytes.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

enum { USUAL_SLAB = 1 << 20, LARGEST_TRANSPOSED = 128 << 20 };

void hansa_row_room_free(row_room *room) {
    buffer *const all[] = {&room->stored, &room->stored_scales, &room->elements, &room->scales,
                           &room->values};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        hansa_buffer_free(all[i]);
    hansa_batch_free(&room->batch);
}

hansa_status hansa_make_rows(hansa_dtype dtype, int64_t rows, int64_t row_length, buffer *memory,
                             tensor_view *view) {
    TRY(hansa_view_import_shape(&(hansa_tensor){.struct_size = sizeof(hansa_tensor),
                                                .dtype = dtype,
                                                .rank = 2,
                                                .shape = (int64_t[]){rows, row_length}},
                                view));
    TRY(hansa_buffer_reserve(memory, view->nbytes));
    *view = hansa_view_dense_like(view, memory->data);
    return HANSA_OK;
}

static hansa_status read_stored(const row_cursor *cursor, const row_room *room, const weight *tensor,
                                uint64_t offset, void *out, size_t size) {
    const hansa_model_entry *entry = tensor->entry;
    const hansa_model *model = tensor->file->model;
    assert(offset + size <= entry->size);
    const uint8_t *batched = hansa_batch_find(&room->batch, model->original, entry->offset, entry->size);
    if (!batched)
        return hansa_model_read_bytes(cursor->list->context, model, entry->offset + offset, out, size);
    memcpy(out, batched + offset, size);
    return HANSA_OK;
}

static hansa_status read_into(const row_cursor *cursor, const row_room *room, const weight *tensor,
                              int64_t offset, int64_t size, buffer *out) {
    TRY(hansa_buffer_reserve(out, (size_t)size));
    return read_stored(cursor, room, tensor, (uint64_t)offset, out->data, (size_t)size);
}

static hansa_status check_scales(const row_cursor *cursor, const weight *scales, bool are_sound) {
    if (are_sound || cursor->list->takes_as_stored)
        return HANSA_OK;
    return hansa_offer_override(
        cursor->list, FAIL(HANSA_ERROR_CORRUPT, "a scale in '%s' is NaN or infinite, so its values are lost",
                           SHOWN(scales->name)));
}

/* Into room->scales, as float32. Bytes are exponents. */
static hansa_status read_float_scales(const row_cursor *cursor, row_room *room, const weight *scales,
                                      int64_t first, int64_t count) {
    hansa_dtype dtype = scales->entry->dtype == HANSA_UINT8 ? HANSA_FLOAT8_E8M0FNU : scales->entry->dtype;
    tensor_view stored;
    tensor_view singles;
    TRY(hansa_make_rows(dtype, 1, count, &room->stored_scales, &stored));
    TRY(hansa_make_rows(HANSA_FLOAT32, 1, count, &room->scales, &singles));
    TRY(read_stored(cursor, room, scales, (uint64_t)first * stored.element_bits / 8, stored.data,
                    stored.nbytes));
    TRY(hansa_cast_views(cursor->list->context, &singles, &stored,
                         &(hansa_cast_options){.struct_size = sizeof(hansa_cast_options)}));
    bool are_finite = true;
    for (int64_t i = 0; i < count; i++)
        are_finite &= isfinite(((const float *)singles.data)[i]) != 0;
    return check_scales(cursor, scales, are_finite);
}

static hansa_status check_byte_scales(const row_cursor *cursor, const uint8_t *scales, int64_t count) {
    uint8_t nan = cursor->quant.scaling == HANSA_SCALING_NVFP4 ? 0x7F : NAN_SCALE;
    bool are_numbers = true;
    for (size_t i = 0; i < (size_t)count; i++)
        are_numbers &= (scales[i * cursor->quant.scale_size] & nan) != nan;
    return check_scales(cursor, cursor->source->scales, are_numbers);
}

/* Tiles follow each other row by row. In one, row r and column c lie at (r % 32) * 16 + (r / 32) * 4 + c. */
static hansa_status read_tiled_scales(const row_cursor *cursor, row_room *room, int64_t rows,
                                      int64_t groups) {
    enum { QUARTER = SCALE_TILE_ROWS / 4, TILE_SIZE = SCALE_TILE_ROWS * SCALE_TILE_COLUMNS };
    int64_t band_size = (int64_t)divide_up((uint64_t)groups, SCALE_TILE_COLUMNS) * TILE_SIZE;
    TRY(read_into(cursor, room, cursor->source->scales, cursor->next_row / SCALE_TILE_ROWS * band_size,
                  (int64_t)divide_up((uint64_t)rows, SCALE_TILE_ROWS) * band_size, &room->stored_scales));
    TRY(hansa_buffer_reserve(&room->scales, (size_t)(rows * groups)));
    for (int64_t row = 0; row < rows; row++) {
        const uint8_t *start = room->stored_scales.data + row / SCALE_TILE_ROWS * band_size +
                               (row % QUARTER * 4 + row % SCALE_TILE_ROWS / QUARTER) * SCALE_TILE_COLUMNS;
        for (int64_t group = 0; group < groups; group++)
            room->scales.data[row * groups + group] =
                start[group / SCALE_TILE_COLUMNS * TILE_SIZE + group % SCALE_TILE_COLUMNS];
    }
    return HANSA_OK;
}

/* Into room->scales. */
static hansa_status read_scales(const row_cursor *cursor, row_room *room, int64_t rows) {
    const weight *source = cursor->source;
    scale_grid grid = hansa_scale_grid(&cursor->quant, cursor->whole.rank, cursor->whole.shape);
    int64_t band = cursor->next_row / grid.rows * grid.bands + cursor->next_row % grid.rows / grid.group_rows;
    int64_t count = (int64_t)divide_up((uint64_t)rows, (uint64_t)grid.group_rows) * grid.groups;
    int64_t size = (int64_t)cursor->quant.scale_size;
    if (has_float_scales(&cursor->quant))
        return read_float_scales(cursor, room, source->scales, band * grid.groups, count);
    TRY(has_trait(source, SCALES_IN_TILES)
            ? read_tiled_scales(cursor, room, rows, grid.groups)
            : read_into(cursor, room, source->scales, band * grid.groups * size, count * size,
                        &room->scales));
    return check_byte_scales(cursor, room->scales.data, count);
}

static hansa_status read_global_scale(const row_cursor *cursor, const row_room *room, global_factor *global) {
    const weight *stored = cursor->source->global;
    *global = (global_factor){1, has_trait(cursor->source, GLOBAL_DIVIDES)};
    if (!stored)
        return HANSA_OK;
    uint64_t number =
        stored->entry->size > sizeof(float) ? (uint64_t)(cursor->next_row / cursor->matrix_rows) : 0;
    TRY(read_stored(cursor, room, stored, number * sizeof(float), &global->value, sizeof(float)));
    return check_scales(cursor, stored, isfinite(global->value) && (global->value != 0 || !global->divides));
}

static hansa_status fold_in_smoothing(const row_cursor *cursor, row_room *room, const tensor_view *values) {
    TRY(read_float_scales(cursor, room, cursor->source->smoothing, 0, cursor->row_length));
    const float *factors = (const float *)room->scales.data;
    float *row = (float *)values->data;
    for (int64_t i = 0; i < values->shape[0]; i++, row += cursor->row_length)
        for (int64_t column = 0; column < cursor->row_length; column++)
            row[column] *= factors[column];
    return HANSA_OK;
}

static hansa_status dequantize(const row_cursor *cursor, row_room *room, tensor_view *values) {
    tensor_view elements = *values;
    global_factor global;
    if (has_trait(cursor->source, HIGH_NIBBLE_FIRST))
        for (size_t i = 0; i < elements.nbytes; i++)
            elements.data[i] = (uint8_t)(elements.data[i] << 4 | elements.data[i] >> 4);
    TRY(read_global_scale(cursor, room, &global));
    TRY(read_scales(cursor, room, elements.shape[0]));
    TRY(hansa_make_rows(HANSA_FLOAT32, elements.shape[0], cursor->row_length, &room->values, values));
    TRY(hansa_dequantize_view(cursor->list->context, &cursor->quant, &elements, room->scales.data, global,
                              values));
    return cursor->source->smoothing ? fold_in_smoothing(cursor, room, values) : HANSA_OK;
}

/* The plain weight's rows are the stored one's columns, so each slab is a strip of a matrix that is held. */
static hansa_status read_transposed(const row_cursor *cursor, row_room *room, int64_t rows,
                                    tensor_view *values) {
    const weight *source = cursor->source;
    int64_t first = cursor->next_row % cursor->matrix_rows;
    int64_t before = cursor->next_row * cursor->row_length;
    int64_t count = cursor->matrix_rows * cursor->row_length;
    if (!first) {
        TRY(read_into(cursor, room, source, before / 2, count / 2, &room->stored));
        TRY(read_into(cursor, room, source->scales, before / MX_BLOCK, count / MX_BLOCK,
                      &room->stored_scales));
        TRY(check_byte_scales(cursor, room->stored_scales.data, count / MX_BLOCK));
    }
    tensor_view strip;
    TRY(hansa_make_rows(source->type->code, cursor->row_length, rows, &room->elements, &strip));
    TRY(hansa_buffer_reserve(&room->scales, (size_t)strip.count / MX_BLOCK));
    for (int64_t i = 0; i < cursor->row_length; i++) {
        int64_t start = i * cursor->matrix_rows + first;
        memcpy(strip.data + i * rows / 2, room->stored.data + start / 2, (size_t)rows / 2);
        memcpy(room->scales.data + i * rows / MX_BLOCK, room->stored_scales.data + start / MX_BLOCK,
               (size_t)rows / MX_BLOCK);
    }
    TRY(hansa_make_rows(HANSA_FLOAT32, rows, cursor->row_length, &room->values, values));
    tensor_view turned = *values;
    for (int side = 0; side < 2; side++) {
        turned.shape[side] = values->shape[1 - side];
        turned.strides[side] = values->strides[1 - side];
    }
    return hansa_dequantize_view(cursor->list->context, &cursor->quant, &strip, room->scales.data,
                                 (global_factor){1, false}, &turned);
}

hansa_status hansa_rows_next(row_cursor *cursor, row_room *room, tensor_view *values) {
    const weight *source = cursor->source;
    int64_t left = cursor->matrix_rows - cursor->next_row % cursor->matrix_rows;
    int64_t rows = left < cursor->slab_rows ? left : cursor->slab_rows;
    if (has_trait(source, TRANSPOSED_BLOCKS)) {
        TRY(read_transposed(cursor, room, rows, values));
    } else {
        TRY(hansa_make_rows(source->type->code, rows, cursor->row_length, &room->stored, values));
        TRY(read_stored(cursor, room, source,
                        (uint64_t)(cursor->next_row * cursor->row_length) * source->type->bits / 8,
                        values->data, values->nbytes));
        if (source->form)
            TRY(dequantize(cursor, room, values));
    }
    cursor->next_row += rows;
    return HANSA_OK;
}

/* The rows that the stored format keeps together. One band of tiles can be cut anywhere. */
static int64_t stored_band(const row_cursor *cursor) {
    const weight *source = cursor->source;
    if (has_trait(source, SCALES_IN_TILES | TRANSPOSED_BLOCKS))
        return has_trait(source, SCALES_IN_TILES) ? SCALE_TILE_ROWS : MX_BLOCK;
    return source->tile[0] && source->tile[0] < cursor->matrix_rows ? source->tile[0] : 1;
}

hansa_status hansa_rows_begin(const inventory *list, const weight *source, row_needs needs,
                              row_cursor *cursor) {
    *cursor = (row_cursor){.list = list, .source = source};
    const tensor_view *whole = &cursor->whole;
    TRY(hansa_weight_view(source, &cursor->whole));
    hansa_reshape_as_plain(source, &cursor->whole);
    if (source->form)
        TRY(hansa_stored_scheme(source, &cursor->quant));
    cursor->row_length = whole->count && (source->form || needs.band) ? view_row_length(whole) : 1;
    cursor->matrix_rows = cursor->rows = whole->count / cursor->row_length;
    if (whole->rank > 2 && (source->tile[0] || source->global || has_trait(source, TRANSPOSED_BLOCKS)))
        cursor->matrix_rows = whole->shape[whole->rank - 2];
    int64_t band = needs.band ? needs.band : 1;
    int64_t step = band;
    while (step % stored_band(cursor) && step < cursor->matrix_rows)
        step += band;
    step *= cursor->row_length % 8 * needs.bits % 8 ? 4 : 1;
    int64_t matrix_count = cursor->matrix_rows * cursor->row_length;
    if ((int64_t)min_u64((uint64_t)step, (uint64_t)cursor->matrix_rows) > LARGEST_SLAB / cursor->row_length ||
        (cursor->matrix_rows < cursor->rows && matrix_count % 8 * needs.bits % 8) ||
        (has_trait(source, TRANSPOSED_BLOCKS) && matrix_count > LARGEST_TRANSPOSED))
        return FAIL(HANSA_ERROR_LIMIT, "its rows of %" PRId64 " cannot be converted a few at a time",
                    cursor->row_length);
    cursor->slab_rows = step * (int64_t)max_u64((uint64_t)(USUAL_SLAB / cursor->row_length / step), 1);
    return HANSA_OK;
}
