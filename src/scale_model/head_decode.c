/* Modelled chunks, which earlier versions wrote. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"
#include "scale_model/heads.h"

#include <assert.h>

enum {
    LEAN_LIMIT = 8,
    LEAN_FLIPS = 4,
    /* A frequency below this takes one byte. */
    SMALL_FREQUENCY = 128
};

static hansa_status make_column_contexts(scale_model *model) {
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

static void make_contexts(const scale_model *model, size_t first, size_t count, uint16_t *contexts) {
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

hansa_status hansa_modelled_read_tables(cursor *from, scale_model *model) {
    TRY(hansa_buffer_reserve(&model->coding, sizeof(uint32_t[TABLE_COUNT][RANS_TOTAL])));
    for (size_t table = 0; table < TABLE_COUNT; table += model->shape.codes_signs ? 1 : LEAN_STRENGTHS)
        if (!read_table(from, (uint32_t *)model->coding.data + table * RANS_TOTAL))
            return FAIL(HANSA_ERROR_CORRUPT, "its frequencies do not add up");
    return make_column_contexts(model);
}

typedef struct head_reader {
    const scale_model *model;
    const head_loops *loops;
    cursor escapes;
    uint32_t states[RANS_LANES];
    const uint8_t *words;
    const uint8_t *words_end;
} head_reader;

/* The words are copied to where a block can run past their end unchecked. */
static hansa_status open_heads(scale_model *model, cursor *from, head_reader *reader) {
    enum { PADDING = 2 * HEAD_BLOCK + RANS_SLACK };
    size_t escapes_size = 2 * cursor_number(from, COUNT_BYTES);
    *reader = (head_reader){.model = model,
                            .loops = head_loops_for(hansa_isa_level()),
                            .escapes = {.next = cursor_take(from, escapes_size), .left = escapes_size}};
    bool in_range = true;
    for (size_t lane = 0; lane < RANS_LANES; lane++) {
        uint32_t state = reader->states[lane] = (uint32_t)cursor_number(from, 4);
        in_range &= state >= RANS_LOWEST_STATE && state <= INT32_MAX;
    }
    if (from->overrun || !in_range)
        return FAIL(HANSA_ERROR_CORRUPT, "its escapes or states are invalid");
    buffer *words = &model->scratch[0];
    TRY(hansa_buffer_grow(words, from->left + PADDING));
    reader->words = memcpy(words->data, from->next, from->left);
    reader->words_end = memset(words->data + from->left, 0, PADDING);
    return HANSA_OK;
}

/* Turns a block of rests into elements. */
static bool decode_block(head_reader *reader, size_t first, size_t count, uint8_t *block) {
    const scale_model *model = reader->model;
    uint16_t contexts[HEAD_BLOCK];
    uint16_t tops[HEAD_BLOCK];
    uint8_t symbols[HEAD_BLOCK];
    uint8_t flags[HEAD_BLOCK];
    make_contexts(model, first, count, contexts);
    reader->words = rans_kernels_for(hansa_isa_level())
                        ->decode(reader->words, contexts, count, (const uint32_t *)model->coding.data,
                                 reader->states, symbols);
    reader->loops->tops_of_symbols(symbols, contexts, count, model->shape, tops, flags);
    for (const uint8_t *flag = flags; (flag = memchr(flag, 1, (size_t)(flags + count - flag))); flag++)
        tops[flag - flags] |=
            (uint16_t)(cursor_number(&reader->escapes, 2) << (15 - model->shape.head_bits) & 0x7FFF);
    reader->loops->join_rests(tops, count, model->shape, block);
    return reader->words <= reader->words_end;
}

hansa_status hansa_modelled_decode(codec_workspace *space, scale_model *model, const coded_chunk *chunk,
                                   uint64_t offset, uint8_t *out, uint64_t *hash) {
    TRY(hansa_scale_model_check_chunk(model, chunk, offset));
    size_t width = model->shape.width;
    size_t count = chunk->size / width;
    cursor from = {.next = chunk->payload, .left = chunk->payload_size};
    head_reader reader;
    TRY(hansa_part_read(space, &from, out, chunk->size));
    TRY(open_heads(model, &from, &reader));
    hash_state state;
    space->hash->start(&state);
    bool fits = true;
    for (size_t first = 0, part = 0; fits && first < count; first += part) {
        part = min_u64(HEAD_BLOCK, count - first);
        fits = decode_block(&reader, offset / width + first, part, out + first * width);
        space->hash->add(&state, out + first * width, part * width);
    }
    for (size_t lane = 0; lane < RANS_LANES; lane++)
        fits &= reader.states[lane] == RANS_LOWEST_STATE;
    if (!fits || reader.words != reader.words_end || !cursor_is_spent(&reader.escapes))
        return FAIL(HANSA_ERROR_CORRUPT, "its heads do not add up to its size");
    *hash = space->hash->finish(&state);
    return HANSA_OK;
}
