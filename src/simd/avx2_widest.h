/* What "simd/widest.h" adds to the operations of AVX2. Include that. */
#ifndef HANSA_SIMD_AVX2_WIDEST_H
#define HANSA_SIMD_AVX2_WIDEST_H

#include "simd/vector.h"

ALWAYS_INLINE vec vec_plus_f32(vec a, vec b) {
    return _mm256_castps_si256(_mm256_add_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)));
}

/* sum + a * b, rounded once. */
ALWAYS_INLINE vec vec_add_product_f32(vec sum, vec a, vec b) {
    return _mm256_castps_si256(
        _mm256_fmadd_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b), _mm256_castsi256_ps(sum)));
}

/* To int32, towards zero. What does not fit gives either end of the range. */
ALWAYS_INLINE vec vec_truncate_or_overflow_f32(vec singles) {
    return vec_truncate_small_f32(singles);
}

/* In each lane of 2 or 4 bytes, the sum of its halves, each times its weight. Halves of one byte
 * and their weights must be under 128, and halves of two are signed. */
ALWAYS_INLINE vec vec_weigh_halves(vec value, vec weights, size_t width) {
    return width == 2 ? _mm256_maddubs_epi16(value, weights) : _mm256_madd_epi16(value, weights);
}

/* In each lane of 4 bytes, the low half from the first and the high half from the second. */
ALWAYS_INLINE vec vec_mix_halves_u32(vec low, vec high) {
    return _mm256_blend_epi16(low, high, 0xAA);
}

/* Fills the lanes of 4 bytes with words, each `repeats` times, and reads no more than those. `repeats` is a
 * power of two from 2. */
ALWAYS_INLINE vec vec_load_repeated_u32(const uint8_t *from, size_t repeats) {
    if (repeats >= 8)
        return _mm256_castps_si256(_mm256_set1_ps(*(const loose_float *)from));
    vec words = repeats == 2 ? vec_load_table(from) : vec_splat_u64(load_le(from, 8));
    vec places =
        repeats == 2 ? _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3) : _mm256_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1);
    return _mm256_castps_si256(_mm256_permutevar_ps(_mm256_castsi256_ps(words), places));
}

/* The even 16-byte parts of both, in order, and the odd ones. */
ALWAYS_INLINE void vec_deal_parts(vec first, vec second, vec *even, vec *odd) {
    *even = _mm256_permute2x128_si256(first, second, 0x20);
    *odd = _mm256_permute2x128_si256(first, second, 0x31);
}

/* Takes 16-byte parts from a and b in turn. */
ALWAYS_INLINE void vec_zip_parts(vec a, vec b, vec *first, vec *second) {
    vec_deal_parts(a, b, first, second);
}

/* For vec_lookup(): another table in each 16-byte part. They lie at `tables` plus `stride` times a byte from
 * `picks`, each of which serves `repeats` parts: 1 or 2. */
ALWAYS_INLINE vec vec_load_tables(const uint8_t *tables, size_t stride, const uint8_t *picks,
                                  size_t repeats) {
    return repeats == 2 ? vec_load_table(tables + picks[0] * stride)
                        : vec_load_halves(tables + picks[0] * stride, tables + picks[1] * stride);
}

/* Clears the lanes of 4 or 8 bytes in which `test` is not zero, and gives a bit for each of the others. */
ALWAYS_INLINE uint32_t vec_keep_where_zero(vec *value, vec test, size_t width) {
    vec stays = vec_equal(test, vec_zero(), width);
    *value = vec_and(*value, stays);
    return (uint32_t)(width == 4 ? _mm256_movemask_ps(_mm256_castsi256_ps(stays))
                                 : _mm256_movemask_pd(_mm256_castsi256_pd(stays)));
}

/* Reads three bytes for each lane of 4, and gives it the first, the second twice, and the third. */
ALWAYS_INLINE vec vec_load_triples(const uint8_t *from) {
    return vec_lookup(vec_load_halves(from, from + 8),
                      _mm256_setr_epi8(0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11, 4, 5, 5, 6, 7, 8, 8,
                                       9, 10, 11, 11, 12, 13, 14, 14, 15));
}

/* Writes the low three bytes of each lane of 4 in both. If it streams, that is as vec_stream_loosely(). */
ALWAYS_INLINE void vec_store_triples(uint8_t *to, vec first, vec second, bool streams) {
    vec order =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
    first = _mm256_permutevar8x32_epi32(vec_lookup(first, order), _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    second =
        _mm256_permutevar8x32_epi32(vec_lookup(second, order), _mm256_setr_epi32(2, 4, 5, 6, 0, 0, 0, 1));
    first = _mm256_blend_epi32(first, second, 0xC0);
    if (streams) {
        vec_stream_loosely(to, first);
        _mm_stream_si128((__m128i *)(to + VEC_BYTES), _mm256_castsi256_si128(second));
    } else {
        vec_store(to, first);
        vec_store_low_half(to + VEC_BYTES, second);
    }
}

#endif
