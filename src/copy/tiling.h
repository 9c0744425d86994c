/* Cutting an index space into boxes. */
#ifndef HANSA_COPY_TILING_H
#define HANSA_COPY_TILING_H

#include "copy/axes.h"
#include "core/bytes.h"

typedef struct tiling {
    int64_t extents[HANSA_MAX_RANK];
    int64_t volume;
    uint64_t count;
    /* The axes that are cut, in the order in which tiles advance along them, and into how many parts. */
    int cut_count;
    uint8_t cut_axes[HANSA_MAX_RANK];
    uint64_t parts[HANSA_MAX_RANK];
} tiling;

/* A tile of one element. */
void hansa_tiling_start(tiling *tiles, const index_space *space);

/* Widens the tile along the operand's smallest steps until it spans about `run` of its elements, but keeps
 * the volume within `most`. */
void hansa_tiling_grow(tiling *tiles, const index_space *space, int operand, int64_t run, int64_t most);

/* Counts the tiles, and numbers them in the order of the operand's memory. */
void hansa_tiling_finish(tiling *tiles, const index_space *space, int operand);

/* The part of the space that a tile covers, with the same axes. After the last tile comes the first. */
void hansa_tiling_get(const tiling *tiles, const index_space *space, uint64_t number, index_space *tile);

/* The step between runs in a buffer, such that they do not all compete for a few sets of the cache. It is at
 * most a quarter more than the run. */
static inline int64_t spaced_run(int64_t size) {
    return size % (4 * (int64_t)CACHE_LINE) ? size : size + CACHE_LINE;
}

/* Cuts a range of numbers, written in digits whose radices are these axes' lengths, into boxes: at most two
 * for each digit. Narrows the axes to the box that starts at `first`, moves `starts` there, and returns its
 * volume. */
int64_t hansa_first_box(axis *digits, int digit_count, int64_t first, int64_t end, int64_t *starts);

#endif
