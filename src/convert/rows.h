/* Reading a weight's values, a slab of rows at a time, whatever its convention. */
#ifndef HANSA_CONVERT_ROWS_H
#define HANSA_CONVERT_ROWS_H

#include "convert/inventory.h"
#include "io/batch.h"
#include "quant/quant.h"

/* The most values that are held at once. They take up to 14 bytes each. */
enum { LARGEST_SLAB = 8 << 20 };

/* Zero it to begin. */
typedef struct row_room {
    buffer stored, stored_scales; /* as they lie in the file */
    buffer elements, scales;      /* in Hansa's order, where that differs */
    buffer values;
    read_batch batch; /* which reads look in first */
} row_room;

void hansa_row_room_free(row_room *room);

/* What a slab must be whole in, for its new format. */
typedef struct row_needs {
    int64_t band; /* so many rows; 0 if the format has no rows */
    int64_t bits; /* bytes, at so many bits for each value */
} row_needs;

typedef struct row_cursor {
    const inventory *list;
    const weight *source;
    quant_scheme quant;  /* if it is scaled */
    tensor_view whole;   /* with the plain weight's shape */
    int64_t matrix_rows; /* groups of rows start afresh after so many */
    int64_t row_length;
    int64_t slab_rows;
    int64_t next_row, rows;
} row_cursor;

hansa_status hansa_rows_begin(const inventory *list, const weight *source, row_needs needs,
                              row_cursor *cursor);

/* The next rows as they are stored, or in float32 if they are scaled. They last until the next call. */
hansa_status hansa_rows_next(row_cursor *cursor, row_room *room, tensor_view *values);

/* A dense matrix in that memory. */
hansa_status hansa_make_rows(hansa_dtype dtype, int64_t rows, int64_t row_length, buffer *memory,
                             tensor_view *view);

#endif
