/* A copy seen as a stack of matrices, whose columns are runs of the source and whose rows are runs of the
 * output. */
#ifndef HANSA_COPY_MATRICES_H
#define HANSA_COPY_MATRICES_H

#include "copy/axes.h"

/* Axes that continue each other on one side of the copy, and so count as one there. Its starts are 0. */
typedef struct chain {
    index_space space;
    int64_t length;
} chain;

typedef struct matrices {
    chain columns; /* steps through the output by to_column */
    chain rows;    /* steps through the source by from_row */
    int64_t to_column, from_row;
    index_space stack; /* has the starts, and the other axes in the source's order */
} matrices;

static inline bool rows_follow_each_other(const matrices *shape) {
    return shape->rows.space.rank == 1 &&
           shape->rows.space.axes[0].steps[TO] == shape->columns.length * shape->to_column;
}

/* For a sorted space. False if the runs do not cross, or if the source's units overlap or have gaps of a
 * cache line. */
bool hansa_find_matrices(const index_space *space, int64_t width, matrices *found);

/* Lists the addresses, on one side, of `count` indexes from `first` on. Index 0 is at `base`. */
void hansa_chain_list(const chain *indexes, int side, int64_t first, int64_t count, const uint8_t *base,
                      const uint8_t **places);

#endif
