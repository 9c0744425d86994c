/* The sizes, the header and the division among cores that docs/hans.md defines. */
#ifndef HANSA_HANS_STREAM_H
#define HANSA_HANS_STREAM_H

#include "core/bytes.h"

#include <hansa/hans.h>

#include <assert.h>

enum {
    ROW_VALUES = 64,
    TILE_ROWS = 64,
    TILE_VALUES = TILE_ROWS * ROW_VALUES,
    LINE_SIZE = 2 * ROW_VALUES,
    HANS_HEADER_SIZE = 512,
    HANS_MAGIC = 12138,
    LEAST_CORE_VALUES = 32768,
    WIDTHS_SIZE = 2 * TILE_ROWS,
    STATES_SIZE = TILE_ROWS * LINE_SIZE,
    /* The states, and each line's count of bits held. */
    TAIL_SIZE = STATES_SIZE + 4 * TILE_ROWS,
    /* Ascend's encoder keeps this much free, beyond the tail and the full lines, before it starts a tile. */
    TILE_RESERVE = 256,
    STATE_BITS = 16
};

typedef struct hans_header {
    uint32_t magic;
    uint32_t cores;
    uint32_t rows;
    uint32_t coded_rows;
    uint32_t spilled_rows;
    /* Ours: 1 if rows were spilled under reshuff, where Ascend's encoder drops them. */
    uint32_t spill_was_written;
    uint32_t unused[2];
    uint32_t stream_sizes[HANSA_HANS_MAX_CORES];
    uint32_t spilled_values[HANSA_HANS_MAX_CORES];
    uint32_t unused_end[8];
} hans_header;

static_assert(sizeof(hans_header) == HANS_HEADER_SIZE, "the header is copied as it is");

EVERYWHERE size_t hans_bound(size_t count, size_t cores) {
    return count + count / ROW_VALUES + TAIL_SIZE * cores + HANS_HEADER_SIZE;
}

/* Each core gets so many rows and so large a slot. The last also gets what is left of both. */
typedef struct core_division {
    size_t cores;
    size_t rows, rows_left;
    size_t slot_size, room_left;
} core_division;

EVERYWHERE core_division divide_among(size_t cores, size_t rows, size_t fixed_size, bool reshuff) {
    size_t room = (reshuff ? hans_bound(rows * ROW_VALUES, cores) : fixed_size) - HANS_HEADER_SIZE;
    core_division division = {cores, rows / cores, rows % cores, room / cores, room % cores};
    return division;
}

typedef struct core_share {
    size_t first_row;
    size_t rows;
    size_t slot_offset; /* in `fixed`, without reshuff */
    size_t slot_size;
} core_share;

EVERYWHERE core_share share_of(core_division division, size_t core) {
    bool last = core == division.cores - 1;
    core_share share = {core * division.rows, division.rows + (last ? division.rows_left : 0),
                        HANS_HEADER_SIZE + core * division.slot_size,
                        division.slot_size + (last ? division.room_left : 0)};
    return share;
}

/* A sample takes one row from each of `sampled` stretches. Its place in the stretch moves, so that every
 * column of a matrix is seen. */
EVERYWHERE size_t sampled_row(size_t number, size_t sampled, size_t rows) {
    return sampled == rows ? number : number * rows / sampled + number % (rows / sampled);
}

#endif
