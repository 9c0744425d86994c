#include "copy/kernels.h"

#include <assert.h>

ALWAYS_INLINE void move_units(uint8_t *to, const uint8_t *from, copy_plane plane, size_t width) {
    for (int64_t row = 0; row < plane.rows; row++)
        for (int64_t column = 0; column < plane.columns; column++)
            memcpy(to + row * plane.to_row + column * plane.to_column,
                   from + row * plane.from_row + column * plane.from_column, width);
}

void hansa_copy_move_scalar(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    switch (plane->width) {
    case 1:
        move_units(to, from, *plane, 1);
        break;
    case 2:
        move_units(to, from, *plane, 2);
        break;
    case 4:
        move_units(to, from, *plane, 4);
        break;
    case 8:
        move_units(to, from, *plane, 8);
        break;
    default:
        move_units(to, from, *plane, plane->width);
    }
}

void hansa_copy_rows(uint8_t *to, const uint8_t *from, const copy_plane *plane) {
    assert(plane->width == 1 && plane->to_column == 1 && plane->from_column == 1);
    for (int64_t row = 0; row < plane->rows; row++)
        memcpy(to + row * plane->to_row, from + row * plane->from_row, (size_t)plane->columns);
}

static void cross(const crossing *step) {
    int64_t size = column_size(step, step->read.rows);
    for (int64_t column = 0; column < step->read.columns; column++)
        memcpy(step->read.stage + column * column_pitch(size), step->read.sources[column], (size_t)size);

    const crossing_tile *tile = &step->written;
    copy_plane line = row_plane(step, column_pitch(column_size(step, tile->rows)));
    for (int64_t row = 0; row < tile->rows; row++) {
        uint8_t *to =
            step->is_joined ? step->targets[0] + row * tile->columns * step->width : step->targets[row];
        hansa_copy_move_scalar(to, tile->stage + row * step->from_row, &line);
    }
}

const copy_kernels hansa_copy_kernels_scalar = {
    hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_move_scalar,
    hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_rows,        cross};
