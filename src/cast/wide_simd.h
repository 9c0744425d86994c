/* A batch of 32 values between memory and float32 lanes, or 16-bit ones. */
#ifndef HANSA_CAST_WIDE_SIMD_H
#define HANSA_CAST_WIDE_SIMD_H

#include "cast/memory_simd.h"

#include <assert.h>

enum { BATCH = VEC_BYTES, BF16_INFINITY = 0x7F80, F16_INFINITY = 0x7C00 };
enum { BF16_BIAS = 127, F16_BIAS = 15 };

ALWAYS_INLINE void load_singles(const uint8_t *in, wide_float type, vec singles[4]) {
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        const uint8_t *part = in + i * VEC_BYTES / 4 * wide_size(type);
        singles[i] = type == WIDE_F32   ? vec_load(part)
                     : type == WIDE_F16 ? vec_load_f16(part)
                                        : vec_load_bf16(part);
    }
}

ALWAYS_INLINE bool has_nan(const vec singles[4]) {
    return vec_any_top_bit(
        vec_or(vec_either_is_nan(singles[0], singles[1]), vec_either_is_nan(singles[2], singles[3])));
}

/* The top halves of two vectors of float32, in the order that vec_pack_signed() gives, and their bottom
 * halves. */
ALWAYS_INLINE vec split_singles(vec first, vec second, vec *bottoms) {
    vec tops;
    vec_unzip(first, second, 2, bottoms, &tops);
    return tops;
}

/* As bfloat16, cut short, but with the lowest bit set if anything was lost. */
ALWAYS_INLINE vec jam_halves(vec tops, vec bottoms) {
    return vec_or(tops, vec_min_u16(bottoms, vec_splat_u16(1)));
}

/* Infinity becomes the largest finite value. */
ALWAYS_INLINE vec saturate_halves(vec halves, wide_float type) {
    vec infinity = vec_splat_u16(2 * (type == WIDE_F16 ? F16_INFINITY : BF16_INFINITY));
    return vec_add_u16(halves, vec_equal(vec_add_u16(halves, halves), infinity, 2));
}

ALWAYS_INLINE vec saturate_singles(vec singles) {
    return vec_add_u32(singles, vec_equal(vec_add_u32(singles, singles), vec_splat_u32(0xFF000000), 4));
}

ALWAYS_INLINE vec round_to_bf16(vec first, vec second, bool may_be_nan) {
    vec bottoms;
    vec tops = split_singles(first, second, &bottoms);
    /* The carry out of bottom + 0x7FFF + the top's lowest bit; the average adds the last 1. */
    vec addend = vec_add_u16(vec_and(tops, vec_splat_u16(1)), vec_splat_u16(0x7FFE));
    vec rounded = vec_add_u16(tops, vec_shift_right_u16(vec_average_u16(bottoms, addend), 15));
    if (may_be_nan) {
        vec magnitude = jam_halves(vec_and(tops, vec_splat_u16(0x7FFF)), bottoms);
        vec is_nan = vec_greater_i16(magnitude, vec_splat_u16(BF16_INFINITY));
        rounded = vec_select_by_top_bit(is_nan, rounded, vec_or(tops, vec_splat_u16(0x40)));
    }
    return vec_order_packed(rounded, 1);
}

/* A whole batch. */
ALWAYS_INLINE void put_wide(uint8_t *out, vec *values, wide_float type, step_mode mode) {
    if (mode.saturates) {
        UNROLLED
        for (size_t i = 0; i < wide_size(type); i++)
            values[i] = type == WIDE_F32 ? saturate_singles(values[i]) : saturate_halves(values[i], type);
    }
    put_output(out, values, wide_size(type), mode);
}

ALWAYS_INLINE void store_singles(uint8_t *out, vec singles[4], wide_float type, bool may_be_nan,
                                 step_mode mode) {
    UNROLLED
    for (size_t i = 0; i < 2 && type != WIDE_F32; i++)
        singles[i] = type == WIDE_F16 ? vec_round_to_f16(singles[2 * i], singles[2 * i + 1])
                                      : round_to_bf16(singles[2 * i], singles[2 * i + 1], may_be_nan);
    put_wide(out, singles, type, mode);
}

/* Defines a step for each wide float, from a body that takes it as a constant. In the cache the branches on
 * the mode would cost the lightest steps a third of their speed, so that case gets a loop of its own. */
#define STEP(name, body, ...)                                                                                \
    static void name(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {         \
        assert(count % STEP_MULTIPLE == 0);                                                                  \
        assert(!settings->mode.streams || (uintptr_t)out % VEC_STREAM_ALIGNMENT == 0);                       \
        step_mode mode = settings->mode;                                                                     \
        if (mode.streams || mode.fetches || mode.fetches_output)                                             \
            body(out, in, count, settings, mode, __VA_ARGS__);                                               \
        else                                                                                                 \
            body(out, in, count, settings, (step_mode){.saturates = mode.saturates}, __VA_ARGS__);           \
    }
#define WIDE_STEPS(body)                                                                                     \
    STEP(body##_f32, body, WIDE_F32) STEP(body##_bf16, body, WIDE_BF16) STEP(body##_f16, body, WIDE_F16)
#define BY_WIDE(body)                                                                                        \
    { body##_f32, body##_bf16, body##_f16 }

#endif
