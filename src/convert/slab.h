/* Converting one tensor, some rows at a time. */
#ifndef HANSA_CONVERT_SLAB_H
#define HANSA_CONVERT_SLAB_H

#include "convert/plan.h"
#include "convert/rows.h"

/* Zero it to begin. */
typedef struct slab_room {
    row_room input;
    buffer elements, scales, decoded, widened;
} slab_room;

void hansa_slab_room_free(slab_room *room);

typedef struct slab_cursor {
    const conversion_plan *plan;
    const output_tensor *output;
    row_cursor input;
    hansa_conversion result; /* complete after the last slab of the elements */
} slab_cursor;

/* A failure names its tensor. */
hansa_status hansa_slabs_begin(const inventory *list, const conversion_plan *plan,
                               const output_tensor *output, slab_room *room, slab_cursor *cursor);

/* Gives the output's next bytes, which last until the next call, or none at its end. */
hansa_status hansa_slabs_next(slab_cursor *cursor, slab_room *room, const uint8_t **data, size_t *size);

#endif
