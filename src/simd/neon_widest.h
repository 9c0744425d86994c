/* What "simd/widest.h" adds to the operations of NEON. Include that. */
#ifndef HANSA_SIMD_NEON_WIDEST_H
#define HANSA_SIMD_NEON_WIDEST_H

#include "simd/vector.h"

LANEWISE(vec_plus_f32, float32x4_t, vaddq_f32)

ALWAYS_INLINE vec vec_add_product_f32(vec sum, vec a, vec b) {
    return (vec){(half_vec)vfmaq_f32((float32x4_t)sum.low, (float32x4_t)a.low, (float32x4_t)b.low),
                 (half_vec)vfmaq_f32((float32x4_t)sum.high, (float32x4_t)a.high, (float32x4_t)b.high)};
}

#define vec_truncate_or_overflow_f32 vec_truncate_f32

ALWAYS_INLINE uint16x8_t weigh_bytes(uint8x16_t value, uint8x16_t weights) {
    return vpaddq_u16(vmull_u8(vget_low_u8(value), vget_low_u8(weights)), vmull_high_u8(value, weights));
}

ALWAYS_INLINE int32x4_t weigh_words(int16x8_t value, int16x8_t weights) {
    return vpaddq_s32(vmull_s16(vget_low_s16(value), vget_low_s16(weights)), vmull_high_s16(value, weights));
}

ALWAYS_INLINE vec vec_weigh_halves(vec value, vec weights, size_t width) {
    return width == 2 ? ON_BOTH(weigh_bytes, uint8x16_t, value, weights)
                      : ON_BOTH(weigh_words, int16x8_t, value, weights);
}

ALWAYS_INLINE uint16x8_t mix_halves(uint16x8_t low, uint16x8_t high) {
    return vbslq_u16((uint16x8_t)vdupq_n_u32(0xFFFF), low, high);
}

LANEWISE(vec_mix_halves_u32, uint16x8_t, mix_halves)

ALWAYS_INLINE vec vec_load_repeated_u32(const uint8_t *from, size_t repeats) {
    if (repeats == 2) {
        uint32x4_t words = (uint32x4_t)vld1q_u8(from);
        return (vec){(half_vec)vzip1q_u32(words, words), (half_vec)vzip2q_u32(words, words)};
    }
    return low_halves_of(vec_splat_u32((uint32_t)load_le(from, 4)),
                         vec_splat_u32((uint32_t)load_le(from + (repeats == 4 ? 4 : 0), 4)));
}

ALWAYS_INLINE void vec_deal_parts(vec first, vec second, vec *even, vec *odd) {
    *even = low_halves_of(first, second);
    *odd = high_halves_of(first, second);
}

#define vec_zip_parts vec_deal_parts

ALWAYS_INLINE vec vec_load_tables(const uint8_t *tables, size_t stride, const uint8_t *picks,
                                  size_t repeats) {
    return vec_load_halves(tables + picks[0] * stride, tables + picks[1 / repeats] * stride);
}

ALWAYS_INLINE uint32_t vec_keep_where_zero(vec *value, vec test, size_t width) {
    static const uint16_t weights[2][8] = {{1, 2, 4, 8, 16, 32, 64, 128}, {1, 0, 2, 0, 4, 0, 8, 0}};
    vec stays = vec_equal(test, vec_zero(), width);
    *value = vec_and(*value, stays);
    uint16x8_t lanes = vuzp1q_u16((uint16x8_t)stays.low, (uint16x8_t)stays.high);
    return vaddvq_u16(vandq_u16(lanes, vld1q_u16(weights[width / 8])));
}

ALWAYS_INLINE vec vec_load_triples(const uint8_t *from) {
    static const uint8_t picks[16] = {0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11};
    return (vec){vqtbl1q_u8(vld1q_u8(from), vld1q_u8(picks)),
                 vqtbl1q_u8(vld1q_u8(from + 8), vaddq_u8(vld1q_u8(picks), vdupq_n_u8(4)))};
}

ALWAYS_INLINE void vec_store_triples(uint8_t *to, vec first, vec second, bool streams) {
    (void)streams;
    vec odd;
    vec even = part_bytes(first, second, &odd);
    uint8x16x3_t thirds = {
        {vuzp1q_u8(even.low, even.high), vuzp1q_u8(odd.low, odd.high), vuzp2q_u8(even.low, even.high)}};
    vst3q_u8(to, thirds);
}

#endif
