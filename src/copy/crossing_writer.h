/* The part of the crossing kernel that stores the rows of a slice past the cache, a little at a time. */
#ifndef HANSA_COPY_CROSSING_WRITER_H
#define HANSA_COPY_CROSSING_WRITER_H

#include "copy/kernels_simd.h"
#include "simd/lines.h"

/* Stores a piece of a run in whole lines. The bytes before `to` in its line come from the carry, and those
 * after the last whole line go there. Only a run's two ends go through the cache. Reads up to a line on both
 * sides of the piece. */
ALWAYS_INLINE void put_piece(uint8_t *to, const uint8_t *from, int64_t size, uint8_t *carry, bool starts,
                             bool ends) {
    size_t lead = (uintptr_t)to % CACHE_LINE;
    int64_t at = -(int64_t)lead;
    if (starts && lead) {
        at += CACHE_LINE;
        move_few(to, from, (size_t)least(at, size));
        if (at >= size)
            return;
    }
    reg line[LINE_REGS];
    line_load_spliced(carry, from + at, starts ? 0 : lead, line);
    for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
        line_put(to + at, line, true);
        line_load(from + at + CACHE_LINE, line);
    }
    line_put(carry, line, false);
    if (ends)
        move_few(to + at, carry, (size_t)(size - at));
}

typedef struct writer {
    const uint8_t *from;
    int64_t at, end, turn; /* in rows of the tile, or in its bytes if they are joined */
    int64_t row_size;
    int64_t pitch; /* of the rows in a slice */
} writer;

/* A slice is made in this many turns. */
static inline writer start_writing(const crossing *step, int64_t turn_size, int64_t turns) {
    int64_t row_size = step->written.columns * step->width;
    if (step->is_joined)
        return (writer){.turn = turn_size, .row_size = row_size, .pitch = row_size};
    return (writer){.turn = turns ? parts_of(slice_rows(step->width), turns) : 0,
                    .row_size = row_size,
                    .pitch = (int64_t)round_up((uint64_t)row_size, REG_BYTES)};
}

ALWAYS_INLINE void put_rows(const writer *out, const crossing *step, int64_t end, bool starts, bool ends) {
    enum { ROWS_AHEAD = 16 };
    uint8_t *const *targets = step->targets;
    uint8_t *carries = step->carries;
    const uint8_t *from = out->from;
    int64_t size = out->row_size;
    int64_t pitch = out->pitch;
    for (int64_t row = out->at; row < end; row++, from += pitch) {
        if ((starts || ends) && row + ROWS_AHEAD < step->written.rows)
            fetch_ends((uintptr_t)targets[row + ROWS_AHEAD], (size_t)size, starts, ends);
        put_piece(targets[row], from, size, carries + row * CACHE_LINE, starts, ends);
    }
}

/* Rows with gaps go through the cache, so all their lines are asked for some rows before. */
static __attribute__((noinline)) void scatter_rows(const crossing *step, const uint8_t *from, int64_t pitch,
                                                   int64_t first, int64_t end) {
    enum { ROWS_AHEAD = 4 };
    copy_plane line = row_plane(step, step->width);
    int64_t fetch_step = line.to_column > CACHE_LINE ? line.to_column : CACHE_LINE;
    for (int64_t row = first; row < end; row++, from += pitch) {
        if (row + ROWS_AHEAD < step->written.rows)
            for (int64_t at = 0; at < line.columns * line.to_column; at += fetch_step)
                fetch_ahead(step->targets[row + ROWS_AHEAD], at);
        ISA_NAME(hansa_copy_move)(step->targets[row], from, &line);
    }
}

/* Stores a turn's worth of what waits, or all of it. */
ALWAYS_INLINE void write_turn(writer *out, const crossing *step, bool takes_all) {
    int64_t end = takes_all ? out->end : least(out->at + out->turn, out->end);
    if (step->is_joined)
        put_piece(step->targets[0] + out->at, out->from, end - out->at, step->carries,
                  step->starts && !out->at, step->ends && end == step->written.rows * out->row_size);
    else if (step->to_column != step->width)
        scatter_rows(step, out->from, out->pitch, out->at, end);
    else if (step->starts || step->ends)
        put_rows(out, step, end, step->starts, step->ends);
    else
        put_rows(out, step, end, false, false);
    out->from += (end - out->at) * (step->is_joined ? 1 : out->pitch);
    out->at = end;
}

#endif
