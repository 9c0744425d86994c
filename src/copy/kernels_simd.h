/* What the copy kernels of one ISA share. */
#ifndef HANSA_COPY_KERNELS_SIMD_H
#define HANSA_COPY_KERNELS_SIMD_H

#include "copy/kernels.h"
#include "simd/vector.h"

_Static_assert((int)COPY_VECTOR == (int)VEC_BYTES, "the planner counts on this vector size");

plane_kernel ISA_NAME(hansa_copy_move), ISA_NAME(hansa_copy_transpose), ISA_NAME(hansa_copy_interleave),
    ISA_NAME(hansa_copy_deinterleave);

/* Where a block starts: the last one overlaps the one before it, rather than pass the end. */
ALWAYS_INLINE int64_t block_start(int64_t wanted, int64_t block, int64_t length) {
    return wanted < length - block ? wanted : length - block;
}

#endif
