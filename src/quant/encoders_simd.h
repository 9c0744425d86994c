/* From magnitudes to the codes of the scaled formats, without their signs. Each gives a vector of bytes, in
 * the order that packing gives.  */
#ifndef HANSA_QUANT_ENCODERS_SIMD_H
#define HANSA_QUANT_ENCODERS_SIMD_H

#include "quant/batch_simd.h"

/* For a type with IEEE's layout. */
typedef struct regular_encoder {
    unsigned mantissa_bits;
    vec least_normal, lift, largest;
} regular_encoder;

ALWAYS_INLINE regular_encoder make_regular_encoder(const number_encoding *to) {
    unsigned mantissa_bits = to->mantissa_bits;
    uint32_t least = (uint32_t)(F32_BIAS + 1 - to->bias);
    uint32_t dropped = F32_MANTISSA_BITS - mantissa_bits;
    return (regular_encoder){
        mantissa_bits, vec_splat_u32(least << F32_MANTISSA_BITS),
        vec_splat_u32(dropped << F32_MANTISSA_BITS | (uint16_t) - ((least + dropped) << mantissa_bits)),
        vec_splat_u8((unsigned)largest_code(to))};
}

/* For float32 under 2^100; it does not saturate, and bfloat16's infinity and NaN give 255. Adding a number
 * whose last place is the type's step in the value's binade rounds the value, and leaves its count of steps
 * in the sum's low half. That half starts so far below 0 that it and the exponent, in the high half, add up
 * to the code. */
ALWAYS_INLINE vec count_regular_steps(const vec magnitudes[4], const regular_encoder *encoder) {
    unsigned spare = 7 - encoder->mantissa_bits;
    vec v[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vec binade = vec_max_u32(vec_and(magnitudes[i], vec_splat_u32(F32_INFINITY)), encoder->least_normal);
        v[i] = vec_weigh_halves(vec_plus_f32(magnitudes[i], vec_add_u32(binade, encoder->lift)),
                                vec_splat_u32(1U << 16 | 1U << spare), 4);
    }
    return vec_pack_unsigned_i16(vec_shift_right_u16(vec_pack_signed(v[0], v[1], 4), spare),
                                 vec_shift_right_u16(vec_pack_signed(v[2], v[3], 4), spare));
}

/* How many binades lie under the normal ones, down to the first in which all becomes zero. */
ALWAYS_INLINE unsigned subnormal_binades(unsigned mantissa_bits) {
    return mantissa_bits + 2;
}

/* For bfloat16 that needs no more than a change of exponent. The lanes have the mantissa in the low byte, and
 * in the high one the exponent, counted from the lowest of those binades. */
ALWAYS_INLINE vec encode_regular_halves(const vec halves[2], const regular_encoder *encoder) {
    static const uint8_t high_bytes[16] = {1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15, 15};
    /* 2^15 over a step, by the exponent: 8 low bytes, 8 high. */
    static const uint8_t factors[16] = {32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4};
    unsigned least = subnormal_binades(encoder->mantissa_bits);
    vec up[2];
    vec down[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec exponents = vec_min_u8(vec_lookup(halves[i], vec_load_table(high_bytes)), vec_splat_u8(least));
        vec factor = vec_lookup(vec_load_table(factors), vec_or(exponents, vec_splat_u16(0x800)));
        /* Raising a subnormal's exponent to the least normal one makes its leading 1 explicit. */
        vec raised = vec_max_u8(halves[i], vec_splat_u16(least << 8));
        up[i] = vec_multiply_rounded_i16(vec_sub_u16(raised, vec_splat_u16((least - 1) << 8)), factor);
        down[i] =
            vec_multiply_rounded_i16(vec_sub_u16(raised, vec_splat_u16(((least - 1) << 8) + 1)), factor);
    }
    /* The two differ only at a tie. */
    vec codes = vec_pack_unsigned_i16(up[0], up[1]);
    return vec_min_u8(vec_and_not(codes, vec_sub_u8(codes, vec_pack_unsigned_i16(down[0], down[1]))),
                      encoder->largest);
}

/* Every tie of e2m1 lies on a quarter of a binade, and goes up exactly if that is in the binade's upper half.
 * So the quarter that a value is in gives its code, if it counts as the next one where any of these bits is
 * set. */
enum { PAST_E2M1_TIE = 0x5FFFFF };

/* For 16 times the values, which may have their signs. The whole part then has the quarter of each binade
 * from 1/4. */
ALWAYS_INLINE vec encode_e2m1(const vec scaled[4]) {
    static const uint8_t by_place[16] = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 6, 7};
    vec wholes[4];
    vec rests[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        wholes[i] = vec_truncate_or_overflow_f32(scaled[i]);
        rests[i] = vec_and(scaled[i], vec_splat_u32(PAST_E2M1_TIE));
    }
    vec sixteenths =
        vec_add_u8(vec_absolute_i8(pack_words(wholes)), vec_min_u8(pack_words(rests), vec_splat_u8(1)));
    vec quarters = vec_average_u8(vec_average_u8(sixteenths, vec_zero()), vec_zero());
    /* From 2 on, two quarters share a place. */
    vec places =
        vec_min_u8(vec_min_u8(quarters, vec_splat_u8(15)), vec_average_u8(quarters, vec_splat_u8(8)));
    return vec_lookup(vec_load_table(by_place), places);
}

/* As encode_regular_halves(). The quarters are those of binades, and count from 1/8. */
ALWAYS_INLINE vec encode_e2m1_halves(const vec halves[2]) {
    enum { AT_A_QUARTER = 4, FIRST_IN_TABLE = 7 };
    static const uint8_t by_quarter[16] = {1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7};
    vec past_tie = vec_splat_u16(PAST_E2M1_TIE >> 15);
    vec rests = vec_pack_unsigned_i16(vec_and(halves[0], past_tie), vec_and(halves[1], past_tie));
    vec quarters = vec_add_u8(
        vec_pack_unsigned_i16(vec_shift_right_u16(halves[0], 6), vec_shift_right_u16(halves[1], 6)),
        vec_min_u8(rests, vec_splat_u8(1)));
    vec places = vec_min_u8(vec_sub_saturated_u8(quarters, vec_splat_u8(FIRST_IN_TABLE)), vec_splat_u8(15));
    return vec_min_u8(vec_lookup(vec_load_table(by_quarter), places),
                      vec_sub_saturated_u8(quarters, vec_splat_u8(AT_A_QUARTER)));
}

/* The lanes of both, less `origin` and then shifted, as clamped bytes. */
ALWAYS_INLINE vec bytes_above(const vec lanes[2], unsigned origin, unsigned shift) {
    return vec_pack_unsigned_i16(
        vec_shift_right_u16(vec_sub_saturated_u16(lanes[0], vec_splat_u16(origin)), shift),
        vec_shift_right_u16(vec_sub_saturated_u16(lanes[1], vec_splat_u16(origin)), shift));
}

/* A float32's bits, cut to sixteenths of a binade. */
ALWAYS_INLINE unsigned sixteenths_at(int exponent) {
    return (unsigned)(F32_BIAS + exponent) * 16;
}

ALWAYS_INLINE vec pack_sixteenths(vec first, vec second) {
    return vec_pack_signed(vec_shift_right_u32(first, 19), vec_shift_right_u32(second, 19), 4);
}

enum { HALF_STEPS_AT_16 = 192, MOST_HALF_STEPS = 252 };

/* How many halves of HiFloat8's steps lie below each float32. A binade has 2 of them up to 2^-15, then 4 up
 * to 2^-7, 8 up to 2^-3, 16 up to 2^4, 8 up to 2^8, and then 4. So the count is the largest of four straight
 * lines in the float's bits, and then the least of three. Without `passes_16`, counts above HALF_STEPS_AT_16
 * are too high. */
ALWAYS_INLINE vec hifloat8_half_steps(const vec sixteenths[2], bool passes_16) {
    /* From 2^-23, which is halfway to the least value. */
    static const uint8_t lowest[16] = {1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    /* These three are 1 at 2^-23, and 0 below it. */
    vec eighths = bytes_above(sixteenths, sixteenths_at(-23) - 2, 1);
    vec quarters =
        passes_16 ? bytes_above(sixteenths, sixteenths_at(-23) - 4, 2) : vec_average_u8(eighths, vec_zero());
    vec halves = vec_average_u8(quarters, vec_zero());
    vec by_2 = vec_lookup(vec_load_table(lowest), vec_sub_u8(halves, vec_splat_u8(1)));
    vec by_4 = vec_sub_saturated_u8(quarters, vec_splat_u8(17));
    vec by_8 = passes_16 ? bytes_above(sixteenths, sixteenths_at(-13), 1)
                         : vec_sub_saturated_u8(eighths, vec_splat_u8(81));
    vec by_16 = bytes_above(sixteenths, sixteenths_at(-8), 0);
    vec count = vec_max_u8(vec_max_u8(by_2, by_4), vec_max_u8(by_8, by_16));
    if (!passes_16)
        return count;
    return vec_min_u8(vec_min_u8(count, vec_splat_u8(MOST_HALF_STEPS)),
                      vec_min_u8(vec_add_saturated_u8(by_8, vec_splat_u8(56)),
                                 vec_add_saturated_u8(quarters, vec_splat_u8(99))));
}

/* Ties go away from zero. In each 8 values, the code is the count of steps with some bits flipped. */
ALWAYS_INLINE vec hifloat8_of_half_steps(vec half_steps) {
    static const uint8_t flips[16] = {0x00, 0x76, 0x66, 0x44, 0x74, 0x10, 0x00, 0x20,
                                      0x48, 0x58, 0x70, 0x70, 0x20, 0x20, 0x10, 0x10};
    vec steps = vec_average_u8(half_steps, vec_zero());
    return vec_xor(
        steps, vec_lookup(vec_load_table(flips), vec_and(vec_shift_right_u16(steps, 3), vec_splat_u8(15))));
}

#endif
