/* Encoders for floats of 8 bits or fewer.
 *
 * They work in 16-bit lanes that hold a magnitude's exponent in the high byte and its leading mantissa bits
 * in the low one. The lowest of those is jammed: set if any bit was lost. Three bits more than the finest of
 * these types remain, so rounding is as from the true value. */
#ifndef HANSA_CAST_ENCODE_SIMD_H
#define HANSA_CAST_ENCODE_SIMD_H

#include "cast/wide_simd.h"

enum { BF16_BIAS = 127, F16_BIAS = 15 };

typedef struct half_batch {
    vec magnitudes[2];
    vec signs; /* the top bits of bytes, in the order that packing the lanes gives */
    bool has_nan;
    unsigned packing_rounds;
} half_batch;

ALWAYS_INLINE half_batch from_halves(vec first, vec second, unsigned packing_rounds) {
    half_batch batch = {{vec_add_u16(first, first), vec_add_u16(second, second)},
                        vec_pack_signed(first, second, 2),
                        false,
                        packing_rounds};
    return batch;
}

ALWAYS_INLINE half_batch from_singles(const vec singles[4], bool jams) {
    vec halves[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec bottoms;
        halves[i] = split_singles(singles[2 * i], singles[2 * i + 1], &bottoms);
        if (jams)
            halves[i] = jam_halves(halves[i], bottoms);
    }
    half_batch batch = from_halves(halves[0], halves[1], 2);
    batch.has_nan = has_nan(singles);
    return batch;
}

/* All ones in the bytes whose input is NaN, in order. */
ALWAYS_INLINE vec find_nans(const uint8_t *in, wide_float from) {
    vec v[4];
    load_singles(in, from, v);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_either_is_nan(v[i], v[i]);
    return vec_order_packed(
        vec_pack_signed(vec_pack_signed(v[0], v[1], 4), vec_pack_signed(v[2], v[3], 4), 2), 2);
}

typedef struct narrow_encoder {
    vec limit;          /* the magnitude of the highest code that a number may get */
    vec least_exponent; /* of a normal number, in both bytes */
    vec least_normal;
    vec origin;  /* where code 0 would lie if all binades were normal */
    vec factors; /* 2^15 over a step, by how many binades a value lies under the normal ones: 8 low bytes, 8
                    high */
} narrow_encoder;

ALWAYS_INLINE narrow_encoder make_encoder(const number_encoding *to, bool saturates, int source_bias) {
    /* By the mantissa's bits, from 1. */
    static const uint8_t factors[4][16] = {{0, 128, 64, 0, 0, 0, 0, 0, 1},
                                           {0, 0, 128, 64, 0, 0, 0, 0, 2, 1},
                                           {0, 0, 0, 128, 64, 0, 0, 0, 4, 2, 1},
                                           {0, 0, 0, 0, 128, 64, 0, 0, 8, 4, 2, 1}};
    unsigned origin = (unsigned)(source_bias - to->bias);
    /* With equal biases, the source's subnormals are already in place. */
    unsigned least = origin ? origin + 1 : 0;
    unsigned top_code = (unsigned)largest_code(to) + !(saturates || to->style == STYLE_FINITE);
    return (narrow_encoder){vec_splat_u16((origin << 8) + (top_code << (8 - to->mantissa_bits))),
                            vec_splat_u8(least), vec_splat_u16(least << 8), vec_splat_u16(origin << 8),
                            vec_load_table(factors[to->mantissa_bits - 1])};
}

/* Rounds half up, and so does *lower for a value one unit smaller. The two differ only at a tie. */
ALWAYS_INLINE vec round_magnitudes(vec magnitudes, const narrow_encoder *encoder, vec *lower) {
    static const uint8_t high_bytes[16] = {1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15, 15};
    magnitudes = vec_min_u16(magnitudes, encoder->limit);
    vec depth =
        vec_sub_saturated_u8(encoder->least_exponent, vec_lookup(magnitudes, vec_load_table(high_bytes)));
    vec factor =
        vec_lookup(encoder->factors, vec_or(vec_min_u8(depth, vec_splat_u8(7)), vec_splat_u16(0x0800)));
    /* Raising a subnormal's exponent to the least normal one makes its leading 1 explicit. */
    vec steps = vec_sub_u16(vec_max_u8(magnitudes, encoder->least_normal), encoder->origin);
    *lower = vec_multiply_rounded_i16(vec_sub_u16(steps, vec_splat_u16(1)), factor);
    return vec_multiply_rounded_i16(steps, factor);
}

ALWAYS_INLINE vec encode_narrow(const half_batch *batch, const narrow_encoder *encoder) {
    vec lower[2];
    vec upper = vec_pack_unsigned_i16(round_magnitudes(batch->magnitudes[0], encoder, &lower[0]),
                                      round_magnitudes(batch->magnitudes[1], encoder, &lower[1]));
    return vec_and_not(upper, vec_sub_u8(upper, vec_pack_unsigned_i16(lower[0], lower[1])));
}

/* The first code of each binade from 2^-24 up. */
static const uint8_t hifloat8_binades[3][16] = {
    {0x00, 0x01, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x7E, 0x7C, 0x7A, 0x78, 0x76, 0x74, 0x72},
    {0x70, 0x5C, 0x58, 0x54, 0x50, 0x38, 0x30, 0x18, 0x08, 0x10, 0x20, 0x28, 0x40, 0x44, 0x48, 0x4C},
    {0x60, 0x62, 0x64, 0x66, 0x68, 0x6A, 0x6C, 0x6E}};

/* A binade's zone is 1 plus half its exponent's magnitude. The mantissa has 3 bits up to zone 2, then 2 up to
 * zone 4, 1 up to zone 8, and then none; zone 13 is for all that becomes zero. By zone: half a step; the bits
 * to keep of the top three; and where the table of mantissas has those bits shifted down. */
static const uint8_t hifloat8_zones[3][16] = {{0, 16, 16, 32, 32, 64, 64, 64, 64, 128, 128, 128, 128, 0},
                                              {0, 7, 7, 6, 6, 4, 4, 4, 4},
                                              {0, 0, 0, 9, 9, 8, 8, 8, 8}};
static const uint8_t hifloat8_mantissas[16] = {0, 1, 2, 3, 4, 5, 6, 7, 0, 0, 0, 1, 1, 2, 0, 3};
enum { HIFLOAT8_LOWEST = -24 };

ALWAYS_INLINE vec hifloat8_magnitudes(vec binades, vec mantissas, const vec first_codes[3]) {
    vec zone =
        vec_average_u8(vec_absolute_i8(vec_sub_u8(binades, vec_splat_u8(-HIFLOAT8_LOWEST))), vec_splat_u8(1));
    /* Half the sum, so that the carry is its top bit. */
    vec rounded = vec_average_u8(mantissas, vec_lookup(vec_load_table(hifloat8_zones[0]), zone));
    vec kept = vec_and(vec_shift_right_u16(rounded, 4), vec_lookup(vec_load_table(hifloat8_zones[1]), zone));
    vec codes = vec_lookup(vec_load_table(hifloat8_mantissas),
                           vec_or(kept, vec_lookup(vec_load_table(hifloat8_zones[2]), zone)));
    binades = vec_sub_u8(binades, vec_greater_i8(vec_zero(), rounded));
    /* A negative index looks up 0. */
    UNROLLED
    for (unsigned row = 0; row < 3; row++, binades = vec_sub_u8(binades, vec_splat_u8(16)))
        codes = vec_xor(codes, vec_lookup(first_codes[row], binades));
    return codes;
}

typedef struct hifloat8_encoder {
    vec limit;
    vec first_codes[3];
} hifloat8_encoder;

ALWAYS_INLINE hifloat8_encoder make_hifloat8_encoder(bool saturates) {
    enum { BF16_32768 = 0x4700, BF16_49152 = 0x4740 };
    hifloat8_encoder encoder = {.limit = vec_splat_u16(2 * (saturates ? BF16_32768 : BF16_49152))};
    UNROLLED
    for (size_t row = 0; row < 3; row++)
        encoder.first_codes[row] = vec_xor(vec_load_table(hifloat8_binades[row]),
                                           row ? vec_load_table(hifloat8_binades[row - 1]) : vec_zero());
    return encoder;
}

/* In order. With ties away from zero, the batch need not be jammed. */
ALWAYS_INLINE vec hifloat8_codes(const half_batch *batch, const hifloat8_encoder *encoder) {
    vec mantissas;
    vec exponents;
    vec_unzip(vec_min_u16(batch->magnitudes[0], encoder->limit),
              vec_min_u16(batch->magnitudes[1], encoder->limit), 1, &mantissas, &exponents);
    vec binades = vec_sub_saturated_u8(exponents, vec_splat_u8(BF16_BIAS + HIFLOAT8_LOWEST));
    /* Zero has no sign. */
    vec signs = vec_and(vec_and(batch->signs, vec_add_u8(binades, vec_splat_u8(0x7F))), vec_splat_u8(0x80));
    return vec_order_packed(vec_or(hifloat8_magnitudes(binades, mantissas, encoder->first_codes), signs),
                            batch->packing_rounds);
}

/* In order, from magnitudes that have `fraction` bits below the exponent. Every tie of e2m1 lies on a quarter
 * of a binade, and goes up exactly if that is in the binade's upper half. So a value in a lower half is made
 * one unit smaller, and its quarter then gives the code. */
ALWAYS_INLINE vec e2m1_codes(const half_batch *batch, unsigned bias, unsigned fraction) {
    /* Quarters count from 1/8. The table starts at 1/2, since those from 1/4 up to there give its first code
     * too. */
    enum { AT_A_QUARTER = 4, AT_A_HALF = 8 };
    static const uint8_t by_quarter[16] = {1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 7};
    vec quarters[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec above = vec_sub_saturated_u16(batch->magnitudes[i], vec_splat_u16((bias - 3) << fraction));
        vec unit = vec_and_not(vec_splat_u16(1), vec_shift_right_u16(above, fraction - 1));
        quarters[i] = vec_shift_right_u16(vec_sub_saturated_u16(above, unit), fraction - 2);
    }
    vec quarter = vec_min_u8(vec_pack_unsigned_i16(quarters[0], quarters[1]), vec_splat_u8(AT_A_HALF + 15));
    vec codes = vec_and(
        vec_lookup(vec_load_table(by_quarter), vec_sub_saturated_u8(quarter, vec_splat_u8(AT_A_HALF))),
        vec_greater_i8(quarter, vec_splat_u8(AT_A_QUARTER - 1)));
    vec signs = vec_and(vec_greater_i8(vec_zero(), batch->signs), vec_splat_u8(8));
    return vec_order_packed(vec_or(codes, signs), batch->packing_rounds);
}

/* In order. */
ALWAYS_INLINE vec narrow_codes(const half_batch *batch, const narrow_encoder *encoder, vec sign_bit,
                               bool is_fnuz) {
    vec codes = encode_narrow(batch, encoder);
    vec signs = vec_and(vec_greater_i8(vec_zero(), batch->signs), sign_bit);
    if (is_fnuz)
        signs = vec_and_not(signs, vec_equal(codes, vec_zero(), 1));
    return vec_order_packed(vec_or(codes, signs), batch->packing_rounds);
}

#endif
