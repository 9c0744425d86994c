/* From a wide float to the codes of MX, NVFP4 and HiFloat4. */
#include "quant/encoders_simd.h"

#include <assert.h>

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

/* What is done to a block, with the word that it has. */
typedef struct block_method {
    size_t block;
    unsigned bits;
    bool shifts;  /* takes the word from bfloat16's doubled bits; otherwise it is a factor */
    bool to_e2m1; /* by that type's own encoders, for which a factor is 16 times as large */
} block_method;

ALWAYS_INLINE vec encode_products(const uint8_t *values, const uint8_t *words, const regular_encoder *encoder,
                                  block_method how, wide_float type) {
    batch in = load_batch(values, type);
    vec v[4];
    if (how.shifts) {
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            v[i] = vec_sub_saturated_u16(
                vec_add_u16(vec_load(values + i * VEC_BYTES), vec_load(values + i * VEC_BYTES)),
                vec_load_repeated_u32(words + i * VEC_BYTES / 2 / how.block * 4, how.block / 2));
        return with_signs(how.to_e2m1 ? encode_e2m1_halves(v) : encode_regular_halves(v, encoder), in.signs,
                          how.bits);
    }
    load_as_singles(values, type, how.to_e2m1, v);
    /* Each two vectors that were zipped from one have their lanes in the same blocks. */
    size_t sharing = type == WIDE_BF16 ? 2 : 1;
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_multiply_f32(
            v[i], vec_load_repeated_u32(words + (i - i % sharing) * VEC_BYTES / 4 / how.block * 4,
                                        how.block / sharing));
    return with_signs(how.to_e2m1 ? encode_e2m1(v)
                                  : vec_min_u8(count_regular_steps(v, encoder), encoder->largest),
                      in.signs, how.bits);
}

ALWAYS_INLINE void encode_blocks(wide_values in, const void *words, code_results out, block_method how,
                                 wide_float type) {
    regular_encoder encoder = make_regular_encoder(out.codes);
    const uint8_t *word = words;
    for (const uint8_t *values = in.data, *end = values + in.count * wide_size(type); values < end;) {
        vec codes[2];
        UNROLLED
        for (size_t i = 0; i < 2;
             i++, values += VEC_BYTES * wide_size(type), word += VEC_BYTES / how.block * 4) {
            fetch_batch(values, out.ahead, type);
            codes[i] = encode_products(values, word, &encoder, how, type);
        }
        store_codes(out.data, codes, packing_rounds(type), how.bits, out.streams);
        out.data += 2 * VEC_BYTES * how.bits / 8;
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

/* False if one overflows. */
ALWAYS_INLINE bool scale_for_e2m1(const float *factors, size_t count, uint32_t *words) {
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        words[i] = bits_of_float(16 * factors[i]);
        highest = words[i] > highest ? words[i] : highest;
    }
    return highest < F32_INFINITY;
}

ALWAYS_INLINE void encode_mx(const wide_values *in, const float *factors, const code_results *out,
                             unsigned bits) {
    uint32_t words[LONGEST_BLOCKS / MX_BLOCK] = {0};
    bool to_e2m1 = bits == 4 && out->codes->real_type == HANSA_FLOAT4_E2M1FN;
    bool shifts = in->type == WIDE_BF16 && find_shifts(factors, in->count / MX_BLOCK, out->codes, words);
    if (shifts && to_e2m1)
        encode_blocks(*in, words, *out, (block_method){MX_BLOCK, bits, true, true}, WIDE_BF16);
    else if (shifts)
        encode_blocks(*in, words, *out, (block_method){MX_BLOCK, bits, true, false}, WIDE_BF16);
    else if (to_e2m1 && in->type != WIDE_BF16 && scale_for_e2m1(factors, in->count / MX_BLOCK, words))
        WITH_CONSTANT_TYPE(in, encode_blocks, words, *out, (block_method){MX_BLOCK, bits, false, true});
    else
        WITH_CONSTANT_TYPE(in, encode_blocks, factors, *out, (block_method){MX_BLOCK, bits, false, false});
}

/* A factor overflows only if the whole tensor lies under 2^-106. */
static void encode_nvfp4(const wide_values *in, const float *factors, const code_results *out) {
    uint32_t words[LONGEST_BLOCKS / NVFP4_BLOCK] = {0};
    if (scale_for_e2m1(factors, in->count / NVFP4_BLOCK, words))
        WITH_CONSTANT_TYPE(in, encode_blocks, words, *out, (block_method){NVFP4_BLOCK, 4, false, true});
    else
        hansa_multiply_kernels_scalar.encode(in, NVFP4_BLOCK, factors, out);
}

static void encode_multiplied(const wide_values *in, size_t block, const float *factors,
                              const code_results *out) {
    assert(in->count % BLOCKS_MULTIPLE == 0 && in->count <= LONGEST_BLOCKS);
    assert(block == MX_BLOCK || (block == NVFP4_BLOCK && out->codes->real_type == HANSA_FLOAT4_E2M1FN));
    if (block == NVFP4_BLOCK)
        encode_nvfp4(in, factors, out);
    else if (out->codes->bits == 4)
        encode_mx(in, factors, out, 4);
    else if (out->codes->bits == 6)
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
    vec kept = *numbers;
    uint32_t stay = vec_keep_where_zero(&kept, vec_sub_saturated_u8(*numbers, vec_splat_u8(limit)), width);
    *numbers = vec_average_u8(*numbers, kept);
    return stay;
}

/* All follows from the whole part of 8 |x| r. These are in order, and have their signs. */
ALWAYS_INLINE vec hifloat4_half_steps(const uint8_t *values, const float *factor, wide_float type) {
    vec v[4];
    load_as_singles(values, type, true, v);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = vec_truncate_or_overflow_f32(
            vec_multiply_f32(v[i], vec_load_repeated_u32((const uint8_t *)factor, VEC_BYTES)));
    return vec_order_packed(pack_words(v), packing_rounds(type));
}

/* Adds the opposites of A and B to `bits`, for the batch that starts at this value of its block. */
ALWAYS_INLINE vec hifloat4_codes(const uint8_t *values, vec half_steps, size_t first, uint32_t *bits,
                                 wide_float type) {
    /* With the sign of a negative value. */
    static const uint8_t by_half_steps[16] = {8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15};
    half_steps = vec_add_u8(vec_absolute_i8(half_steps), vec_splat_u8(1));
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

/* Two batches are multiplied while the two before them are encoded, which keeps both steps in the CPU's
 * window. */
ALWAYS_INLINE void hifloat4_blocks(wide_values in, const float *factors, uint32_t *bits, code_results out,
                                   wide_float type) {
    enum { BLOCKS = 2 * VEC_BYTES / HIFLOAT4_BLOCK };
    size_t size = VEC_BYTES * wide_size(type);
    vec next[2] = {hifloat4_half_steps(in.data, factors, type),
                   hifloat4_half_steps(in.data + size, factors + BLOCKS - 1, type)};
    for (const uint8_t *values = in.data, *last = values + in.count * wide_size(type) - 2 * size;
         values <= last; values += 2 * size) {
        vec codes[2] = {next[0], next[1]};
        uint32_t found[2] = {0, 0};
        factors += BLOCKS;
        if (values < last) {
            next[0] = hifloat4_half_steps(values + 2 * size, factors, type);
            next[1] = hifloat4_half_steps(values + 3 * size, factors + BLOCKS - 1, type);
        }
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            fetch_batch(values + j * size, out.ahead, type);
            codes[j] = hifloat4_codes(values + j * size, codes[j], j * VEC_BYTES % HIFLOAT4_BLOCK,
                                      &found[j * BLOCKS / 2], type);
        }
        store_codes(out.data, codes, 0, 4, out.streams);
        memcpy(bits, found, BLOCKS * sizeof *bits);
        bits += BLOCKS;
        out.data += VEC_BYTES;
    }
}

static void encode_hifloat4(const wide_values *in, const float *factors, uint8_t *scales,
                            const code_results *out) {
    assert(in->count % BLOCKS_MULTIPLE == 0 && in->count <= LONGEST_BLOCKS);
    uint32_t bits[LONGEST_BLOCKS / HIFLOAT4_BLOCK] = {0};
    WITH_CONSTANT_TYPE(in, hifloat4_blocks, factors, bits, *out);
    for (size_t i = 0; i < in->count / HIFLOAT4_BLOCK; i++, scales += HIFLOAT4_SCALE_BYTES)
        store_le(scales, ((uint32_t)load_le(scales, 4) & 0xFF) | (~reversed_in_bytes(bits[i]) & ~0xFFU), 4);
}

const multiply_kernels ISA_NAME(hansa_multiply_kernels) = {encode_multiplied, encode_hifloat4};
