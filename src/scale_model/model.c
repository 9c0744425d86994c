/* A model to and from bytes, and the contexts that it gives. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

enum { CODES_SIGNS = 1, HAS_RUNGS = 2 };

const uint8_t hansa_no_scales[LADDER_BLOCK] = {0};

void hansa_scale_model_free(scale_model *model) {
    hansa_buffer_free(&model->rows);
    hansa_buffer_free(&model->columns);
    hansa_buffer_free(&model->column_contexts);
    hansa_buffer_free(&model->coding);
    for (size_t i = 0; i < COUNT_OF(model->scratch); i++)
        hansa_buffer_free(&model->scratch[i]);
}

hansa_status hansa_scale_model_reserve(scale_model *model) {
    TRY(hansa_buffer_reserve(&model->rows, model->row_count));
    TRY(hansa_buffer_reserve(&model->columns, 2 * model->row_length + LADDER_SLACK));
    memset(model->columns.data + model->row_length, 0, model->row_length + LADDER_SLACK);
    return HANSA_OK;
}

bool hansa_rung_set_table(rung *table, size_t quarter, const uint8_t frequencies[RUNG_ESCAPE]) {
    unsigned start = 0;
    for (size_t symbol = 0; symbol < RUNG_ESCAPE; start += frequencies[symbol++]) {
        table->starts[rung_place(symbol, quarter)] = (uint8_t)start;
        table->frequencies[rung_place(symbol, quarter)] = frequencies[symbol];
    }
    table->starts[rung_place(RUNG_ESCAPE, quarter)] = (uint8_t)start;
    table->frequencies[rung_place(RUNG_ESCAPE, quarter)] = (uint8_t)(RUNG_TOTAL - start);
    return start && start < RUNG_TOTAL;
}

hansa_status hansa_scale_model_check_chunk(const scale_model *model, const coded_chunk *chunk,
                                           uint64_t offset) {
    size_t width = model->shape.width;
    if ((chunk->codec == CODEC_LADDER) != (model->rung_count != 0))
        return FAIL(HANSA_ERROR_CORRUPT, "its scale model is for another codec");
    if (offset % width || chunk->size % width ||
        model->first_column + offset / width + chunk->size / width >
            (uint64_t)model->row_count * model->row_length)
        return FAIL(HANSA_ERROR_CORRUPT, "its scale model does not cover it");
    return HANSA_OK;
}

void hansa_scale_model_spread(const scale_model *model, size_t first, size_t count, ladder_block *block) {
    size_t length = model->row_length;
    assert(count <= LADDER_BLOCK && model->first_column + first + count <= model->row_count * length);
    const ladder_loops *loops = ladder_loops_for(hansa_isa_level());
    size_t row = (model->first_column + first) / length;
    size_t column = (model->first_column + first) % length;
    loops->spread(model->rows.data + row, model->columns.data, length, column, count, block->scales);
    if (model->shape.codes_signs)
        loops->spread(NULL, model->columns.data + length, length, column, count, block->leans);
}

static size_t tables_in_rung(size_t number) {
    return number ? 1 : QUARTERS;
}

static hansa_status append_rung(const rung *table, size_t tables, buffer *payload) {
    uint8_t frequencies[QUARTERS][RUNG_ESCAPE];
    for (size_t quarter = 0; quarter < tables; quarter++)
        for (size_t symbol = 0; symbol < RUNG_ESCAPE; symbol++)
            frequencies[quarter][symbol] = table->frequencies[rung_place(symbol, quarter)];
    TRY(hansa_buffer_append(payload, table->levels, RUNG_ESCAPE));
    return hansa_buffer_append(payload, frequencies, tables * RUNG_ESCAPE);
}

hansa_status hansa_scale_model_append(codec_workspace *space, const scale_model *model, buffer *payload) {
    hansa_workspace_choose_kernels(space);
    const head_shape *shape = &model->shape;
    uint8_t fields[5 + 3 * COUNT_BYTES] = {(uint8_t)shape->width, (uint8_t)shape->head_bits,
                                           HAS_RUNGS | shape->codes_signs};
    uint8_t *next = store_le(fields + 3, shape->origin, 2);
    next = store_le(next, model->row_length, COUNT_BYTES);
    store_le(store_le(next, model->first_column, COUNT_BYTES), model->row_count, COUNT_BYTES);
    TRY(hansa_buffer_append(payload, fields, sizeof fields));
    TRY(hansa_part_append(space, model->rows.data, model->row_count, 1, false, payload));
    for (size_t list = 0; list <= shape->codes_signs; list++)
        TRY(hansa_part_append(space, model->columns.data + list * model->row_length, model->row_length, 1,
                              false, payload));
    TRY(hansa_buffer_append(payload, model->odds, shape->codes_signs ? SIGN_GRADES : 0));
    TRY(hansa_append_number(payload, model->rung_count, 1));
    for (size_t i = 0; i < model->rung_count; i++)
        TRY(append_rung(&model->rungs[i], tables_in_rung(i), payload));
    return HANSA_OK;
}

static bool read_rungs(cursor *from, scale_model *model) {
    for (size_t grade = 0; model->shape.codes_signs && grade < SIGN_GRADES; grade++) {
        model->odds[grade] = (uint8_t)cursor_number(from, 1);
        if (!model->odds[grade])
            return false;
    }
    model->rung_count = cursor_number(from, 1);
    if (!model->rung_count || model->rung_count > MAX_RUNGS)
        return false;
    for (size_t i = 0; i < model->rung_count; i++) {
        const uint8_t *bytes = cursor_take(from, (1 + tables_in_rung(i)) * RUNG_ESCAPE);
        if (!bytes)
            return false;
        model->rungs[i] = (rung){.levels[RUNG_ESCAPE] = ESCAPED_LEVEL};
        memcpy(model->rungs[i].levels, bytes, RUNG_ESCAPE);
        for (size_t quarter = 0; quarter < tables_in_rung(i); quarter++)
            if (!hansa_rung_set_table(&model->rungs[i], quarter, bytes + (1 + quarter) * RUNG_ESCAPE))
                return false;
    }
    return true;
}

static bool read_fields(cursor *from, scale_model *model, bool *has_rungs) {
    head_shape *shape = &model->shape;
    shape->width = (unsigned)cursor_number(from, 1);
    shape->head_bits = (unsigned)cursor_number(from, 1);
    uint64_t flags = cursor_number(from, 1);
    shape->codes_signs = flags & CODES_SIGNS;
    *has_rungs = flags & HAS_RUNGS;
    shape->origin = (uint16_t)cursor_number(from, 2);
    model->row_length = cursor_number(from, COUNT_BYTES);
    model->first_column = cursor_number(from, COUNT_BYTES);
    model->row_count = cursor_number(from, COUNT_BYTES);
    return (shape->width == 1 || shape->width == 2 || shape->width == 4) &&
           flags <= (CODES_SIGNS | HAS_RUNGS) && (!*has_rungs || shape->head_bits >= 3) &&
           shape->head_bits - 1 < (shape->width == 1 ? 7U : 15U) && model->first_column < model->row_length &&
           model->row_length <= MAX_MODEL_SIDE && model->row_count <= MAX_MODEL_SIDE;
}

hansa_status hansa_scale_model_read(codec_workspace *space, const uint8_t *payload, size_t size,
                                    scale_model *model) {
    hansa_workspace_choose_kernels(space);
    cursor from = {.next = payload, .left = size};
    bool has_rungs = false;
    model->rung_count = 0;
    if (!read_fields(&from, model, &has_rungs))
        return FAIL(HANSA_ERROR_CORRUPT, "its fields are invalid");
    TRY(hansa_scale_model_reserve(model));
    TRY(hansa_part_read(space, &from, model->rows.data, model->row_count));
    for (size_t list = 0; list <= model->shape.codes_signs; list++)
        TRY(hansa_part_read(space, &from, model->columns.data + list * model->row_length, model->row_length));
    if (!has_rungs)
        TRY(hansa_modelled_read_tables(&from, model));
    else if (!read_rungs(&from, model))
        return FAIL(HANSA_ERROR_CORRUPT, "its frequencies do not add up");
    return cursor_is_spent(&from) ? HANSA_OK
                                  : FAIL(HANSA_ERROR_CORRUPT, "its parts do not add up to its size");
}
