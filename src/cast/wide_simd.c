/* Steps among float32, bfloat16, float16, int8 and int32. */
#include "cast/wide_simd.h"

ALWAYS_INLINE void between(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                           step_mode mode, wide_float from, wide_float to) {
    (void)settings;
    for (size_t i = 0; i < count; i += BATCH) {
        vec singles[4];
        fetch_input(in + i * wide_size(from), BATCH * wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, singles);
        if (to == WIDE_BF16 && __builtin_expect(has_nan(singles), 0))
            store_singles(out + i * wide_size(to), singles, to, true, mode);
        else
            store_singles(out + i * wide_size(to), singles, to, false, mode);
    }
}

ALWAYS_INLINE void to_int32(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                            step_mode mode, wide_float from) {
    (void)settings;
    for (size_t i = 0; i < count; i += BATCH) {
        vec singles[4];
        fetch_input(in + i * wide_size(from), BATCH * wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, singles);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            singles[j] = vec_truncate_f32(singles[j]);
        put_output(out + 4 * i, singles, 4, mode);
    }
}

ALWAYS_INLINE void to_int8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                           step_mode mode, wide_float from) {
    (void)settings;
    for (size_t i = 0; i < count; i += BATCH) {
        vec v[4];
        fetch_input(in + i * wide_size(from), BATCH * wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, v);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            v[j] = mode.saturates ? vec_truncate_f32(v[j])
                                  : vec_and(vec_truncate_f32(v[j]), vec_splat_u32(0xFF));
        vec first = vec_pack_signed(v[0], v[1], 4);
        vec second = vec_pack_signed(v[2], v[3], 4);
        vec bytes = mode.saturates ? vec_pack_signed(first, second, 2) : vec_pack_unsigned_i16(first, second);
        bytes = vec_order_packed(bytes, 2);
        put_output(out + i, &bytes, 1, mode);
    }
}

/* An integer of more than 24 bits loses 8, but keeps in the next bit whether they were 0. It is then exact in
 * float32, and rounds to bfloat16 as the true value does. */
ALWAYS_INLINE vec jam_int32(vec integers) {
    vec fits =
        vec_equal(vec_shift_right_u32(vec_add_u32(integers, vec_splat_u32(1 << 24)), 25), vec_zero(), 4);
    vec dropped = vec_and_not(vec_splat_u32(0xFF), fits);
    return vec_and_not(vec_or(integers, vec_add_u32(vec_and(integers, dropped), dropped)), dropped);
}

/* Rounding twice can go wrong only where the first rounding, of more than 24 bits, ends on a tie of the
 * second. */
ALWAYS_INLINE bool may_round_twice(const vec singles[4]) {
    enum { BF16_2_TO_24 = 0x4B80 };
    vec doubts = vec_zero();
    UNROLLED
    for (size_t i = 0; i < 4; i += 2) {
        vec bottoms;
        vec magnitudes = vec_and(split_singles(singles[i], singles[i + 1], &bottoms), vec_splat_u16(0x7FFF));
        doubts = vec_or(doubts, vec_and(vec_equal(bottoms, vec_splat_u16(0x8000), 2),
                                        vec_greater_i16(magnitudes, vec_splat_u16(BF16_2_TO_24 - 1))));
    }
    return vec_any_top_bit(doubts);
}

ALWAYS_INLINE void load_integers(const uint8_t *in, size_t width, bool jams, vec singles[4]) {
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vec integers = vec_load_widened(in + i * BATCH / 4 * width, width, 4, true);
        singles[i] = vec_f32_from_i32(jams ? jam_int32(integers) : integers);
    }
}

/* For values that bfloat16 holds. */
ALWAYS_INLINE void store_top_halves(uint8_t *out, const vec singles[4], step_mode mode) {
    vec halves[2];
    vec zeros;
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        halves[i] = vec_order_packed(split_singles(singles[2 * i], singles[2 * i + 1], &zeros), 1);
    put_output(out, halves, 2, mode);
}

ALWAYS_INLINE void from_integers(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                                 step_mode mode, size_t width, wide_float to) {
    (void)settings;
    mode.saturates = mode.saturates && width == 4 && to == WIDE_F16;
    for (size_t i = 0; i < count; i += BATCH, in += BATCH * width, out += BATCH * wide_size(to)) {
        vec singles[4];
        fetch_input(in, BATCH * width, mode);
        load_integers(in, width, false, singles);
        if (to == WIDE_BF16 && width == 1) {
            store_top_halves(out, singles, mode);
        } else if (to == WIDE_BF16 && __builtin_expect(may_round_twice(singles), 0)) {
            load_integers(in, width, true, singles);
            store_singles(out, singles, to, false, mode);
        } else {
            store_singles(out, singles, to, false, mode);
        }
    }
}

#define from_int8(out, in, count, settings, mode, to) from_integers(out, in, count, settings, mode, 1, to)
#define from_int32(out, in, count, settings, mode, to) from_integers(out, in, count, settings, mode, 4, to)

STEP(f32_to_bf16, between, WIDE_F32, WIDE_BF16)
STEP(f32_to_f16, between, WIDE_F32, WIDE_F16)
STEP(bf16_to_f32, between, WIDE_BF16, WIDE_F32)
STEP(bf16_to_f16, between, WIDE_BF16, WIDE_F16)
STEP(f16_to_f32, between, WIDE_F16, WIDE_F32)
STEP(f16_to_bf16, between, WIDE_F16, WIDE_BF16)
WIDE_STEPS(to_int8)
WIDE_STEPS(to_int32)
WIDE_STEPS(from_int8)
WIDE_STEPS(from_int32)

const wide_steps ISA_NAME(hansa_cast_wide_steps) = {
    .between = {{NULL, f32_to_bf16, f32_to_f16},
                {bf16_to_f32, NULL, bf16_to_f16},
                {f16_to_f32, f16_to_bf16, NULL}},
    .to_int8 = BY_WIDE(to_int8),
    .to_int32 = BY_WIDE(to_int32),
    .from_int8 = BY_WIDE(from_int8),
    .from_int32 = BY_WIDE(from_int32),
};
