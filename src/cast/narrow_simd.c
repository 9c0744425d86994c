/* Steps to and from floats of 8 bits or fewer.
 *
 * The encoders start from bfloat16 that was cut short with its lowest bit jammed. It has three more bits than
 * the finest of these types, so they round as from the true value, in 16-bit lanes. Doubling a lane drops its
 * sign, and leaves the exponent in the high byte and the mantissa in the low one. */
#include "cast/wide_simd.h"

enum { BF16_BIAS = 127 };

typedef struct half_batch {
    vec doubled[2];
    vec signs; /* this and the next are bytes, in the order that packing the lanes gives */
    vec is_nan;
} half_batch;

ALWAYS_INLINE half_batch load_halves(const uint8_t *in, wide_float from, bool needs_jam) {
    vec halves[2];
    if (from == WIDE_BF16) {
        fetch_for_batch(in, 2);
        halves[0] = vec_load(in);
        halves[1] = vec_load(in + VEC_BYTES);
    } else {
        vec singles[4];
        load_singles(in, from, singles);
        UNROLLED
        for (size_t i = 0; i < 2; i++) {
            vec bottoms;
            halves[i] = split_singles(singles[2 * i], singles[2 * i + 1], &bottoms);
            if (needs_jam)
                halves[i] = jam_halves(halves[i], bottoms);
        }
    }
    half_batch batch = {{vec_add_u16(halves[0], halves[0]), vec_add_u16(halves[1], halves[1])},
                        vec_pack_signed(halves[0], halves[1], 2),
                        vec_zero()};
    vec infinity = vec_splat_u16(2 * BF16_INFINITY);
    vec beyond = vec_pack_unsigned_i16(vec_sub_saturated_u16(batch.doubled[0], infinity),
                                       vec_sub_saturated_u16(batch.doubled[1], infinity));
    batch.is_nan = vec_add_saturated_u8(beyond, vec_splat_u8(0x7F));
    return batch;
}

ALWAYS_INLINE void put_codes(uint8_t *out, vec codes, wide_float from, bool streams) {
    vec_put(out, vec_order_packed(codes, from == WIDE_BF16 ? 1 : 2), streams);
}

typedef struct narrow_encoder {
    vec limit;          /* the doubled value of the highest code that a number may get */
    vec least_exponent; /* of a normal number, in both bytes */
    vec least_normal;
    vec origin;  /* where code 0 would lie if all binades were normal */
    vec factors; /* 2^15 over the step, by how many binades a value lies under the normal ones: low bytes,
                    high bytes */
} narrow_encoder;

ALWAYS_INLINE narrow_encoder make_encoder(const number_format *to, bool saturates) {
    /* A window of eight on each row gives the factors. */
    static const uint8_t powers[2][24] = {{0, 0, 0, 0, 128, 64}, {8, 4, 2, 1}};
    unsigned mantissa_bits = to->mantissa_bits;
    unsigned least = (unsigned)(BF16_BIAS + 1 - to->bias);
    unsigned top_code = (unsigned)largest_code(to) + !(saturates || to->style == STYLE_FINITE);
    uint8_t factors[16];
    memcpy(factors, powers[0] + 4 - mantissa_bits, 8);
    memcpy(factors + 8, powers[1] + 4 - mantissa_bits, 8);
    return (narrow_encoder){vec_splat_u16(((least - 1) << 8) + (top_code << (8 - mantissa_bits))),
                            vec_splat_u8(least), vec_splat_u16(least << 8), vec_splat_u16((least - 1) << 8),
                            vec_load_table(factors)};
}

/* Rounds half up, and so does *lower for a value one unit smaller. The two differ only at a tie. */
ALWAYS_INLINE vec round_magnitudes(vec doubled, const narrow_encoder *encoder, vec *lower) {
    static const uint8_t high_bytes[16] = {1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15, 15};
    doubled = vec_min_u16(doubled, encoder->limit);
    vec depth =
        vec_sub_saturated_u8(encoder->least_exponent, vec_lookup(doubled, vec_load_table(high_bytes)));
    vec factor =
        vec_lookup(encoder->factors, vec_or(vec_min_u8(depth, vec_splat_u8(7)), vec_splat_u16(0x0800)));
    /* Raising a subnormal's exponent to the least normal one makes its leading 1 explicit. */
    vec steps = vec_sub_u16(vec_max_u8(doubled, encoder->least_normal), encoder->origin);
    *lower = vec_multiply_rounded_i16(vec_sub_u16(steps, vec_splat_u16(1)), factor);
    return vec_multiply_rounded_i16(steps, factor);
}

ALWAYS_INLINE void to_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                             wide_float from) {
    const number_format *to = &settings->pair.to;
    narrow_encoder encoder = make_encoder(to, settings->saturates);
    vec sign_bit = vec_splat_u8(1U << (to->bits - 1));
    vec nan = vec_splat_u8((unsigned)nan_code(to));
    bool lacks_negative_zero = to->style == STYLE_FNUZ;
    bool streams = settings->streams;
    for (size_t i = 0; i < count; i += BATCH) {
        half_batch batch = load_halves(in + i * wide_size(from), from, true);
        vec lower[2];
        vec upper = vec_pack_unsigned_i16(round_magnitudes(batch.doubled[0], &encoder, &lower[0]),
                                          round_magnitudes(batch.doubled[1], &encoder, &lower[1]));
        vec codes = vec_and_not(upper, vec_sub_u8(upper, vec_pack_unsigned_i16(lower[0], lower[1])));
        vec signs = vec_and(vec_greater_i8(vec_zero(), batch.signs), sign_bit);
        if (lacks_negative_zero)
            signs = vec_and_not(signs, vec_equal(codes, vec_zero(), 1));
        vec nans = vec_or(nan, vec_and(signs, vec_splat_u8(0x80)));
        put_codes(out + i, vec_select_by_top_bit(batch.is_nan, vec_or(codes, signs), nans), from, streams);
    }
}

/* The first code of each binade from 2^-23 up. */
static const uint8_t hifloat8_binades[3][16] = {
    {0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x7E, 0x7C, 0x7A, 0x78, 0x76, 0x74, 0x72, 0x70},
    {0x5C, 0x58, 0x54, 0x50, 0x38, 0x30, 0x18, 0x08, 0x10, 0x20, 0x28, 0x40, 0x44, 0x48, 0x4C, 0x60},
    {0x62, 0x64, 0x66, 0x68, 0x6A, 0x6C, 0x6E}};

/* A binade's zone is its exponent's magnitude less 3, kept within 0 to 13. The mantissa has 3 bits in zone 0,
 * 2 up to zone 4, 1 up to zone 12, and then none. By zone: half a step; the bits to keep of the top three;
 * and where the table of mantissas has those bits shifted down. */
static const uint8_t hifloat8_zones[3][16] = {{16, 32, 32, 32, 32, 64, 64, 64, 64, 64, 64, 64, 64, 128},
                                              {7, 6, 6, 6, 6, 4, 4, 4, 4, 4, 4, 4, 4, 0},
                                              {0, 9, 9, 9, 9, 8, 8, 8, 8, 8, 8, 8, 8, 0}};
static const uint8_t hifloat8_mantissas[16] = {0, 1, 2, 3, 4, 5, 6, 7, 0, 0, 0, 1, 1, 2, 0, 3};

ALWAYS_INLINE vec hifloat8_magnitudes(vec exponents, vec mantissas, const vec binades[3]) {
    enum { LOWEST = BF16_BIAS - 23 };
    vec distance = vec_absolute_i8(vec_sub_u8(exponents, vec_splat_u8(BF16_BIAS)));
    vec zone = vec_min_u8(vec_sub_saturated_u8(distance, vec_splat_u8(3)), vec_splat_u8(13));
    vec half = vec_lookup(vec_load_table(hifloat8_zones[0]), zone);
    vec rounded = vec_add_u8(mantissas, half);
    vec stays = vec_equal(rounded, vec_add_saturated_u8(mantissas, half), 1);
    vec kept = vec_and(vec_shift_right_u16(rounded, 5), vec_lookup(vec_load_table(hifloat8_zones[1]), zone));
    vec codes = vec_lookup(vec_load_table(hifloat8_mantissas),
                           vec_or(kept, vec_lookup(vec_load_table(hifloat8_zones[2]), zone)));
    /* A negative index looks up 0. */
    vec binade = vec_add_u8(exponents, stays);
    UNROLLED
    for (unsigned section = 0; section < 3; section++)
        codes = vec_xor(
            codes, vec_lookup(binades[section], vec_sub_u8(binade, vec_splat_u8(LOWEST - 1 + 16 * section))));
    return codes;
}

ALWAYS_INLINE void to_hifloat8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               wide_float from) {
    enum { BF16_32768 = 0x4700, BF16_49152 = 0x4740, HIGHEST_ZERO = BF16_BIAS - 24 };
    vec limit = vec_splat_u16(2 * (settings->saturates ? BF16_32768 : BF16_49152));
    vec binades[3];
    UNROLLED
    for (size_t section = 0; section < 3; section++)
        binades[section] = vec_xor(vec_load_table(hifloat8_binades[section]),
                                   section ? vec_load_table(hifloat8_binades[section - 1]) : vec_zero());
    bool streams = settings->streams;
    for (size_t i = 0; i < count; i += BATCH) {
        /* With ties away from zero, the lost bits matter only to tell NaN from infinity. */
        half_batch batch = load_halves(in + i * wide_size(from), from, from == WIDE_F32);
        vec mantissas;
        vec exponents;
        vec_unzip(vec_min_u16(batch.doubled[0], limit), vec_min_u16(batch.doubled[1], limit), 1, &mantissas,
                  &exponents);
        /* Everything under 2^-23 moves to one binade, whose code is 0 even if it rounds up. */
        exponents = vec_max_u8(exponents, vec_splat_u8(HIGHEST_ZERO));
        vec above = vec_sub_u8(exponents, vec_splat_u8(HIGHEST_ZERO));
        vec codes = vec_max_u8(hifloat8_magnitudes(exponents, mantissas, binades),
                               vec_min_u8(above, vec_splat_u8(1)));
        vec signs = vec_and(vec_and(batch.signs, vec_add_u8(above, vec_splat_u8(0x7F))), vec_splat_u8(0x80));
        put_codes(out + i,
                  vec_select_by_top_bit(batch.is_nan, vec_or(codes, signs), vec_splat_u8(HIFLOAT8_NAN)), from,
                  streams);
    }
}

ALWAYS_INLINE void decode_batches(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, wide_float to, unsigned bits) {
    const code_table *table = settings->table;
    store_mode mode = {settings->saturates && bits == 8, settings->streams};
    unsigned sign_alone = table->sign_alone;
    for (size_t i = 0; i < count; i += BATCH) {
        fetch_for_batch(in + i, 1);
        vec codes = vec_order_for_zips(vec_load(in + i), to == WIDE_F32 ? 2 : 1);
        vec index = vec_and(codes, vec_splat_u8((1U << (bits - 1)) - 1));
        vec low = vec_zero();
        vec high = vec_and(vec_shift_left_u16(codes, 8 - bits), vec_splat_u8(0x80));
        if (bits == 8 && sign_alone) {
            vec is_nan = vec_equal(codes, vec_splat_u8(0x80), 1);
            low = vec_and(is_nan, vec_splat_u8(sign_alone & 0xFF));
            high = vec_xor(high, vec_and(is_nan, vec_splat_u8(sign_alone >> 8)));
        }
        UNROLLED
        for (unsigned section = 0; section * CODE_SECTION < 1U << (bits - 1); section++) {
            low = vec_xor(low, vec_lookup(vec_load_table(table->planes[0][section]), index));
            high = vec_xor(high, vec_lookup(vec_load_table(table->planes[1][section]), index));
            index = vec_sub_u8(index, vec_splat_u8(CODE_SECTION));
        }
        vec values[4];
        vec_zip(low, high, 1, &values[0], &values[1]);
        if (to == WIDE_F32) {
            vec_zip(vec_zero(), values[1], 2, &values[2], &values[3]);
            vec_zip(vec_zero(), values[0], 2, &values[0], &values[1]);
        }
        UNROLLED
        for (size_t j = 0; j < wide_size(to); j++)
            put_wide(out + i * wide_size(to) + j * VEC_BYTES, values[j], to, mode);
    }
}

ALWAYS_INLINE void from_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               wide_float to) {
    if (settings->pair.from.bits == 8)
        decode_batches(out, in, count, settings, to, 8);
    else if (settings->pair.from.bits == 6)
        decode_batches(out, in, count, settings, to, 6);
    else
        decode_batches(out, in, count, settings, to, 4);
}

static void pack_nibbles(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    bool streams = settings->streams;
    for (size_t i = 0; i < count; i += 2 * (size_t)VEC_BYTES) {
        vec pairs[2];
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            vec nibbles = vec_and(vec_load(in + i + j * VEC_BYTES), vec_splat_u8(15));
            pairs[j] = vec_shift_right_u16(vec_multiply_low_u16(nibbles, vec_splat_u16(0x0110)), 8);
        }
        vec_put(out + i / 2, vec_narrow_u16(pairs[0], pairs[1]), streams);
    }
}

static void unpack_nibbles(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    bool streams = settings->streams;
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        vec pairs = vec_load_widened(in + i / 2, 1, 2, false);
        vec_put(out + i, vec_and(vec_or(pairs, vec_shift_left_u16(pairs, 4)), vec_splat_u8(15)), streams);
    }
}

WIDE_STEPS(to_narrow)
WIDE_STEPS(to_hifloat8)
WIDE_STEPS(from_narrow)

const narrow_steps ISA_NAME(hansa_cast_narrow_steps) = {BY_WIDE(to_narrow), BY_WIDE(to_hifloat8),
                                                        BY_WIDE(from_narrow), pack_nibbles, unpack_nibbles};
