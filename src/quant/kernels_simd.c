/* Cast's encoders, with the scaling done on the way in. */
#include "quant/kernels.h"

#include "cast/encode_simd.h"

#include <assert.h>

#define WITH_CONSTANT_TYPE(in, function, ...)                                                                \
    ((in).type == WIDE_F32    ? function(in, __VA_ARGS__, WIDE_F32)                                          \
     : (in).type == WIDE_BF16 ? function(in, __VA_ARGS__, WIDE_BF16)                                         \
                              : function(in, __VA_ARGS__, WIDE_F16))

enum { HALF_VECTOR = VEC_BYTES / 2, SINGLES = VEC_BYTES / 4 };

static const step_mode fetching = {.fetches = true};

ALWAYS_INLINE vec magnitudes_of(vec values, size_t width) {
    return vec_and(values, width == 2 ? vec_splat_u16(INT16_MAX) : vec_splat_u32(INT32_MAX));
}

ALWAYS_INLINE vec larger(vec a, vec b, size_t width) {
    return width == 2 ? vec_max_u16(a, b) : vec_max_u32(a, b);
}

ALWAYS_INLINE vec raise_to_finite(vec most, vec values, size_t width) {
    vec magnitudes = magnitudes_of(values, width);
    vec is_finite = width == 2 ? vec_greater_i16(vec_splat_u16(BF16_INFINITY), magnitudes)
                               : vec_greater_i32(vec_splat_u32(F32_INFINITY), magnitudes);
    return larger(most, vec_and(magnitudes, is_finite), width);
}

ALWAYS_INLINE void raise_groups(wide_values in, size_t group, uint8_t *maxima, wide_float type) {
    size_t vectors = type == WIDE_BF16 ? 2 : 4;
    for (size_t i = 0; i < in.count; maxima += 4) {
        vec most = vec_zero();
        for (size_t end = min_u64(i + group, in.count); i < end; i += BATCH) {
            const uint8_t *batch = in.data + i * wide_size(type);
            fetch_for_batch(batch, wide_size(type), fetching);
            vec singles[4];
            load_singles(batch, type, singles);
            UNROLLED
            for (size_t j = 0; j < vectors; j++)
                most = type == WIDE_BF16 ? raise_to_finite(most, vec_load(batch + j * VEC_BYTES), 2)
                                         : raise_to_finite(most, singles[j], 4);
        }
        if (type == WIDE_BF16)
            most = vec_shift_left_u32(vec_max_u16(most, vec_shift_right_u32(most, 16)), 16);
        store_le(maxima, max_u64(load_le(maxima, 4), vec_largest_u32(most)), 4);
    }
}

static void raise_maxima(wide_values in, size_t group, uint8_t *maxima) {
    assert(in.count % QUANT_BATCH == 0 && group > 0 && group % QUANT_BATCH == 0);
    WITH_CONSTANT_TYPE(in, raise_groups, group, maxima);
}

ALWAYS_INLINE half_batch load_quotients(const uint8_t *values, const uint8_t *divisor, bool jams,
                                        wide_float type) {
    vec singles[4];
    load_singles(values, type, singles);
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        singles[j] = vec_divide_f32(singles[j], vec_splat_u32((uint32_t)load_le(divisor, 4)));
    return from_singles(singles, jams);
}

/* Each batch is divided while the one before it is encoded, since the two in a row outlast the CPU's window.
 */
ALWAYS_INLINE void divide_groups(wide_values in, size_t ahead, size_t group, const uint8_t *divisors,
                                 const number_encoding *to, uint8_t *out, bool is_hifloat8, wide_float type) {
    hifloat8_encoder tapered = make_hifloat8_encoder(true);
    narrow_encoder encoder = is_hifloat8 ? (narrow_encoder){0} : make_encoder(to, true, BF16_BIAS);
    vec sign_bit = vec_splat_u8(0x80);
    unsigned nan = is_hifloat8 ? HIFLOAT8_NAN : (unsigned)nan_code(to);
    if (!in.count)
        return;
    size_t step = BATCH * wide_size(type);
    size_t left_in_group = group;
    half_batch next = load_quotients(in.data, divisors, !is_hifloat8, type);
    for (const uint8_t *values = in.data, *last = values + in.count * wide_size(type) - step; values <= last;
         values += step, out += BATCH) {
        half_batch batch = next;
        fetch_for_batch(values, wide_size(type), fetching);
        __builtin_prefetch((const void *)((uintptr_t)values + ahead), 0, 1);
        if (values < last) {
            left_in_group -= BATCH;
            divisors += left_in_group ? 0 : 4;
            left_in_group = left_in_group ? left_in_group : group;
            next = load_quotients(values + step, divisors, !is_hifloat8, type);
        }
        vec codes =
            is_hifloat8 ? hifloat8_codes(&batch, &tapered) : narrow_codes(&batch, &encoder, sign_bit, false);
        if (__builtin_expect(batch.has_nan, 0))
            codes = vec_select_by_top_bit(find_nans(values, type), codes,
                                          vec_or(vec_and(codes, sign_bit), vec_splat_u8(nan)));
        vec_store(out, codes);
    }
}

static void encode_divided(wide_values in, size_t ahead, size_t group, const uint8_t *divisors,
                           const number_encoding *to, uint8_t *out) {
    assert(in.count % QUANT_BATCH == 0 && group > 0 && group % QUANT_BATCH == 0);
    if (to->style == STYLE_HIFLOAT8)
        WITH_CONSTANT_TYPE(in, divide_groups, ahead, group, divisors, to, out, true);
    else
        WITH_CONSTANT_TYPE(in, divide_groups, ahead, group, divisors, to, out, false);
}

ALWAYS_INLINE vec load_as_singles(const uint8_t *from, wide_float type) {
    return type == WIDE_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

/* Each half of a vector starts with the lanes of one block. Rounds of zips then fold as many vectors as a
 * half has lanes into one, with a lane for each block. */
ALWAYS_INLINE void fold_blocks(wide_values in, size_t block, uint32_t *maxima, wide_float type) {
    size_t width = wide_size(type);
    size_t lanes = HALF_VECTOR / width;
    for (size_t first = 0; first < in.count / block; first += 2 * lanes) {
        vec most[HALF_VECTOR / 2];
        UNROLLED
        for (size_t i = 0; i < lanes; i++) {
            const uint8_t *low = in.data + (first + i) * block * width;
            most[i] = vec_zero();
            UNROLLED
            for (size_t at = 0; at < block * width; at += HALF_VECTOR)
                most[i] = larger(
                    most[i],
                    magnitudes_of(vec_load_halves(low + at, low + lanes * block * width + at), width), width);
        }
        UNROLLED
        for (size_t round = 0; round < 4 - width / 2; round++) {
            UNROLLED
            for (size_t i = 0; i < lanes >> (round + 1); i++) {
                vec zipped[2];
                vec_zip(most[2 * i], most[2 * i + 1], width << round, &zipped[0], &zipped[1]);
                most[i] = larger(zipped[0], zipped[1], width);
            }
        }
        UNROLLED
        for (size_t i = 0; i < 4 / width; i++)
            vec_store((uint8_t *)(maxima + first + i * SINGLES),
                      width == 4 ? most[0] : load_as_singles((const uint8_t *)most + i * HALF_VECTOR, type));
    }
}

static void block_maxima(wide_values in, size_t block, uint32_t *maxima) {
    assert(in.count % BLOCKS_MULTIPLE == 0);
    assert(block == NVFP4_BLOCK || block == MX_BLOCK || block == HIFLOAT4_BLOCK);
    if (block == NVFP4_BLOCK)
        WITH_CONSTANT_TYPE(in, fold_blocks, NVFP4_BLOCK, maxima);
    else if (block == MX_BLOCK)
        WITH_CONSTANT_TYPE(in, fold_blocks, MX_BLOCK, maxima);
    else
        WITH_CONSTANT_TYPE(in, fold_blocks, HIFLOAT4_BLOCK, maxima);
}

/* Writes a few bytes past the 24. */
ALWAYS_INLINE void store_six_bit_codes(uint8_t *out, vec codes) {
    static const uint8_t triples[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
    vec pairs = vec_or(vec_and(codes, vec_splat_u16(0x3F)),
                       vec_and(vec_shift_right_u16(codes, 2), vec_splat_u16(0xFC0)));
    vec fours = vec_or(vec_and(pairs, vec_splat_u32(0xFFF)),
                       vec_and(vec_shift_right_u32(pairs, 4), vec_splat_u32(0xFFF000)));
    vec_store_halves(out, out + 12, vec_lookup(fours, vec_load_table(triples)));
}

/* With no encoder, to e2m1. */
ALWAYS_INLINE vec encode_products(const uint8_t *values, const float *factors, size_t block,
                                  const narrow_encoder *encoder, unsigned bits, wide_float type) {
    fetch_for_batch(values, wide_size(type), fetching);
    vec singles[4];
    load_singles(values, type, singles);
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        singles[j] = vec_multiply_f32(singles[j], vec_splat_u32(bits_of_float(factors[j * SINGLES / block])));
    half_batch batch = from_singles(singles, true);
    return encoder ? narrow_codes(&batch, encoder, vec_splat_u8(1U << (bits - 1)), false)
                   : e2m1_codes(&batch, BF16_BIAS, 8);
}

ALWAYS_INLINE void multiply_blocks(wide_values in, size_t block, const float *factors,
                                   const number_encoding *to, uint8_t *out, unsigned bits, bool is_e2m1,
                                   wide_float type) {
    enum { PAIR = 2 * BATCH };
    narrow_encoder encoder = make_encoder(to, true, BF16_BIAS);
    for (size_t i = 0; i < in.count; i += PAIR, out += PAIR * bits / 8) {
        vec codes[2];
        UNROLLED
        for (size_t j = 0; j < 2; j++)
            codes[j] = encode_products(in.data + (i + j * BATCH) * wide_size(type),
                                       factors + (i + j * BATCH) / block, block, is_e2m1 ? NULL : &encoder,
                                       bits, type);
        if (bits == 4) {
            vec_store(out, vec_join_nibbles(codes[0], codes[1]));
        } else if (bits == 8) {
            vec_put_all(out, codes, 2, false);
        } else {
            uint8_t last[VEC_BYTES];
            store_six_bit_codes(out, codes[0]);
            store_six_bit_codes(i + PAIR < in.count ? out + 24 : last, codes[1]);
            if (i + PAIR == in.count)
                memcpy(out + 24, last, 24);
        }
    }
}

static void encode_multiplied(wide_values in, size_t block, const float *factors, const number_encoding *to,
                              uint8_t *out) {
    assert(in.count % BLOCKS_MULTIPLE == 0);
    assert(block == MX_BLOCK || (block == NVFP4_BLOCK && to->real_type == HANSA_FLOAT4_E2M1FN));
    if (block == NVFP4_BLOCK)
        WITH_CONSTANT_TYPE(in, multiply_blocks, NVFP4_BLOCK, factors, to, out, 4, true);
    else if (to->real_type == HANSA_FLOAT4_E2M1FN)
        WITH_CONSTANT_TYPE(in, multiply_blocks, MX_BLOCK, factors, to, out, 4, true);
    else if (to->bits == 4)
        WITH_CONSTANT_TYPE(in, multiply_blocks, MX_BLOCK, factors, to, out, 4, false);
    else if (to->bits == 6)
        WITH_CONSTANT_TYPE(in, multiply_blocks, MX_BLOCK, factors, to, out, 6, false);
    else
        WITH_CONSTANT_TYPE(in, multiply_blocks, MX_BLOCK, factors, to, out, 8, false);
}

/* The larger of each two neighbours in both, in order. */
ALWAYS_INLINE vec fold_pairs(vec first, vec second) {
    return vec_narrow_signed(vec_shift_right_u32(vec_max_u16(first, vec_shift_left_u32(first, 16)), 16),
                             vec_shift_right_u32(vec_max_u16(second, vec_shift_left_u32(second, 16)), 16), 4);
}

/* From the maxima of a block's fours, gives each four's 8 r / 2^(A + B), and returns the bytes of A and B. */
ALWAYS_INLINE uint32_t choose_hifloat4_bits(const uint8_t *maxima, float reciprocal, vec factors[2],
                                            wide_float type) {
    static const uint8_t neighbours[16] = {4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11};
    static const uint8_t first_on_top[VEC_BYTES] = {128, 128, 128, 128, 128, 128, 128, 128, 14, 12, 10,
                                                    8,   6,   4,   2,   0,   7,   6,   5,   4,  3,  2,
                                                    1,   0,   15,  14,  13,  12,  11,  10,  9,  8};
    vec a[2];
    vec b[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec fours = vec_multiply_f32(load_as_singles(maxima + i * HALF_VECTOR, type),
                                     vec_splat_u32(bits_of_float(reciprocal)));
        vec eights = vec_max_u32(fours, vec_lookup(fours, vec_load_table(neighbours)));
        /* All ones, shifted to the exponent, halve what they are added to. */
        a[i] = vec_greater_i32(eights, vec_splat_u32(bits_of_float(4) - 1));
        b[i] = vec_greater_i32(vec_add_u32(fours, vec_shift_left_u32(a[i], 23)),
                               vec_splat_u32(bits_of_float(2) - 1));
        factors[i] = vec_add_u32(vec_splat_u32(bits_of_float(8 * reciprocal)),
                                 vec_shift_left_u32(vec_add_u32(a[i], b[i]), 23));
    }
    vec bytes = vec_narrow_signed(vec_narrow_signed(a[0], a[1], 4), vec_narrow_signed(b[0], b[1], 4), 2);
    return vec_top_bits(vec_lookup(bytes, vec_load(first_on_top)));
}

ALWAYS_INLINE vec hifloat4_codes(const uint8_t *values, const vec *factors, wide_float type) {
    static const uint8_t spread[2][VEC_BYTES] = {
        {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7, 4, 5, 6, 7, 4, 5, 6, 7},
        {8,  9,  10, 11, 8,  9,  10, 11, 8,  9,  10, 11, 8,  9,  10, 11,
         12, 13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15, 12, 13, 14, 15}};
    vec v[4];
    load_singles(values, type, v);
    UNROLLED
    for (size_t j = 0; j < 4; j++) {
        vec factor = vec_lookup(vec_load_table((const uint8_t *)factors + j / 2 * HALF_VECTOR),
                                vec_load(spread[j % 2]));
        /* Values so large that the scale was clamped would not fit. */
        v[j] = vec_truncate_small_f32(vec_min_u16(vec_multiply_f32(magnitudes_of(v[j], 4), factor),
                                                  vec_splat_u32(bits_of_float(14) | 0xFFFF)));
    }
    vec half_steps = vec_order_packed(
        vec_pack_unsigned_i16(vec_pack_signed(v[0], v[1], 4), vec_pack_signed(v[2], v[3], 4)), 2);
    /* -0 counts as positive. Of the values with a sign, it alone loses that when its bits are lowered by one.
     */
    vec signs[2];
    UNROLLED
    for (size_t j = 0; j < 2; j++)
        signs[j] = vec_and(vec_load(values + j * VEC_BYTES),
                           vec_sub_u16(vec_load(values + j * VEC_BYTES), vec_splat_u16(1)));
    vec is_negative = vec_greater_i8(vec_zero(), vec_narrow_signed(signs[0], signs[1], 2));
    return vec_or(vec_average_u8(half_steps, vec_zero()), vec_and(is_negative, vec_splat_u8(8)));
}

ALWAYS_INLINE void hifloat4_blocks(wide_values in, const float *reciprocals, uint8_t *scales, uint8_t *out,
                                   wide_float type) {
    for (size_t block = 0; block < in.count / HIFLOAT4_BLOCK; block++, scales += HIFLOAT4_SCALE_BYTES) {
        const uint8_t *values = in.data + block * HIFLOAT4_BLOCK * 2;
        fetch_for_batch(values, 4, fetching);
        vec v[4];
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            v[j] = magnitudes_of(vec_load(values + j * VEC_BYTES), 2);
        vec maxima = fold_pairs(fold_pairs(v[0], v[1]), fold_pairs(v[2], v[3]));
        vec factors[2];
        store_le(scales,
                 *scales | choose_hifloat4_bits((const uint8_t *)&maxima, reciprocals[block], factors, type),
                 HIFLOAT4_SCALE_BYTES);
        vec_store(out + block * VEC_BYTES,
                  vec_join_nibbles(hifloat4_codes(values, &factors[0], type),
                                   hifloat4_codes(values + (size_t)2 * BATCH, &factors[1], type)));
    }
}

/* Only the products of 16-bit values are exact in float32. */
static void encode_hifloat4(wide_values in, const float *reciprocals, uint8_t *scales, uint8_t *out) {
    assert(in.count % BLOCKS_MULTIPLE == 0);
    if (in.type == WIDE_F32)
        hansa_quant_kernels_scalar.encode_hifloat4(in, reciprocals, scales, out);
    else if (in.type == WIDE_BF16)
        hifloat4_blocks(in, reciprocals, scales, out, WIDE_BF16);
    else
        hifloat4_blocks(in, reciprocals, scales, out, WIDE_F16);
}

const quant_kernels ISA_NAME(hansa_quant_kernels) = {raise_maxima, encode_divided, block_maxima,
                                                     encode_multiplied, encode_hifloat4};
