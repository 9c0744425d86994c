/* The vector operations of the ISA that this source is being compiled for.
 *
 * A *_simd.c file is compiled once per ISA. It is written in these operations alone, and exports its table
 * under ISA_NAME(name). A `vec` is VEC_BYTES bytes. Suffixes give the lane: _u8, _i16, _f32.
 * The AVX2 headers say what each operation does.
 */
#ifndef HANSA_SIMD_VECTOR_H
#define HANSA_SIMD_VECTOR_H

#if defined(HANSA_TARGET_AVX2) || defined(HANSA_TARGET_AVX512)
#include "simd/avx2.h"
#include "simd/avx2_float.h"
#include "simd/avx2_words.h"
#elif defined(HANSA_TARGET_NEON)
#include "simd/neon.h"
#include "simd/neon_float.h"
#include "simd/neon_words.h"
#else
#error "this file is compiled once per ISA, with a HANSA_TARGET_* macro"
#endif

#ifdef HANSA_TARGET_AVX512
#include "simd/avx512.h"
#endif

ALWAYS_INLINE void vec_put_all(uint8_t *to, const vec *values, size_t count, bool streams) {
    if (streams) {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            vec_stream(to + i * VEC_BYTES, values[i]);
    } else {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            vec_store(to + i * VEC_BYTES, values[i]);
    }
}

/* Copies a line past the cache, to an address aligned to it. */
ALWAYS_INLINE void vec_stream_line(uint8_t *to, const uint8_t *from) {
    vec first = vec_load(from);
    vec second = vec_load(from + VEC_BYTES);
    vec_stream(to, first);
    vec_stream(to + VEC_BYTES, second);
}

/* For a loop that reads one long input, and calls this for each line. avx512_widest.h has its own. */
ALWAYS_INLINE void fetch_only_input(const uint8_t *from) {
    fetch_later_pages(from);
}

#endif
