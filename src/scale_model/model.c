/* A model to and from bytes, and the contexts that it gives. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

/* A frequency below this takes one byte. */
enum { SMALL_FREQUENCY = 128 };

void hansa_scale_model_free(scale_model *model) {
    hansa_buffer_free(&model->rows);
    hansa_buffer_free(&model->columns);
    hansa_buffer_free(&model->column_contexts);
    hansa_buffer_free(&model->coding);
    for (size_t i = 0; i < COUNT_OF(model->scratch); i++)
        hansa_buffer_free(&model->scratch[i]);
}

hansa_status hansa_scale_model_prepare(scale_model *model) {
    TRY(hansa_buffer_reserve(&model->column_contexts, model->row_length * sizeof(uint16_t)));
    uint16_t *contexts = (uint16_t *)model->column_contexts.data;
    const uint8_t *scales = model->columns.data;
    for (size_t i = 0; i < model->row_length; i++) {
        unsigned lean = model->shape.codes_signs ? scales[model->row_length + i] : 0;
        if (lean >= LEAN_LIMIT)
            return FAIL(HANSA_ERROR_CORRUPT, "a column has the invalid lean %u", lean);
        contexts[i] = (uint16_t)((unsigned)scales[i] << CONTEXT_SCALE_SHIFT | lean % LEAN_STRENGTHS |
                                 (lean & LEAN_FLIPS ? CONTEXT_FLIPS : 0));
    }
    return HANSA_OK;
}

void hansa_scale_model_contexts(const scale_model *model, size_t first, size_t count, uint16_t *contexts) {
    assert(model->first_column + first + count <= model->row_count * model->row_length);
    const head_loops *loops = head_loops_for(hansa_isa_level());
    size_t row = (model->first_column + first) / model->row_length;
    size_t column = (model->first_column + first) % model->row_length;
    for (size_t done = 0, part = 0; done < count; done += part, row++, column = 0) {
        part = min_u64(model->row_length - column, count - done);
        loops->contexts((const uint16_t *)model->column_contexts.data + column, part, model->rows.data[row],
                        contexts + done);
    }
}

static hansa_status append_table(const uint16_t frequencies[SYMBOL_COUNT], buffer *payload) {
    uint8_t bytes[2 * SYMBOL_COUNT];
    size_t size = 0;
    for (size_t symbol = 0; symbol < SYMBOL_COUNT;) {
        unsigned frequency = frequencies[symbol++];
        bytes[size++] =
            (uint8_t)(frequency < SMALL_FREQUENCY ? frequency : SMALL_FREQUENCY + frequency / 256);
        if (frequency >= SMALL_FREQUENCY)
            bytes[size++] = (uint8_t)frequency;
        if (frequency)
            continue;
        for (bytes[size++] = 0; symbol < SYMBOL_COUNT && !frequencies[symbol]; symbol++)
            bytes[size - 1]++;
    }
    return hansa_buffer_append(payload, bytes, size);
}

hansa_status hansa_scale_model_append(codec_workspace *space, const scale_model *model, buffer *payload) {
    const head_shape *shape = &model->shape;
    uint8_t fields[5 + 3 * COUNT_BYTES] = {(uint8_t)shape->width, (uint8_t)shape->head_bits,
                                           shape->codes_signs};
    uint8_t *next = store_le(fields + 3, shape->origin, 2);
    next = store_le(next, model->row_length, COUNT_BYTES);
    store_le(store_le(next, model->first_column, COUNT_BYTES), model->row_count, COUNT_BYTES);
    TRY(hansa_buffer_append(payload, fields, sizeof fields));
    TRY(hansa_part_append(space, model->rows.data, model->row_count, 1, false, payload));
    for (size_t list = 0; list <= shape->codes_signs; list++)
        TRY(hansa_part_append(space, model->columns.data + list * model->row_length, model->row_length, 1,
                              false, payload));
    for (size_t table = 0; table < TABLE_COUNT; table++)
        if (table_is_used(shape, table))
            TRY(append_table(model->frequencies[table], payload));
    return HANSA_OK;
}

static bool read_table(cursor *from, uint32_t slots[RANS_TOTAL]) {
    uint32_t start = 0;
    uint32_t symbol = 0;
    for (; symbol < SYMBOL_COUNT; symbol++) {
        uint32_t frequency = (uint32_t)cursor_number(from, 1);
        if (!frequency)
            symbol += (uint32_t)cursor_number(from, 1);
        else if (frequency >= SMALL_FREQUENCY)
            frequency = (frequency - SMALL_FREQUENCY) * 256 + (uint32_t)cursor_number(from, 1);
        if (frequency > RANS_TOTAL - start)
            return false;
        uint32_t *share = slots + start;
        for (uint32_t place = 0; place < frequency; place++)
            share[place] = rans_slot(symbol, frequency, place);
        start += frequency;
    }
    return symbol == SYMBOL_COUNT && start == RANS_TOTAL;
}

static bool read_fields(cursor *from, scale_model *model) {
    head_shape *shape = &model->shape;
    shape->width = (unsigned)cursor_number(from, 1);
    shape->head_bits = (unsigned)cursor_number(from, 1);
    uint64_t codes_signs = cursor_number(from, 1);
    shape->codes_signs = codes_signs;
    shape->origin = (uint16_t)cursor_number(from, 2);
    model->row_length = cursor_number(from, COUNT_BYTES);
    model->first_column = cursor_number(from, COUNT_BYTES);
    model->row_count = cursor_number(from, COUNT_BYTES);
    return (shape->width == 1 || shape->width == 2 || shape->width == 4) && codes_signs <= 1 &&
           shape->head_bits - 1 < (shape->width == 1 ? 7U : 15U) && model->first_column < model->row_length &&
           model->row_length <= MAX_MODEL_SIDE && model->row_count <= MAX_MODEL_SIDE;
}

hansa_status hansa_scale_model_read(codec_workspace *space, const uint8_t *payload, size_t size,
                                    scale_model *model) {
    hansa_workspace_choose_kernels(space);
    cursor from = {.next = payload, .left = size};
    if (!read_fields(&from, model))
        return FAIL(HANSA_ERROR_CORRUPT, "its fields are invalid");
    TRY(hansa_buffer_reserve(&model->rows, model->row_count));
    TRY(hansa_buffer_reserve(&model->columns, 2 * model->row_length));
    TRY(hansa_buffer_reserve(&model->coding, sizeof(uint32_t[TABLE_COUNT][RANS_TOTAL])));
    TRY(hansa_part_read(space, &from, model->rows.data, model->row_count));
    for (size_t list = 0; list <= model->shape.codes_signs; list++)
        TRY(hansa_part_read(space, &from, model->columns.data + list * model->row_length, model->row_length));
    for (size_t table = 0; table < TABLE_COUNT; table++)
        if (table_is_used(&model->shape, table) &&
            !read_table(&from, (uint32_t *)model->coding.data + table * RANS_TOTAL))
            return FAIL(HANSA_ERROR_CORRUPT, "its frequencies do not add up");
    if (!cursor_is_spent(&from))
        return FAIL(HANSA_ERROR_CORRUPT, "its parts do not add up to its size");
    return hansa_scale_model_prepare(model);
}
