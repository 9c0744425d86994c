/* What AVX-512 adds to the AVX2 operations. Only a *_avx512.c file works in vectors of 64 bytes. */
#ifndef HANSA_SIMD_AVX512_H
#define HANSA_SIMD_AVX512_H

#include "simd/avx2.h"

typedef __m512i wide_vec;
enum { WIDE_BYTES = sizeof(wide_vec) };

/* 0, 1, 2 and so on. */
ALWAYS_INLINE wide_vec byte_places(void) {
    const long long first = 0x0706050403020100;
    wide_vec words = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm512_add_epi8(_mm512_set1_epi64(first), _mm512_mullo_epi64(words, _mm512_set1_epi8(8)));
}

/* table[index & 127] */
ALWAYS_INLINE wide_vec wide_lookup_128(const uint8_t *table, wide_vec index) {
    return _mm512_permutex2var_epi8(_mm512_loadu_si512(table), index, _mm512_loadu_si512(table + WIDE_BYTES));
}

#define VEC_HAS_LOOKUP_128
ALWAYS_INLINE vec vec_lookup_128(const uint8_t *table, vec index) {
    return _mm512_castsi512_si256(wide_lookup_128(table, _mm512_zextsi256_si512(index)));
}

#endif
