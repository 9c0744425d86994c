#include "delta/residual.h"

#include "codec/part.h"
#include "core/error.h"
#include "delta/residual_kernels.h"

typedef struct residual_reader {
    const residual_loops *loops;
    uint32_t factor, flags;
    row_grid grid;
    size_t count;
    const uint8_t *bits;
    uint64_t position, end; /* in bits */
    const uint8_t *rows, *columns, *symbols, *fresh;
} residual_reader;

static hansa_status read_part(codec_workspace *space, cursor *from, size_t size, uint8_t *out) {
    return size ? hansa_part_read(space, from, out, size) : HANSA_OK;
}

static hansa_status read_parts(codec_workspace *space, delta_workspace *work, cursor *from,
                               residual_reader *own) {
    size_t row_count = rows_met(own->grid, own->count);
    size_t column_count = own->flags & RESIDUAL_BY_COLUMN ? own->grid.length : 0;
    TRY(hansa_buffer_grow(&work->places, row_count + column_count));
    TRY(hansa_part_read(space, from, work->places.data, row_count));
    TRY(read_part(space, from, column_count, work->places.data + row_count));
    own->rows = work->places.data;
    own->columns = column_count ? own->rows + row_count : NULL;
    size_t coded = 0;
    size_t fresh = 0;
    for (size_t row = 0; row < row_count; row++) {
        size_t count = span_of_row(own->grid, own->count, row).count;
        if (own->rows[row] > ROW_FRESH)
            return FAIL(HANSA_ERROR_CORRUPT, "one of its rows is of an unknown kind");
        coded += own->rows[row] < ROW_UNCHANGED ? count : 0;
        fresh += own->rows[row] == ROW_FRESH ? count : 0;
    }
    TRY(hansa_buffer_grow(&work->steps, coded + 4 * fresh + 1));
    own->fresh = work->steps.data;
    own->symbols = work->steps.data + 4 * fresh;
    TRY(read_part(space, from, coded, work->steps.data + 4 * fresh));
    TRY(read_part(space, from, 4 * fresh, work->steps.data));
    return cursor_is_spent(from) ? HANSA_OK
                                 : FAIL(HANSA_ERROR_CORRUPT, "its parts do not add up to its size");
}

/* The part of the rows follows the bits, and is longer than what a kernel reads past them. */
static hansa_status begin(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                          residual_reader *own) {
    cursor from = {.next = chunk->payload, .left = chunk->payload_size};
    *own = (residual_reader){residual_loops_for(hansa_isa_level()), .count = chunk->size / 4};
    own->factor = (uint32_t)cursor_number(&from, 4);
    own->flags = (uint32_t)cursor_number(&from, 1);
    own->grid.length = cursor_number(&from, COUNT_BYTES);
    own->grid.first_column = cursor_number(&from, COUNT_BYTES);
    size_t bit_bytes = cursor_number(&from, COUNT_BYTES);
    own->bits = cursor_take(&from, bit_bytes);
    own->end = 8 * (uint64_t)bit_bytes;
    if (from.overrun || from.left < 8 || chunk->size % 4 || own->factor >> 31 ||
        own->flags > (RESIDUAL_BY_EXPONENT | RESIDUAL_BY_COLUMN) ||
        own->grid.first_column >= own->grid.length ||
        (own->flags & RESIDUAL_BY_COLUMN && own->grid.length > own->count))
        return FAIL(HANSA_ERROR_CORRUPT, "the terms of its prediction are invalid");
    return read_parts(space, work, &from, own);
}

/* Gives where the piece's values are, which is `room` if they had to be made; or NULL. */
static const uint8_t *decode_piece(residual_reader *own, unsigned row, row_span piece, const uint8_t *base,
                                   uint8_t *room) {
    static const uint8_t no_columns[RESIDUAL_PIECE];
    _Alignas(CACHE_LINE) uint8_t predicted[4 * RESIDUAL_PIECE];
    if (row == ROW_UNCHANGED)
        return base;
    if (row == ROW_FRESH) {
        own->fresh += 4 * piece.count;
        return own->fresh - 4 * piece.count;
    }
    if (own->factor != FACTOR_OF_ONE)
        own->loops->predict(base, piece.count, own->factor, predicted);
    level_context context = {own->factor == FACTOR_OF_ONE ? base : predicted,
                             own->flags & RESIDUAL_BY_EXPONENT ? UINT32_MAX : 0, row,
                             own->columns ? own->columns + piece.column : no_columns};
    own->symbols += piece.count;
    return own->loops->join(own->symbols - piece.count, &context, piece.count, own->bits, &own->position,
                            own->end, room)
               ? room
               : NULL;
}

hansa_status hansa_residual_decode(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                                   const uint8_t *base, uint8_t *out, uint64_t *hash) {
    residual_reader own;
    hansa_workspace_choose_kernels(space);
    TRY(begin(space, work, chunk, &own));
    _Alignas(CACHE_LINE) uint8_t stage[4 * RESIDUAL_PIECE];
    hash_state state;
    space->hash->start(&state);
    for (size_t row = 0; row < rows_met(own.grid, own.count); row++) {
        row_span whole = span_of_row(own.grid, own.count, row);
        for (size_t done = 0; done < whole.count; done += RESIDUAL_PIECE) {
            row_span piece = {whole.start + done, min_u64(RESIDUAL_PIECE, whole.count - done),
                              whole.column + done};
            uint8_t *room = out ? out + 4 * piece.start : stage;
            const uint8_t *values = decode_piece(&own, own.rows[row], piece, base + 4 * piece.start, room);
            if (!values)
                return FAIL(HANSA_ERROR_CORRUPT, "its residuals are invalid");
            if (!out)
                space->hash->add(&state, values, 4 * piece.count);
            else if (values != room)
                memcpy(room, values, 4 * piece.count);
        }
    }
    if (divide_up(own.position, 8) != own.end / 8)
        return FAIL(HANSA_ERROR_CORRUPT, "it has bits that belong to no residual");
    if (hash)
        *hash = out ? space->hash->hash(out, chunk->size, 0) : space->hash->finish(&state);
    return HANSA_OK;
}
