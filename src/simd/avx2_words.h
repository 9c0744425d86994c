/* Vector operations for entropy coders, whose lanes trade 16-bit words with a stream. Include
 * "simd/vector.h". */
#ifndef HANSA_SIMD_AVX2_WORDS_H
#define HANSA_SIMD_AVX2_WORDS_H

#include "simd/avx2.h"

/* Zero where the condition is. It must not be negative. */
ALWAYS_INLINE vec vec_where_positive_i8(vec value, vec condition) {
    return _mm256_sign_epi8(value, condition);
}

#ifdef HANSA_TARGET_AVX512
#define VEC_HAS_LOOKUP_64
/* table[index & 63] */
ALWAYS_INLINE vec vec_lookup_64(const uint8_t *table, vec index) {
    return _mm256_permutex2var_epi8(vec_load(table), index, vec_load(table + VEC_BYTES));
}
#endif

ALWAYS_INLINE vec vec_sub_u32(vec a, vec b) {
    return _mm256_sub_epi32(a, b);
}

ALWAYS_INLINE vec vec_shift_left_u32(vec value, unsigned bits) {
    return _mm256_slli_epi32(value, (int)bits);
}

ALWAYS_INLINE vec vec_multiply_low_u32(vec a, vec b) {
    return _mm256_mullo_epi32(a, b);
}

ALWAYS_INLINE vec vec_greater_i32(vec a, vec b) {
    return _mm256_cmpgt_epi32(a, b);
}

ALWAYS_INLINE vec vec_gather_u32(const uint32_t *table, vec indexes) {
    return _mm256_i32gather_epi32((const int *)table, indexes, 4);
}

/* Deals the words at *from to the lanes where `mask` is all ones, and advances *from. The other lanes are of
 * no use. Reads half a vector. */
ALWAYS_INLINE vec vec_take_words(const uint8_t **from, vec mask) {
    unsigned bits = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mask));
    vec words = vec_lookup(vec_load_table(*from), vec_load(hansa_lane_tables.take_words[bits]));
    *from += 2 * (size_t)_mm_popcnt_u32(bits);
    return words;
}

/* A bit for each 16-bit lane of a mask: the low half's in bits 0 to 7, and the high half's in 16 to 23. */
ALWAYS_INLINE uint32_t bits_of_u16(vec mask) {
    return vec_top_bits(_mm256_packs_epi16(mask, vec_zero()));
}

/* As vec_take_words(), for 16-bit lanes. The other lanes come from `others`. Reads up to a vector. */
ALWAYS_INLINE vec vec_take_u16(const uint8_t **from, vec mask, vec others) {
#ifdef HANSA_TARGET_AVX512
    __mmask16 bits = _mm256_movepi16_mask(mask);
    vec words = _mm256_mask_expand_epi16(others, bits, vec_load(*from));
#else
    uint32_t bits = bits_of_u16(mask);
    vec order =
        vec_load_halves(hansa_lane_tables.take_u16[bits & 255], hansa_lane_tables.take_u16[bits >> 16]);
    vec words =
        vec_or(vec_lookup(vec_load_halves(*from, *from + 2 * (size_t)_mm_popcnt_u32(bits & 255)), order),
               vec_and_not(others, mask));
#endif
    *from += 2 * (size_t)_mm_popcnt_u32(bits);
    return words;
}

/* Puts the 16-bit lanes where `mask` is all ones just before *to, in order, and moves *to back. Writes up to
 * a vector. */
ALWAYS_INLINE void vec_put_u16_before(uint8_t **to, vec values, vec mask) {
    uint32_t bits = bits_of_u16(mask);
    vec words = vec_lookup(values, vec_load_halves(hansa_lane_tables.put_words[bits & 255],
                                                   hansa_lane_tables.put_words[bits >> 16]));
    _mm_storeu_si128((__m128i *)(*to - 16), _mm256_extracti128_si256(words, 1));
    vec_store_low_half(*to - 16 - 2 * (size_t)_mm_popcnt_u32(bits >> 16), words);
    *to -= 2 * (size_t)_mm_popcnt_u32(bits);
}

#endif
