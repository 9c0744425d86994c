/* From codes and their factors to a wide float, in one pass. quant/code_maps.h gives the method. */
#include "quant/kernels.h"

#include "simd/widest.h"

#include <assert.h>

typedef enum code_layout { FOUR_BITS, SIX_BITS, EIGHT_BITS, TAPERED } code_layout;

/* How a product becomes the result. */
typedef enum result_kind {
    AS_F32,
    AS_F16,
    ROUNDED_TO_BF16,
    CUT_TO_BF16,     /* which holds it exactly */
    BY_SCALED_MODELS /* to bfloat16, with no product for each value */
} result_kind;

/* A group of any length that is a multiple of a vector's. */
enum { LONG_GROUP = 0 };

enum { CODES_AHEAD = 2 * READ_AHEAD };

typedef struct decoder {
    const code_map *map;
    vec models[2];
    vec index_fixes, addend_fixes; /* for the first 16 magnitudes */
    vec highest;                   /* above the largest finite code once one that is not finite has come */
} decoder;

ALWAYS_INLINE unsigned bits_of(code_layout layout) {
    return layout == FOUR_BITS ? 4 : layout == SIX_BITS ? 6 : 8;
}

/* A byte each. */
ALWAYS_INLINE vec load_codes(const uint8_t *from, code_layout layout) {
    if (layout == FOUR_BITS) {
        vec pairs = vec_load_widened(from, 1, 2, false);
        return vec_and(vec_or(pairs, vec_shift_left_u16(pairs, 4)), vec_splat_u8(15));
    }
    if (layout != SIX_BITS)
        return vec_load(from);
    /* Each 16-bit lane gets two codes in its top 12 bits. */
    vec pairs = vec_multiply_low_u16(vec_load_triples(from), vec_splat_u32(1 << 16 | 16));
    return vec_or(vec_and(vec_shift_right_u16(pairs, 4), vec_splat_u16(0x3F)),
                  vec_and(vec_shift_right_u16(pairs, 2), vec_splat_u16(0x3F00)));
}

ALWAYS_INLINE vec high_nibbles(vec bytes) {
    return vec_and(vec_shift_right_u16(bytes, 4), vec_splat_u8(15));
}

ALWAYS_INLINE void fix_first_magnitudes(const decoder *state, vec magnitudes, vec *indexes, vec *addends) {
    vec first = vec_add_saturated_u8(magnitudes, vec_splat_u8(0x70));
    *indexes = vec_xor(*indexes, vec_lookup(state->index_fixes, first));
    *addends = vec_add_u8(*addends, vec_lookup(state->addend_fixes, first));
}

ALWAYS_INLINE void place_hifloat8(decoder *state, vec codes, vec *indexes, vec *addends) {
    vec magnitudes = vec_and(codes, vec_splat_u8(0x7F));
    state->highest =
        vec_or(state->highest, vec_or(vec_equal(codes, vec_splat_u8(HIFLOAT8_NAN), 1),
                                      vec_equal(magnitudes, vec_splat_u8(HIFLOAT8_INFINITY), 1)));
#ifdef VEC_HAS_LOOKUP_128
    *indexes = vec_lookup_128(state->map->indexes, codes);
    *addends = vec_lookup_128(state->map->addends, codes);
#else
    /* Padding every mantissa to 3 bits leaves 5 above it, which count through the exponents: none, 0, 1, -1,
     * 2, 3, -2, -3, 4 to 7, -4 to -7, 8 to 15 and -8 to -15. The lowest of the 5 is the exponent's too, but
     * for 0 and 1. */
    static const int8_t halved[2][16] = {{0, 0, 1, -1, 2, 3, -2, -3, 4, 5, 6, 7, -4, -5, -6, -7},
                                         {0, -1, 1, -2, 2, 3, -3, -4, 4, 5, 6, 7, -5, -6, -7, -8}};
    static const uint8_t both_odd[16] = {0, 8};
    vec shortest = vec_sub_saturated_u8(magnitudes, vec_splat_u8(0x60));
    vec padded = vec_add_u8(vec_add_u8(magnitudes, vec_sub_saturated_u8(magnitudes, vec_splat_u8(0x40))),
                            vec_add_u8(shortest, shortest));
    vec pair = high_nibbles(padded);
    *indexes = vec_or(vec_and(padded, vec_splat_u8(15)), vec_lookup(vec_load_table(both_odd), pair));
    *addends = vec_select_by_top_bit(vec_shift_left_u16(padded, 4),
                                     vec_lookup(vec_load_table((const uint8_t *)halved[0]), pair),
                                     vec_lookup(vec_load_table((const uint8_t *)halved[1]), pair));
    fix_first_magnitudes(state, magnitudes, indexes, addends);
#endif
    *addends = vec_xor(*addends, vec_xor(codes, magnitudes));
}

/* As bfloat16, in the order that vec_zip() gives. */
ALWAYS_INLINE void look_up_values(decoder *state, vec codes, code_layout layout, vec halves[2]) {
    vec indexes = codes;
    vec addends = vec_zero();
    if (layout == TAPERED) {
        place_hifloat8(state, codes, &indexes, &addends);
    } else if (layout != FOUR_BITS) {
        indexes = vec_and(codes, vec_splat_u8((1U << (bits_of(layout) - 1)) - 1));
        addends = vec_lookup(vec_load_table(state->map->regular_addends), high_nibbles(codes));
        if (layout == EIGHT_BITS)
            state->highest = vec_max_u8(state->highest, indexes);
        fix_first_magnitudes(state, indexes, &indexes, &addends);
    }
    vec_zip(vec_lookup(state->models[0], indexes), vec_add_u8(vec_lookup(state->models[1], indexes), addends),
            1, &halves[0], &halves[1]);
}

/* The bfloat16 of two vectors that are not NaN, a lane from each in turn. */
ALWAYS_INLINE vec interleave_as_bf16(vec even, vec odd, bool rounds) {
    vec tops = vec_mix_halves_u32(vec_shift_right_u32(even, 16), odd);
    if (!rounds)
        return tops;
    /* The top's lowest bit lifts a tie above the half. */
    vec bottoms =
        vec_or(vec_mix_halves_u32(even, vec_shift_left_u32(odd, 16)), vec_and(tops, vec_splat_u16(1)));
    return vec_add_u16(tops, vec_shift_right_u16(vec_sub_saturated_u16(bottoms, vec_splat_u16(1)), 15));
}

ALWAYS_INLINE void scale_models(decoder *state, vec factor) {
    const uint8_t *early = (const uint8_t *)state->map->early_models;
    vec first = interleave_as_bf16(vec_multiply_f32(vec_load_table(early), factor),
                                   vec_multiply_f32(vec_load_table(early + 16), factor), true);
    vec second = vec_add_u16(first, vec_splat_u16(state->map->later_models));
    state->models[0] =
        vec_pack_unsigned_i16(vec_and(first, vec_splat_u16(0xFF)), vec_and(second, vec_splat_u16(0xFF)));
    state->models[1] = vec_pack_unsigned_i16(vec_shift_right_u16(first, 8), vec_shift_right_u16(second, 8));
}

/* For the vector that starts at this value of a batch, and whose lanes are `stride` values apart. */
ALWAYS_INLINE vec factors_at(const uint8_t *factors, size_t group, size_t value, size_t stride) {
    return group == LONG_GROUP ? vec_load_repeated_u32(factors, VEC_BYTES)
                               : vec_load_repeated_u32(factors + value / group * 4, group / stride);
}

/* VEC_BYTES values. */
ALWAYS_INLINE void decode_batch(decoder *state, const uint8_t *codes, const uint8_t *factors, uint8_t *out,
                                bool streams, code_layout layout, size_t group, result_kind kind) {
    vec v[4];
    fetch_ahead(codes, CODES_AHEAD);
    look_up_values(state, vec_order_for_zips(load_codes(codes, layout), kind <= AS_F16 ? 2 : 1), layout, v);
    if (kind <= AS_F16) {
        vec_zip(vec_zero(), v[1], 2, &v[2], &v[3]);
        vec_zip(vec_zero(), v[0], 2, &v[0], &v[1]);
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            v[i] = vec_multiply_f32(v[i], factors_at(factors, group, i * VEC_BYTES / 4, 1));
    }
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        if (kind == AS_F16) {
            v[i] = vec_round_to_f16(v[2 * i], v[2 * i + 1]);
        } else if (kind == ROUNDED_TO_BF16 || kind == CUT_TO_BF16) {
            vec factor = factors_at(factors, group, i * VEC_BYTES / 2, 2);
            v[i] = interleave_as_bf16(vec_multiply_f32(vec_shift_left_u32(v[i], 16), factor),
                                      vec_multiply_f32(vec_mix_halves_u32(vec_zero(), v[i]), factor),
                                      kind == ROUNDED_TO_BF16);
        }
    }
    vec_store_or_stream(out, v, kind == AS_F32 ? 4 : 2, streams);
}

ALWAYS_INLINE decoder make_decoder(const code_map *map) {
    static const uint8_t in_order[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (decoder){map,
                     {vec_load_table(map->models[0]), vec_load_table(map->models[1])},
                     vec_xor(vec_load_table(map->indexes), vec_load_table(in_order)),
                     vec_load_table(map->addends),
                     vec_zero()};
}

ALWAYS_INLINE bool all_were_finite(const decoder *state) {
    return vec_is_zero(vec_sub_saturated_u8(state->highest,
                                            vec_splat_u8((unsigned)largest_finite_code(&state->map->codes))));
}

ALWAYS_INLINE bool decode_groups(coded_values in, wide_results out, code_layout layout, size_t group,
                                 result_kind kind) {
    decoder state = make_decoder(in.map);
    /* A long group is a turn of the outer loop, and short ones are all one turn. */
    for (size_t left = in.count, part = 0; left; left -= part, in.factors += 4) {
        part = group == LONG_GROUP ? min_u64(left, in.group) : left;
        if (kind == BY_SCALED_MODELS)
            scale_models(&state, vec_load_repeated_u32(in.factors, VEC_BYTES));
        for (size_t done = 0; done < part; done += VEC_BYTES) {
            decode_batch(&state, in.codes, in.factors, out.data, out.streams, layout, group, kind);
            in.codes += VEC_BYTES * bits_of(layout) / 8;
            in.factors += group == LONG_GROUP ? 0 : VEC_BYTES / group * 4;
            out.data += (size_t)VEC_BYTES * (kind == AS_F32 ? 4 : 2);
        }
    }
    return all_were_finite(&state);
}

ALWAYS_INLINE bool decode_as(const coded_values *in, const wide_results *out, code_layout layout,
                             size_t group) {
    if (out->type == WIDE_F32)
        return decode_groups(*in, *out, layout, group, AS_F32);
    if (out->type == WIDE_F16)
        return decode_groups(*in, *out, layout, group, AS_F16);
    if (group == LONG_GROUP && in->factors_are == FACTORS_MODERATE)
        return decode_groups(*in, *out, layout, group, BY_SCALED_MODELS);
    if (group != LONG_GROUP && group != NVFP4_BLOCK && in->factors_are == FACTORS_EXACT)
        return decode_groups(*in, *out, layout, group, CUT_TO_BF16);
    return decode_groups(*in, *out, layout, group, ROUNDED_TO_BF16);
}

static bool decode(const coded_values *in, const wide_results *out) {
    unsigned bits = in->map->codes.bits;
    assert(in->count % VEC_BYTES == 0 && in->factors_are != FACTORS_NOT_FINITE);
    assert(!out->streams || (uintptr_t)out->data % VEC_STREAM_ALIGNMENT == 0);
    if (bits == 4)
        return in->group == HIFLOAT4_GROUP ? decode_as(in, out, FOUR_BITS, HIFLOAT4_GROUP)
               : in->group == NVFP4_BLOCK  ? decode_as(in, out, FOUR_BITS, NVFP4_BLOCK)
                                           : decode_as(in, out, FOUR_BITS, MX_BLOCK);
    if (bits == 6)
        return decode_as(in, out, SIX_BITS, MX_BLOCK);
    if (in->group == MX_BLOCK && in->map->codes.style != STYLE_HIFLOAT8)
        return decode_as(in, out, EIGHT_BITS, MX_BLOCK);
    assert(in->group % VEC_BYTES == 0);
    return in->map->codes.style == STYLE_HIFLOAT8 ? decode_as(in, out, TAPERED, LONG_GROUP)
                                                  : decode_as(in, out, EIGHT_BITS, LONG_GROUP);
}

ALWAYS_INLINE bool look_up_blocks(coded_values in, const scaled_models *models, wide_results out,
                                  code_layout layout, size_t block) {
    decoder state = make_decoder(in.map);
    for (const uint8_t *end = out.data + 2 * in.count; out.data < end; out.data += (size_t)2 * VEC_BYTES) {
        fetch_ahead(in.codes, CODES_AHEAD);
        UNROLLED
        for (size_t plane = 0; plane < 2; plane++)
            state.models[plane] = vec_load_tables((const uint8_t *)models->planes + plane * CODE_MODELS,
                                                  sizeof models->planes[0], in.factors, block / 16);
        vec v[2];
        look_up_values(&state, load_codes(in.codes, layout), layout, v);
        vec_zip_parts(v[0], v[1], &v[0], &v[1]);
        vec_store_or_stream(out.data, v, 2, out.streams);
        in.codes += VEC_BYTES * bits_of(layout) / 8;
        in.factors += VEC_BYTES / block;
    }
    return all_were_finite(&state);
}

static bool look_up(const coded_values *in, const scaled_models *models, const wide_results *out) {
    unsigned bits = in->map->codes.bits;
    assert(in->count % VEC_BYTES == 0 && (!out->streams || (uintptr_t)out->data % VEC_STREAM_ALIGNMENT == 0));
    return in->group == NVFP4_BLOCK ? look_up_blocks(*in, models, *out, FOUR_BITS, NVFP4_BLOCK)
           : bits == 4              ? look_up_blocks(*in, models, *out, FOUR_BITS, MX_BLOCK)
           : bits == 6              ? look_up_blocks(*in, models, *out, SIX_BITS, MX_BLOCK)
                                    : look_up_blocks(*in, models, *out, EIGHT_BITS, MX_BLOCK);
}

const decode_kernels ISA_NAME(hansa_decode_kernels) = {VEC_BYTES, decode, look_up};
