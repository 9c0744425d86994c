/* Converting one tensor, some rows at a time. */
#ifndef HANSA_CONVERT_SLAB_H
#define HANSA_CONVERT_SLAB_H

#include "convert/plan.h"
#include "io/batch.h"

/* Zero it to begin. */
typedef struct slab_room {
    buffer stored, stored_scales, source_scales, values;
    buffer elements, scales, decoded;
    buffer widened;
    read_batch batch; /* which reads look in first */
} slab_room;

void hansa_slab_room_free(slab_room *room);

typedef struct slab_cursor {
    hansa_context *context;
    const conversion_plan *plan;
    weight_plan *weight;
    output_role role;
    tensor_view whole;
    int64_t matrix_rows; /* groups of rows start afresh after so many */
    int64_t row_length;
    int64_t slab_rows;
    int64_t next_row, matrix_end, rows;
    hansa_conversion result; /* complete after the last slab of the elements */
} slab_cursor;

hansa_status hansa_slabs_begin(hansa_context *context, const conversion_plan *plan,
                               const output_tensor *output, slab_room *room, slab_cursor *cursor);

/* Gives the output's next bytes, which last until the next call, or none at its end. */
hansa_status hansa_slabs_next(slab_cursor *cursor, slab_room *room, const uint8_t **data, size_t *size);

#endif
