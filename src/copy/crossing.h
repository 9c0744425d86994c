/* The kernel of a large copy in which the source's runs lie across the output's.
 *
 * Such a copy is a matrix: each column is a run of the source, and each row a run of the output. A core reads
 * memory quickly only in long runs, and only if it never stops asking for more. So the kernel reads one tile
 * into a stage in the second-level cache, in the same loop in which it stores the rows of the tile before. */
#ifndef HANSA_COPY_CROSSING_H
#define HANSA_COPY_CROSSING_H

#include "core/bytes.h"

enum {
    /* A tile leaves its stage in slices, which take this many bytes of each column, or one wider unit. */
    SLICE_DEPTH = 16,
    LARGEST_SLICE = 8 << 10,
    WIDEST_UNIT = 512,
    COLUMN_GROUP = 4, /* these are read side by side */
    COLUMN_BLOCK = 64 /* these are shuffled in one go */
};

typedef struct crossing_tile {
    int64_t rows, columns; /* both are 0 if there is no tile */
    /* Where the columns start. The last is repeated up to a multiple of COLUMN_BLOCK. */
    const uint8_t **sources;
    uint8_t *stage; /* aligned to a line; the kernel uses it as it likes */
} crossing_tile;

typedef struct crossing {
    int64_t width;
    int64_t from_row;  /* the step within a column; at least the width. The gaps may be read */
    int64_t to_column; /* the step within a row; the width, if rows are joined */
    /* `read` will be the next call's `written`, and `later` its `read`. A column of the whole matrix is at
     * least SLICE_DEPTH long, and the kernel may read that far back from the end of a tile's. */
    crossing_tile written, read, later;

    /* The rest is about the tile that is written. */
    bool is_joined;    /* each row follows the one before it in the output, so they are one run */
    uint8_t **targets; /* where the runs start */
    /* If the runs do not start or end here, the tile before or after this one continues them. A run that
     * starts and does not end has at least a line in its first piece. */
    bool starts, ends;
    uint8_t *carries; /* an aligned line for each run, for the bytes that do not yet fill one */
} crossing;

/* Stores past the cache, so stream_fence() must follow. */
typedef void crossing_kernel(const crossing *step);

static inline int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How many parts of this size cover a length. */
static inline int64_t parts_of(int64_t length, int64_t size) {
    return (int64_t)divide_up((uint64_t)length, (uint64_t)size);
}

static inline int64_t slice_rows(int64_t width) {
    return width < SLICE_DEPTH ? SLICE_DEPTH / width : 1;
}

static inline int64_t column_size(const crossing *step, int64_t rows) {
    return rows ? (rows - 1) * step->from_row + step->width : 0;
}

/* The room in a stage for a column of this size, and for a group of them. Each is an odd number of lines, so
 * that they do not compete for a few sets of the cache. */
static inline int64_t column_pitch(int64_t size) {
    return (parts_of(size, CACHE_LINE) | 1) * CACHE_LINE;
}

static inline int64_t group_pitch(int64_t size) {
    return COLUMN_GROUP * column_pitch(size) + CACHE_LINE;
}

#endif
