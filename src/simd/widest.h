/* The vector operations on the widest registers that the ISA has, for kernels that their arithmetic bounds.
 *
 * Include this in place of "simd/vector.h". The names are the same, but with AVX-512 a `vec` is 64 bytes, and
 * only some of the operations exist. Shuffles and packs stay within 16-byte parts at any width. */
#ifndef HANSA_SIMD_WIDEST_H
#define HANSA_SIMD_WIDEST_H

/* A word that is loaded as this stays out of the integer registers, which are slow to broadcast from. */
typedef float loose_float __attribute__((aligned(1), may_alias));

#ifdef HANSA_TARGET_AVX512
#include "simd/avx512_widest.h"
#elif defined(HANSA_TARGET_AVX2)
#include "simd/avx2_widest.h"
#else
#include "simd/neon_widest.h"
#endif

/* If it streams, `to` is aligned to VEC_STREAM_ALIGNMENT. */
ALWAYS_INLINE void vec_store_or_stream(uint8_t *to, const vec *values, size_t count, bool streams) {
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        if (streams)
            vec_stream_loosely(to + i * VEC_BYTES, values[i]);
        else
            vec_store(to + i * VEC_BYTES, values[i]);
    }
}

#endif
