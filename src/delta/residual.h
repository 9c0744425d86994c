/* Float32 against a prediction from the base, for values that all move, as in training. docs/format.md
 * defines it.
 *
 * A weight moves by about the same amount whatever its size, so its step in units of the last place follows
 * from the base's exponent. An optimizer's moment is its old value times a factor, plus news whose size
 * follows from the row and the column. */
#ifndef HANSA_DELTA_RESIDUAL_H
#define HANSA_DELTA_RESIDUAL_H

#include "delta/delta.h"

enum {
    RESIDUAL_BY_EXPONENT = 1,
    RESIDUAL_BY_COLUMN = 2,
    /* A row's byte is one of these, or else the offset of its levels. */
    ROW_UNCHANGED = 128,
    ROW_FRESH,
    LEVEL_COUNT = 120,
    FACTOR_OF_ONE = 0x3F800000,
    /* So many elements are worked on together, in the first-level cache. */
    RESIDUAL_PIECE = 1024
};

/* The rows that a chunk meets. Its first and last may be cut. */
static inline size_t rows_met(row_grid grid, size_t count) {
    return divide_up(grid.first_column + count, grid.length);
}

typedef struct row_span {
    size_t start, count, column;
} row_span;

static inline row_span span_of_row(row_grid grid, size_t count, size_t row) {
    size_t start = row ? row * grid.length - grid.first_column : 0;
    size_t column = row ? 0 : grid.first_column;
    return (row_span){start, min_u64(grid.length - column, count - start), column};
}

/* Appends nothing where it would not gain. */
hansa_status hansa_residual_encode(codec_workspace *space, delta_workspace *work, const uint8_t *data,
                                   const uint8_t *base, size_t count, row_grid grid, buffer *payload);

/* `out` may be the base, and either it or `hash` may be NULL. */
hansa_status hansa_residual_decode(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                                   const uint8_t *base, uint8_t *out, uint64_t *hash);

#endif
