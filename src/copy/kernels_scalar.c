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

const copy_kernels hansa_copy_kernels_scalar = {
    hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_move_scalar,
    hansa_copy_move_scalar, hansa_copy_move_scalar, hansa_copy_rows};
