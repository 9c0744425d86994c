/* Encoders for floats of 8 bits or fewer.
 *
 * They work in 16-bit lanes that hold a magnitude's exponent in the high byte and its leading mantissa bits
 * in the low one. The lowest of those is jammed: set if any bit was lost. Three bits more than the finest of
 * these types remain, so rounding is as from the true value. */
#ifndef HANSA_CAST_ENCODE_SIMD_H
#define HANSA_CAST_ENCODE_SIMD_H

#include "cast/wide_simd.h"
#include "simd/constants.h"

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
    bool is_from_f16; /* then the magnitudes have 11 bits below the exponent, and need no jamming */
    vec floor;        /* binades count from here, so that a look-up reaches them */
    vec least_normal;
    vec factors;  /* by binade, up to the least normal one: the half steps that it holds */
    vec top_code; /* the highest that a number may get */
} narrow_encoder;

/* The source's subnormals must round to zero, which rules out float16 to e5m2. */
ALWAYS_INLINE narrow_encoder make_encoder(const number_encoding *to, bool saturates, int source_bias) {
    static const uint8_t factors[32] = {[17] = 1, 2, 4, 8, 16, 32};
    unsigned least_normal = (unsigned)(source_bias - to->bias + 1);
    assert(least_normal >= to->mantissa_bits + 2U);
    unsigned last_of_zeros = least_normal - to->mantissa_bits - 2;
    unsigned floor = source_bias == F16_BIAS ? 0 : last_of_zeros;
    return (narrow_encoder){
        source_bias == F16_BIAS, vec_splat_u16(floor << 8), vec_splat_u16((least_normal - floor) << 8),
        vec_load_table(factors + 16 - (last_of_zeros - floor)),
        vec_splat_u8((unsigned)largest_code(to) + !(saturates || to->style == STYLE_FINITE))};
}

/* Returns the whole half steps, of which a code has two. *rest is 0 if that was exact. */
ALWAYS_INLINE vec count_half_steps(vec magnitudes, const narrow_encoder *encoder, vec *rest) {
    vec above = encoder->is_from_f16 ? vec_shift_right_u16(magnitudes, 3)
                                     : vec_sub_saturated_u16(magnitudes, encoder->floor);
    /* The low bytes become 0, which looks up 0. */
    vec binade = vec_min_u8(above, encoder->least_normal);
    vec factor = vec_lookup(encoder->factors, binade);
    *rest = vec_multiply_low_u16(magnitudes, encoder->is_from_f16 ? vec_shift_right_u16(factor, 3) : factor);
    /* Taking the exponent down to 1 makes a subnormal's leading 1 explicit. */
    return vec_multiply_high_u16(vec_add_u16(vec_sub_u16(above, binade), vec_splat_u16(1 << 8)), factor);
}

ALWAYS_INLINE vec encode_narrow(const half_batch *batch, const narrow_encoder *encoder) {
    vec rests[2];
    vec half_steps = vec_pack_unsigned_i16(count_half_steps(batch->magnitudes[0], encoder, &rests[0]),
                                           count_half_steps(batch->magnitudes[1], encoder, &rests[1]));
    vec is_exact = vec_sub_saturated_u8(vec_splat_u8(1), vec_pack_signed(rests[0], rests[1], 2));
    /* A tie goes up, and then loses its lowest bit. */
    vec codes = vec_and_not(vec_average_u8(half_steps, vec_zero()), vec_and(half_steps, is_exact));
    return vec_min_u8(codes, encoder->top_code);
}

/* The first code of each binade from 2^-24 up. */
static const uint8_t hifloat8_binades[4][16] = {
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
        vec_average_u8(vec_absolute_i8(vec_sub_u8(binades, CONSTANT_U8(-HIFLOAT8_LOWEST))), CONSTANT_U8(1));
    /* Half the sum, so that the carry is its top bit. */
    vec rounded = vec_average_u8(mantissas, vec_lookup(vec_load_table(hifloat8_zones[0]), zone));
    vec kept = vec_and(vec_shift_right_u16(rounded, 4), vec_lookup(vec_load_table(hifloat8_zones[1]), zone));
    vec codes = vec_lookup(vec_load_table(hifloat8_mantissas),
                           vec_or(kept, vec_lookup(vec_load_table(hifloat8_zones[2]), zone)));
    binades = vec_sub_u8(binades, vec_greater_i8(vec_zero(), rounded));
#ifdef VEC_HAS_LOOKUP_64
    (void)first_codes;
    return vec_xor(codes, vec_lookup_64((const uint8_t *)hifloat8_binades, binades));
#else
    /* A negative index looks up 0. */
    UNROLLED
    for (unsigned row = 0; row < 3; row++, binades = vec_sub_u8(binades, CONSTANT_U8(16)))
        codes = vec_xor(codes, vec_lookup(first_codes[row], binades));
    return codes;
#endif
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

/* Puts the codes in order. Zero has no sign. */
ALWAYS_INLINE vec add_hifloat8_signs(vec codes, vec signs, unsigned packing_rounds) {
    return vec_order_packed(vec_or(codes, vec_where_positive_i8(vec_and(signs, vec_splat_u8(0x80)), codes)),
                            packing_rounds);
}

ALWAYS_INLINE vec hifloat8_of_bytes(vec exponents, vec mantissas, const half_batch *batch,
                                    const hifloat8_encoder *encoder) {
    vec binades = vec_sub_saturated_u8(exponents, CONSTANT_U8(BF16_BIAS + HIFLOAT8_LOWEST));
    return add_hifloat8_signs(hifloat8_magnitudes(binades, mantissas, encoder->first_codes), batch->signs,
                              batch->packing_rounds);
}

/* In order. With ties away from zero, the batch need not be jammed. */
ALWAYS_INLINE vec hifloat8_codes(const half_batch *batch, const hifloat8_encoder *encoder) {
    vec mantissas;
    vec exponents;
    vec_unzip(vec_min_u16(batch->magnitudes[0], encoder->limit),
              vec_min_u16(batch->magnitudes[1], encoder->limit), 1, &mantissas, &exponents);
    return hifloat8_of_bytes(exponents, mantissas, batch, encoder);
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
