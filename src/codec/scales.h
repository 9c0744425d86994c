/* The scales of a chunk of bfloat16.
 *
 * The rows and columns of a matrix differ in size. Subtracting a number from a float's bits nearly divides
 * it, and can be undone exactly. So an offset for each row and one for each column bring all exponents to one
 * narrow distribution, at two additions for each vector. docs/format.md defines them. */
#ifndef HANSA_CODEC_SCALES_H
#define HANSA_CODEC_SCALES_H

#include "codec/chunk.h"

/* With fewer elements, scales cost more than they save. */
enum { FEWEST_SCALED = 8192 };

/* The offsets of one chunk. They lie in the workspace. */
typedef struct chunk_scales {
    offset_walk walk; /* at the first element */
    const uint8_t *stored;
    size_t stored_size;
} chunk_scales;

/* For a chunk that has none. */
offset_walk hansa_no_offsets(void);

/* Takes them from the start of a tail, for a chunk of `count` elements. */
hansa_status hansa_scales_read(codec_workspace *space, cursor *tail, size_t count, offset_walk *walk);

/* In integers, so that every machine fits alike. Leaves `stored_size` 0 unless they promise to save more than
 * `least_gain` bytes. */
hansa_status hansa_scales_fit(codec_workspace *space, const uint8_t *data, size_t count, row_grid grid,
                              size_t least_gain, chunk_scales *scales);

/* ---- Between the fit and the rest ---- */

/* The ranks of one axis, and room for their offsets. */
typedef struct scale_ranks {
    const uint8_t *ranks; /* NULL if all are 0 */
    size_t count;
    unsigned step;
    uint16_t *offsets; /* for count + STRETCH; columns without ranks need none */
} scale_ranks;

offset_walk hansa_offsets_of(scale_ranks rows, scale_ranks columns, size_t first_column, unsigned origin);

#endif
