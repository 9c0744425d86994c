/* From a wide float to codes, with the scaling done on the way. */
#include "quant/encoders_simd.h"

#include <assert.h>

/* VEC_BYTES values as float32, in such an order that packing them to bytes takes packing_rounds() to mend. */
typedef struct batch {
    vec magnitudes[4];
    vec signs; /* the top bits of bytes, in that order too */
} batch;

/* Zipping bfloat16 with zeros undoes a round. */
ALWAYS_INLINE unsigned packing_rounds(wide_float type) {
    return type == WIDE_BF16 ? 1 : 2;
}

ALWAYS_INLINE void fetch_batch(const uint8_t *values, int64_t ahead, wide_float type) {
    UNROLLED
    for (size_t at = 0; at < VEC_BYTES * wide_size(type); at += CACHE_LINE)
        fetch_ahead(values + at, ahead);
}

ALWAYS_INLINE void load_as_singles(const uint8_t *values, wide_float type, bool keeps_signs, vec singles[4]) {
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        if (type != WIDE_BF16) {
            singles[i] = type == WIDE_F32 ? vec_load(values + i * VEC_BYTES)
                                          : vec_load_f16(values + i * VEC_BYTES / 2);
            singles[i] = keeps_signs ? singles[i] : vec_and(singles[i], vec_splat_u32(INT32_MAX));
        } else if (i % 2 == 0) {
            vec halves = vec_load(values + i / 2 * VEC_BYTES);
            vec_zip(vec_zero(), keeps_signs ? halves : vec_and(halves, vec_splat_u16(INT16_MAX)), 2,
                    &singles[i], &singles[i + 1]);
        }
    }
}

ALWAYS_INLINE vec pack_words(const vec words[4]) {
    return vec_pack_signed(vec_pack_signed(words[0], words[1], 4), vec_pack_signed(words[2], words[3], 4), 2);
}

ALWAYS_INLINE batch load_batch(const uint8_t *values, wide_float type) {
    batch loaded;
    load_as_singles(values, type, true, loaded.magnitudes);
    loaded.signs = type == WIDE_BF16 ? vec_pack_signed(vec_load(values), vec_load(values + VEC_BYTES), 2)
                                     : pack_words(loaded.magnitudes);
    load_as_singles(values, type, false, loaded.magnitudes);
    return loaded;
}

ALWAYS_INLINE vec with_signs(vec codes, vec signs, unsigned bits) {
    return vec_or(codes, vec_and(vec_shift_right_u16(signs, 8 - bits), vec_splat_u8(1U << (bits - 1))));
}

/* A quick pass raises `highest` to what shows whether it was right. A careful one always is. */
ALWAYS_INLINE vec encode_quotients(const uint8_t *values, vec divisor, const regular_encoder *encoder,
                                   vec nan, bool is_careful, vec *highest, wide_float type) {
    batch in = load_batch(values, type);
    vec quotients[4];
    vec are_nan[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        quotients[i] = vec_divide_f32(in.magnitudes[i], divisor);
        are_nan[i] = vec_greater_i32(in.magnitudes[i], vec_splat_u32(F32_INFINITY));
        if (is_careful && encoder)
            quotients[i] = vec_min_u16(quotients[i], vec_splat_u32(bits_of_float(0x1p64F) | 0xFFFF));
    }
    vec codes;
    if (encoder) {
        size_t vectors = type == WIDE_BF16 ? 2 : 4;
        UNROLLED
        for (size_t i = 0; i < vectors; i++)
            *highest = type == WIDE_BF16 ? vec_max_u16(*highest, vec_and(vec_load(values + i * VEC_BYTES),
                                                                         vec_splat_u16(INT16_MAX)))
                                         : vec_max_u32(*highest, in.magnitudes[i]);
        codes = encode_regular(quotients, encoder);
    } else {
        vec half_steps = hifloat8_half_steps(quotients, is_careful);
        *highest = vec_max_u8(*highest, half_steps);
        codes = hifloat8_of_half_steps(half_steps);
        /* Zero has no sign. */
        in.signs = vec_and(in.signs, vec_add_saturated_u8(half_steps, vec_splat_u8(0x7F)));
    }
    if (is_careful)
        codes = vec_select_by_top_bit(pack_words(are_nan), codes, nan);
    return vec_order_packed(with_signs(codes, in.signs, 8), packing_rounds(type));
}

/* Returns whether the codes are right. */
ALWAYS_INLINE bool divide_groups(wide_values in, size_t group, const uint8_t *divisors, code_results out,
                                 bool is_hifloat8, bool is_careful, wide_float type) {
    regular_encoder encoder =
        is_hifloat8 ? (regular_encoder){0} : make_regular_encoder(out.codes, out.codes->mantissa_bits);
    vec nan = vec_splat_u8(is_hifloat8 ? HIFLOAT8_NAN : (unsigned)nan_code(out.codes));
    vec highest = vec_zero();
    for (size_t i = 0; i < in.count; divisors += 4) {
        vec divisor = vec_load_repeated_u32(divisors, VEC_BYTES);
        for (size_t end = i + min_u64(group, in.count - i); i < end; i += VEC_BYTES) {
            const uint8_t *values = in.data + i * wide_size(type);
            fetch_batch(values, out.ahead, type);
            vec codes = encode_quotients(values, divisor, is_hifloat8 ? NULL : &encoder, nan, is_careful,
                                         &highest, type);
            vec_store_or_stream(out.data + i, &codes, 1, out.streams);
        }
    }
    uint32_t finite = F32_INFINITY - 1;
    return is_careful ||
           vec_is_zero(is_hifloat8
                           ? vec_sub_saturated_u8(highest, vec_splat_u8(HALF_STEPS_AT_16))
                           : vec_sub_saturated_u16(highest, type == WIDE_BF16 ? vec_splat_u16(finite >> 16)
                                                                              : vec_splat_u32(finite)));
}

static void encode_divided(wide_values in, size_t group, const uint8_t *divisors, float largest,
                           code_results out) {
    assert(in.count % VEC_BYTES == 0 && group > 0 && group % VEC_BYTES == 0);
    if (out.codes->style != STYLE_HIFLOAT8) {
        if (!WITH_CONSTANT_TYPE(in, divide_groups, group, divisors, out, false, false))
            WITH_CONSTANT_TYPE(in, divide_groups, group, divisors, out, false, true);
    } else if (largest > 16 || !WITH_CONSTANT_TYPE(in, divide_groups, group, divisors, out, true, false)) {
        WITH_CONSTANT_TYPE(in, divide_groups, group, divisors, out, true, true);
    }
}

/* Two batches of codes that so many rounds of packing have left out of order. */
ALWAYS_INLINE void store_codes(uint8_t *out, vec codes[2], unsigned rounds, unsigned bits, bool streams) {
    bool orders_once = bits == 4 && rounds == 1;
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        codes[i] = orders_once || !rounds ? codes[i] : vec_order_packed(codes[i], rounds);
        codes[i] = bits == 8 ? codes[i] : vec_weigh_halves(codes[i], vec_splat_u16(1U << (8 + bits) | 1), 2);
        codes[i] = bits == 6 ? vec_weigh_halves(codes[i], vec_splat_u32(1U << (16 + 12) | 1), 4) : codes[i];
    }
    if (bits == 4)
        codes[0] = vec_order_packed(vec_pack_unsigned_i16(codes[0], codes[1]), orders_once ? 2 : 1);
    if (bits == 6)
        vec_store_triples(out, codes[0], codes[1], streams);
    else
        vec_store_or_stream(out, codes, bits / 4, streams);
}

/* Takes a word for each block. If it `shifts`, that is what to take from bfloat16's doubled bits, and
 * otherwise the factor. */
ALWAYS_INLINE vec encode_products(const uint8_t *values, const uint8_t *words, size_t block,
                                  const regular_encoder *encoder, unsigned bits, bool shifts,
                                  wide_float type) {
    batch in = load_batch(values, type);
    vec v[4];
    if (shifts) {
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            v[i] = vec_sub_saturated_u16(
                vec_add_u16(vec_load(values + i * VEC_BYTES), vec_load(values + i * VEC_BYTES)),
                vec_load_repeated_u32(words + i * VEC_BYTES / 2 / block * 4, block / 2));
        return with_signs(encode_regular_halves(v, encoder), in.signs, bits);
    }
    /* Each two vectors that were zipped from one have their lanes in the same blocks. */
    size_t sharing = type == WIDE_BF16 ? 2 : 1;
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_multiply_f32(
            in.magnitudes[i],
            vec_load_repeated_u32(words + (i - i % sharing) * VEC_BYTES / 4 / block * 4, block / sharing));
    return with_signs(encode_regular(v, encoder), in.signs, bits);
}

ALWAYS_INLINE void multiply_blocks(wide_values in, size_t block, const void *words, code_results out,
                                   unsigned bits, bool shifts, wide_float type) {
    regular_encoder encoder =
        make_regular_encoder(out.codes, block == NVFP4_BLOCK ? 1 : out.codes->mantissa_bits);
    const uint8_t *word = words;
    for (const uint8_t *values = in.data, *end = values + in.count * wide_size(type); values < end;) {
        vec codes[2];
        UNROLLED
        for (size_t i = 0; i < 2; i++, values += VEC_BYTES * wide_size(type), word += VEC_BYTES / block * 4) {
            fetch_batch(values, out.ahead, type);
            codes[i] = encode_products(values, word, block, &encoder, bits, shifts, type);
        }
        store_codes(out.data, codes, packing_rounds(type), bits, out.streams);
        out.data += 2 * VEC_BYTES * bits / 8;
    }
}

/* Turns MX's factors into what encode_products() takes from bfloat16. False if one is so large that
 * bfloat16's subnormals might count. */
ALWAYS_INLINE bool find_shifts(const float *factors, size_t count, const number_encoding *to,
                               uint32_t *shifts) {
    uint32_t top = (uint32_t)(2 * F32_BIAS + 1 - to->bias) - subnormal_binades(to->mantissa_bits);
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t exponent = bits_of_float(factors[i]) >> F32_MANTISSA_BITS;
        highest = exponent > highest ? exponent : highest;
        shifts[i] = (top - exponent) << 8 | (top - exponent) << 24;
    }
    return highest <= top;
}

ALWAYS_INLINE void encode_mx(wide_values in, const float *factors, code_results out, unsigned bits) {
    uint32_t shifts[LONGEST_BLOCKS / MX_BLOCK];
    if (in.type == WIDE_BF16 && find_shifts(factors, in.count / MX_BLOCK, out.codes, shifts))
        multiply_blocks(in, MX_BLOCK, shifts, out, bits, true, WIDE_BF16);
    else
        WITH_CONSTANT_TYPE(in, multiply_blocks, MX_BLOCK, factors, out, bits, false);
}

static void encode_multiplied(wide_values in, size_t block, const float *factors, code_results out) {
    assert(in.count % BLOCKS_MULTIPLE == 0 && in.count <= LONGEST_BLOCKS);
    assert(block == MX_BLOCK || (block == NVFP4_BLOCK && out.codes->real_type == HANSA_FLOAT4_E2M1FN));
    if (block == NVFP4_BLOCK)
        WITH_CONSTANT_TYPE(in, multiply_blocks, NVFP4_BLOCK, factors, out, 4, false);
    else if (out.codes->bits == 4)
        encode_mx(in, factors, out, 4);
    else if (out.codes->bits == 6)
        encode_mx(in, factors, out, 6);
    else
        encode_mx(in, factors, out, 8);
}

/* The top bits of bytes, in the order of a batch. -0 counts as positive: of the values with a sign, it alone
 * loses that when its bits are lowered by one. */
ALWAYS_INLINE vec are_negative(const uint8_t *values, wide_float type) {
    if (type == WIDE_BF16)
        return vec_pack_signed(vec_sub_saturated_u16(vec_load(values), vec_splat_u16(1)),
                               vec_sub_saturated_u16(vec_load(values + VEC_BYTES), vec_splat_u16(1)), 2);
    vec v[4];
    load_as_singles(values, type, true, v);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_and(v[i], vec_sub_u32(v[i], vec_splat_u32(1)));
    return pack_words(v);
}

/* Halves, in each lane of `width` bytes where one reaches `limit`, numbers that are held as one more than
 * they are. Gives a bit for each lane that it leaves. */
ALWAYS_INLINE uint32_t halve_lanes(vec *numbers, unsigned limit, size_t width) {
    vec stays = vec_equal(vec_sub_saturated_u8(*numbers, vec_splat_u8(limit)), vec_zero(), width);
    *numbers = vec_average_u8(*numbers, vec_and(*numbers, stays));
    return vec_bit_of_each_lane(stays, width);
}

/* All follows from the whole part of 8 |x| r. Adds the opposites of A and B to `bits`, for the batch that
 * starts at this value of its block. */
ALWAYS_INLINE vec hifloat4_codes(const uint8_t *values, const float *factor, size_t first, uint32_t *bits,
                                 wide_float type) {
    /* With the sign of a negative value. */
    static const uint8_t by_half_steps[16] = {8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15};
    vec v[4];
    load_as_singles(values, type, true, v);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_truncate_or_overflow_f32(
            vec_multiply_f32(v[i], vec_load_repeated_u32((const uint8_t *)factor, VEC_BYTES)));
    vec half_steps =
        vec_add_u8(vec_absolute_i8(vec_order_packed(pack_words(v), packing_rounds(type))), vec_splat_u8(1));
    *bits |= halve_lanes(&half_steps, 32, 8) << (8 + first / 8);
    *bits |= halve_lanes(&half_steps, 16, 4) << (16 + first / 4);
    return vec_xor(
        vec_lookup(vec_load_table(by_half_steps), vec_min_u8(half_steps, vec_splat_u8(15))),
        vec_lookup(vec_splat_u8(8), vec_order_packed(are_negative(values, type), packing_rounds(type))));
}

ALWAYS_INLINE uint32_t reversed_in_bytes(uint32_t bits) {
    bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
    bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
    return (bits & 0x0F0F0F0F) << 4 | (bits >> 4 & 0x0F0F0F0F);
}

ALWAYS_INLINE void hifloat4_blocks(wide_values in, const float *factors, uint32_t *bits, code_results out,
                                   wide_float type) {
    for (size_t i = 0; i < in.count; i += (size_t)2 * VEC_BYTES) {
        vec codes[2];
        uint32_t found = 0;
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            const uint8_t *values = in.data + (i + j * VEC_BYTES) * wide_size(type);
            size_t block = i / HIFLOAT4_BLOCK + j * VEC_BYTES / HIFLOAT4_BLOCK;
            size_t first = j * VEC_BYTES % HIFLOAT4_BLOCK;
            fetch_batch(values, out.ahead, type);
            found = first ? found : 0;
            codes[j] = hifloat4_codes(values, factors + block, first, &found, type);
            if (first + VEC_BYTES == HIFLOAT4_BLOCK)
                bits[block] = found;
        }
        store_codes(out.data + i / 2, codes, 0, 4, out.streams);
    }
}

static void encode_hifloat4(wide_values in, const float *factors, uint8_t *scales, code_results out) {
    assert(in.count % BLOCKS_MULTIPLE == 0 && in.count <= LONGEST_BLOCKS);
    uint32_t bits[LONGEST_BLOCKS / HIFLOAT4_BLOCK];
    WITH_CONSTANT_TYPE(in, hifloat4_blocks, factors, bits, out);
    for (size_t i = 0; i < in.count / HIFLOAT4_BLOCK; i++, scales += HIFLOAT4_SCALE_BYTES)
        store_le(scales, ((uint32_t)load_le(scales, 4) & 0xFF) | (~reversed_in_bytes(bits[i]) & ~0xFFU), 4);
}

const encode_kernels ISA_NAME(hansa_encode_kernels) = {VEC_BYTES, encode_divided, encode_multiplied,
                                                       encode_hifloat4};
