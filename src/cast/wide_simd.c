/* Steps among float32, bfloat16, float16, int8 and int32. */
#include "cast/wide_simd.h"

ALWAYS_INLINE void between(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                           wide_float from, wide_float to) {
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH) {
        vec singles[4];
        fetch_for_batch(in + i * wide_size(from), wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, singles);
        if (to == WIDE_BF16 && __builtin_expect(has_nan(singles), 0))
            store_singles(out + i * wide_size(to), singles, to, true, mode);
        else
            store_singles(out + i * wide_size(to), singles, to, false, mode);
    }
}

ALWAYS_INLINE void to_int32(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                            wide_float from) {
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH) {
        vec singles[4];
        fetch_for_batch(in + i * wide_size(from), wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, singles);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            singles[j] = vec_truncate_f32(singles[j]);
        vec_put_all(out + 4 * i, singles, 4, mode.streams);
    }
}

ALWAYS_INLINE void to_int8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                           wide_float from) {
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH) {
        vec v[4];
        fetch_for_batch(in + i * wide_size(from), wide_size(from), mode);
        load_singles(in + i * wide_size(from), from, v);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            v[j] = mode.saturates ? vec_truncate_f32(v[j])
                                  : vec_and(vec_truncate_f32(v[j]), vec_splat_u32(0xFF));
        vec first = vec_pack_signed(v[0], v[1], 4);
        vec second = vec_pack_signed(v[2], v[3], 4);
        vec bytes = mode.saturates ? vec_pack_signed(first, second, 2) : vec_pack_unsigned_i16(first, second);
        vec_put(out + i, vec_order_packed(bytes, 2), mode.streams);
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

ALWAYS_INLINE void from_integers(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                                 size_t width, wide_float to) {
    step_mode mode = mode_of(settings);
    mode.saturates = mode.saturates && width == 4 && to == WIDE_F16;
    for (size_t i = 0; i < count; i += BATCH) {
        vec singles[4];
        fetch_for_batch(in + i * width, width, mode);
        UNROLLED
        for (size_t j = 0; j < 4; j++) {
            vec integers = vec_load_widened(in + (i + j * BATCH / 4) * width, width, 4, true);
            singles[j] = vec_f32_from_i32(width == 4 && to == WIDE_BF16 ? jam_int32(integers) : integers);
        }
        store_singles(out + i * wide_size(to), singles, to, false, mode);
    }
}

#define from_int8(out, in, count, settings, to) from_integers(out, in, count, settings, 1, to)
#define from_int32(out, in, count, settings, to) from_integers(out, in, count, settings, 4, to)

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
