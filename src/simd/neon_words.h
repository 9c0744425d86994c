/* Vector operations for entropy coders, on NEON. Include "simd/vector.h". */
#ifndef HANSA_SIMD_NEON_WORDS_H
#define HANSA_SIMD_NEON_WORDS_H

#include "simd/neon_float.h"

LANEWISE(vec_sub_u32, uint32x4_t, vsubq_u32)
LANEWISE(vec_multiply_low_u32, uint32x4_t, vmulq_u32)
LANEWISE(vec_greater_i32, int32x4_t, vcgtq_s32)

ALWAYS_INLINE vec vec_where_positive_i8(vec value, vec condition) {
    return vec_and(value, ON_HALVES(vcgtzq_s8, int8x16_t, condition));
}

ALWAYS_INLINE vec vec_shift_left_u32(vec value, unsigned bits) {
    return SHIFTED(uint32x4_t, value, <<, bits);
}

ALWAYS_INLINE half_vec gather_half(const uint32_t *table, uint32x4_t at) {
    return (half_vec)(uint32x4_t){table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

ALWAYS_INLINE vec vec_gather_u32(const uint32_t *table, vec indexes) {
    return (vec){gather_half(table, (uint32x4_t)indexes.low), gather_half(table, (uint32x4_t)indexes.high)};
}

ALWAYS_INLINE uint16x8_t low_words(vec value) {
    return vuzp1q_u16((uint16x8_t)value.low, (uint16x8_t)value.high);
}

/* A bit for each chosen lane in the low byte, and above that the bytes of their words. */
ALWAYS_INLINE unsigned tally_lanes(uint16x8_t mask) {
    static const uint16_t weights[8] = {0x201, 0x202, 0x204, 0x208, 0x210, 0x220, 0x240, 0x280};
    return vaddvq_u16(vandq_u16(mask, vld1q_u16(weights)));
}

ALWAYS_INLINE vec vec_take_words(const uint8_t **from, vec mask) {
    unsigned tally = tally_lanes(low_words(mask));
    vec words = vec_load_table(*from);
    vec order = vec_load(hansa_lane_tables.take_words[tally & 255]);
    *from += tally >> 8;
    return ON_BOTH(vqtbl1q_u8, uint8x16_t, words, order);
}

ALWAYS_INLINE void put_half_before(uint8_t **to, half_vec words, uint16x8_t mask) {
    unsigned tally = tally_lanes(mask);
    vst1q_u8(*to - 16, vqtbl1q_u8(words, vld1q_u8(hansa_lane_tables.put_words[tally & 255])));
    *to -= tally >> 8;
}

ALWAYS_INLINE half_vec take_half(const uint8_t **from, half_vec mask, half_vec others) {
    unsigned tally = tally_lanes((uint16x8_t)mask);
    half_vec words = vqtbx1q_u8(others, vld1q_u8(*from), vld1q_u8(hansa_lane_tables.take_u16[tally & 255]));
    *from += tally >> 8;
    return words;
}

ALWAYS_INLINE vec vec_take_u16(const uint8_t **from, vec mask, vec others) {
    half_vec low = take_half(from, mask.low, others.low);
    return (vec){low, take_half(from, mask.high, others.high)};
}

ALWAYS_INLINE void vec_put_u16_before(uint8_t **to, vec values, vec mask) {
    put_half_before(to, values.high, (uint16x8_t)mask.high);
    put_half_before(to, values.low, (uint16x8_t)mask.low);
}

#endif
