/* The part of the crossing kernel that brings a tile from the source to its stage, a little at a time. */
#ifndef HANSA_COPY_CROSSING_READER_H
#define HANSA_COPY_CROSSING_READER_H

#include "copy/kernels_simd.h"
#include "simd/lines.h"

/* In bytes. A turn takes this much of each column of a group. On Zen 5 any distance from 2 to 8 KiB is as
 * good. Fetching nothing halves the speed, and fetching only to the second-level cache often does. */
enum { READ_TURN = 256, FETCH_DISTANCE = 4 << 10 };

typedef enum stage_form {
    /* For shuffles. A line holds one slice of a group of columns, and the columns in the lanes of a register
     * are as many apart as a slice has rows. */
    STAGE_SLICES,
    STAGE_COLUMNS, /* for units that move one by one */
    /* Units of a line or more are only fetched. Their few columns do not crowd the cache, and on Zen 5 a
     * stage would cost them a fifth of their speed. */
    STAGE_NONE
} stage_form;

typedef struct reader {
    int64_t apart; /* between the columns of a vector's lanes; a power of two */
    int64_t group, groups, later_groups, groups_ahead;
    int64_t at, size; /* within each column */
    int64_t pitch;    /* of a column in the stage, or of a group if it holds slices */
    uint8_t *stage;   /* of this group */
    const uint8_t *columns[COLUMN_GROUP], *fetched[COLUMN_GROUP];
} reader;

ALWAYS_INLINE void find_group(const crossing_tile *tile, int64_t group, int64_t apart,
                              const uint8_t **columns) {
    UNROLLED
    for (int64_t i = 0; i < COLUMN_GROUP; i++) {
        int64_t vector = group * LINE_REGS + i / REG_LANES;
        columns[i] =
            tile->sources[(vector & -apart) * REG_LANES + (vector & (apart - 1)) + i % REG_LANES * apart];
    }
}

static inline int64_t count_groups(const crossing_tile *tile, int64_t apart) {
    uint64_t square = max_u64(REG_LANES * (uint64_t)apart, COLUMN_GROUP);
    return (int64_t)round_up((uint64_t)tile->columns, square) / COLUMN_GROUP;
}

ALWAYS_INLINE void start_group(reader *in, const crossing *step) {
    find_group(&step->read, in->group, in->apart, in->columns);
    int64_t later = in->group + in->groups_ahead;
    if (later < in->groups)
        find_group(&step->read, later, in->apart, in->fetched);
    else if (later - in->groups < in->later_groups)
        find_group(&step->later, later - in->groups, in->apart, in->fetched);
    in->at = 0;
}

/* Returns how many turns the tile will take. */
ALWAYS_INLINE int64_t start_reading(reader *in, const crossing *step, stage_form form) {
    *in = (reader){.size = column_size(step, step->read.rows), .stage = step->read.stage};
    if (!in->size)
        return 0;
    in->apart = form == STAGE_SLICES ? slice_rows(step->width) : 1;
    in->pitch = form == STAGE_SLICES ? group_pitch(in->size) : column_pitch(in->size);
    in->groups = count_groups(&step->read, in->apart);
    in->later_groups = count_groups(&step->later, in->apart);
    if (form != STAGE_NONE)
        in->groups_ahead = least(parts_of(FETCH_DISTANCE, COLUMN_GROUP * in->size), in->groups);
    find_group(&step->read, 0, in->apart, in->fetched);
    start_group(in, step);
    return in->groups * (in->size < CACHE_LINE ? 1 : parts_of(in->size & -CACHE_LINE, READ_TURN));
}

ALWAYS_INLINE void fetch_group(const reader *in, int64_t at) {
    UNROLLED
    for (int i = 0; i < COLUMN_GROUP; i++)
        fetch_ahead(in->fetched[i], at);
}

/* Takes what is left after the whole lines. A last slice overlaps the one before it, rather than pass the
 * end. */
ALWAYS_INLINE void finish_group(reader *in, const crossing *step, stage_form form) {
    if (in->at < in->size)
        fetch_group(in, in->at);
    fetch_group(in, in->size - 1);
    if (form == STAGE_SLICES) {
        for (int64_t at = in->at; at < in->size; at += SLICE_DEPTH) {
            UNROLLED
            for (int64_t i = 0; i < COLUMN_GROUP; i++)
                memcpy(in->stage + at * COLUMN_GROUP + i * SLICE_DEPTH,
                       in->columns[i] + block_start(at, SLICE_DEPTH, in->size), SLICE_DEPTH);
        }
        in->stage += in->pitch;
    } else if (form == STAGE_COLUMNS) {
        for (int i = 0; i < COLUMN_GROUP; i++, in->stage += in->pitch)
            move_few(in->stage + in->at, in->columns[i] + in->at, (size_t)(in->size - in->at));
    }
    if (++in->group < in->groups)
        start_group(in, step);
}

ALWAYS_INLINE void copy_lines(const reader *in, int64_t at) {
    UNROLLED
    for (int64_t i = 0; i < COLUMN_GROUP; i++) {
        reg line[LINE_REGS];
        line_load(in->columns[i] + at, line);
        line_put(in->stage + i * in->pitch + at, line, false);
    }
}

ALWAYS_INLINE void read_turn(reader *given, const crossing *step, stage_form form) {
    const reader in = *given;
    int64_t whole = in.size & -CACHE_LINE;
    int64_t end = least(in.at + READ_TURN, whole);
    for (int64_t at = in.at; at < end; at += CACHE_LINE) {
        fetch_group(&in, at);
        if (form == STAGE_SLICES)
            transpose_lanes(in.stage + at * COLUMN_GROUP, in.columns, at);
        else if (form == STAGE_COLUMNS)
            copy_lines(&in, at);
    }
    given->at = end;
    if (end == whole)
        finish_group(given, step, form);
}

#endif
