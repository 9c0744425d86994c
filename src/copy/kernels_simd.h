/* What the copy kernels of one ISA share. */
#ifndef HANSA_COPY_KERNELS_SIMD_H
#define HANSA_COPY_KERNELS_SIMD_H

#include "copy/kernels.h"
#include "simd/vector.h"

_Static_assert((int)COPY_VECTOR == (int)VEC_BYTES, "the planner counts on this vector size");

plane_kernel ISA_NAME(hansa_copy_move), ISA_NAME(hansa_copy_transpose), ISA_NAME(hansa_copy_interleave),
    ISA_NAME(hansa_copy_deinterleave);
crossing_kernel ISA_NAME(hansa_copy_cross);

/* Where a block starts: the last one overlaps the one before it, rather than pass the end. */
ALWAYS_INLINE int64_t block_start(int64_t wanted, int64_t block, int64_t length) {
    return wanted < length - block ? wanted : length - block;
}

/* Moves `width` bytes as pieces of a constant size, of which the last may overlap. */
ALWAYS_INLINE void move_unit(uint8_t *to, const uint8_t *from, size_t width, size_t piece, int64_t ahead) {
    if (piece < VEC_BYTES) {
        memcpy(to, from, piece);
        memcpy(to + width - piece, from + width - piece, piece);
        return;
    }
    size_t at = 0;
    for (; at + CACHE_LINE < width; at += CACHE_LINE) {
        fetch_ahead(from + at, ahead);
        vec_store(to + at, vec_load(from + at));
        vec_store(to + at + VEC_BYTES, vec_load(from + at + VEC_BYTES));
    }
    fetch_ahead(from + width - 1, ahead);
    if (at + VEC_BYTES < width)
        vec_store(to + at, vec_load(from + at));
    vec_store(to + width - VEC_BYTES, vec_load(from + width - VEC_BYTES));
}

/* Under a line's worth, without the cost of a call. */
ALWAYS_INLINE void move_few(uint8_t *to, const uint8_t *from, size_t size) {
    if (size >= 16) {
        for (size_t at = 0; at + 16 < size; at += 16)
            memcpy(to + at, from + at, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        move_unit(to, from, size, 8, 0);
    } else if (size >= 4) {
        move_unit(to, from, size, 4, 0);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

#endif
