/* The inner loops of a copy. */
#ifndef HANSA_COPY_KERNELS_H
#define HANSA_COPY_KERNELS_H

#include "copy/crossing.h"
#include "core/bytes.h"
#include "runtime/isa.h"

/* Sizes that the SIMD kernels work in. */
enum { COPY_HALF = 16, COPY_VECTOR = 32, MOST_CHANNELS = 4, WIDE_CHANNELS = 8 };

/* The lines that a run only partly covers go through the cache, so they are asked for some time before. The
 * run may lie outside every buffer. */
ALWAYS_INLINE void fetch_ends(uintptr_t start, size_t size, bool first, bool last) {
    if (first && start % CACHE_LINE)
        __builtin_prefetch((const void *)start, 1);
    if (last && (start + size) % CACHE_LINE)
        __builtin_prefetch((const void *)(start + size), 1);
}

/* Rows of units, each of `width` bytes. Steps are in bytes. */
typedef struct copy_plane {
    size_t width;
    int64_t columns, to_column, from_column;
    int64_t rows, to_row, from_row;
    int64_t ahead; /* the source this many bytes on is worth fetching */
} copy_plane;

/* One row of the tile that a crossing writes, from units that are `from_column` apart. */
static inline copy_plane row_plane(const crossing *step, int64_t from_column) {
    return (copy_plane){(size_t)step->width, step->written.columns, step->to_column, from_column, .rows = 1};
}

/* All do the same: they copy each unit. Each asks more of the plane, and only `move` keeps to its order. */
typedef void plane_kernel(uint8_t *to, const uint8_t *from, const copy_plane *plane);

typedef struct copy_kernels {
    plane_kernel *move;
    /* For the rest, the width is 1, 2, 4 or 8, and to_column is the width. */
    plane_kernel *fill;      /* from_column is 0; the width may also be 16 */
    plane_kernel *reverse;   /* from_column is -width */
    plane_kernel *transpose; /* from_row is the width; rows and columns may be of any number */
    /* from_row is the width. There are 2, 3, 4 or 8 columns, and the rows of the output have no gaps. */
    plane_kernel *interleave;
    /* from_column is 2 to 4 widths. It may read the gaps between the units of a row. */
    plane_kernel *deinterleave;
    /* The width is 1, and both column steps. Stores past the cache, so stream_fence() must follow. */
    plane_kernel *stream;
    crossing_kernel *cross;
} copy_kernels;

plane_kernel hansa_copy_move_scalar;

/* As `stream`, but through the cache. */
plane_kernel hansa_copy_rows;

DECLARE_KERNELS(const copy_kernels, hansa_copy_kernels);

static inline const copy_kernels *copy_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_copy_kernels);
}

#endif
