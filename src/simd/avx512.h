/* What AVX-512 adds to the AVX2 operations. Only a *_avx512.c file works in vectors of 64 bytes. */
#ifndef HANSA_SIMD_AVX512_H
#define HANSA_SIMD_AVX512_H

#include "simd/avx2.h"

typedef __m512i wide_vec;
enum { WIDE_BYTES = sizeof(wide_vec) };

/* These do what the AVX2 operations of the same names do. */
#define wide_load _mm512_loadu_si512
#define wide_store _mm512_storeu_si512
#define wide_xor _mm512_xor_si512
#define wide_add_u64 _mm512_add_epi64
#define wide_shift_right_u64 _mm512_srli_epi64

ALWAYS_INLINE wide_vec wide_settle(wide_vec value) {
    __asm__("" : "+v"(value));
    return value;
}

ALWAYS_INLINE wide_vec wide_multiply_halves_u64(wide_vec value) {
    return _mm512_mul_epu32(value, wide_shift_right_u64(value, 32));
}

ALWAYS_INLINE wide_vec wide_scale_u64(wide_vec value, uint32_t factor) {
    return _mm512_mullo_epi64(value, _mm512_set1_epi64(factor));
}

ALWAYS_INLINE wide_vec wide_swap_pairs_u64(wide_vec value) {
    return _mm512_shuffle_epi32(value, _MM_PERM_BADC);
}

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
