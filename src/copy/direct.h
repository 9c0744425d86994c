/* A copy in one pass, by tiles that fit the first-level cache. */
#ifndef HANSA_COPY_DIRECT_H
#define HANSA_COPY_DIRECT_H

#include "copy/kernels.h"
#include "copy/tiling.h"
#include "runtime/parallel.h"

/* The length in bytes that runs of output should have. The lines at their ends must be read before they are
 * written, which halves the speed of runs a quarter as long. */
enum { OUTPUT_RUN = 1024 };

/* A copy of units that are whole bytes, on a space in bytes. */
typedef struct unit_copy {
    uint8_t *to;
    const uint8_t *from;
    size_t width;
    bool streams; /* the output goes past the cache */
    index_space space;
} unit_copy;

typedef struct direct_plan {
    unit_copy *copy;
    const copy_kernels *kernels;
    plane_kernel *kernel;
    int column_axis, row_axis;
    tiling tiles;
    int run_axes; /* how many axes of a tile make one run of the output; 0 if tiles need no buffer */
} direct_plan;

/* These two use the copy up. For a plan, its space must be sorted and visit no output twice. */
void hansa_direct_plan(direct_plan *plan, unit_copy *copy);
void hansa_copy_in_order(unit_copy *copy);

/* Its job is a direct_plan. */
loop_body hansa_direct_tiles;

/* Sorts the space, plans, and copies, on this thread. */
void hansa_copy_directly(unit_copy *copy);

#endif
