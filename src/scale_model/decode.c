#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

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
    hansa_scale_model_contexts(model, first, count, contexts);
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
                                   uint64_t offset, uint8_t *out) {
    size_t width = model->shape.width;
    size_t count = chunk->size / width;
    if (offset % width || chunk->size % width ||
        model->first_column + offset / width + count > (uint64_t)model->row_count * model->row_length)
        return FAIL(HANSA_ERROR_CORRUPT, "its scale model does not cover it");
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
    return hansa_chunk_check_hash(chunk, space->hash->finish(&state));
}
