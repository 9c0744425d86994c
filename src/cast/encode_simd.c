/* Steps to floats of 8 bits or fewer. */
#include "cast/halves_simd.h"

#include <assert.h>

/* e5m2 is the high byte of float16. */
ALWAYS_INLINE vec e5m2_of_f16(const uint8_t *in, vec top_code) {
    vec lows;
    vec highs;
    vec_unzip(vec_load(in), vec_load(in + VEC_BYTES), 1, &lows, &highs);
    /* Half of low + 0x7F + the high byte's lowest bit, so that the carry is its top bit. */
    vec sums = vec_average_u8(lows, vec_or(vec_and(highs, vec_splat_u8(1)), vec_splat_u8(0x7E)));
    vec codes = vec_sub_u8(vec_and(highs, vec_splat_u8(0x7F)), vec_greater_i8(vec_zero(), sums));
    return vec_order_packed(vec_or(vec_min_u8(codes, top_code), vec_and(highs, vec_splat_u8(0x80))), 1);
}

ALWAYS_INLINE vec with_signed_nans(vec codes, const uint8_t *in, wide_float from, unsigned nan) {
    return vec_select_by_top_bit(find_nans(in, from), codes,
                                 vec_or(vec_and(codes, vec_splat_u8(0x80)), vec_splat_u8(nan)));
}

ALWAYS_INLINE void f16_to_e5m2(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               step_mode mode) {
    vec top_code = vec_splat_u8((F16_INFINITY >> 8) - (unsigned)mode.saturates);
    unsigned nan = (unsigned)nan_code(&settings->pair.to);
    for (size_t i = 0; i < count; i += BATCH, in += 2 * (size_t)BATCH) {
        fetch_input(in, 2 * (size_t)BATCH, mode);
        vec codes = e5m2_of_f16(in, top_code);
        if (__builtin_expect(load_as_halves(in, WIDE_F16).has_nan, 0))
            codes = with_signed_nans(codes, in, WIDE_F16, nan);
        put_output(out + i, &codes, 1, mode);
    }
}

ALWAYS_INLINE void encode_batches(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, step_mode mode, wide_float from,
                                  bool is_fnuz) {
    const number_encoding *to = &settings->pair.to;
    narrow_encoder encoder = make_encoder(to, mode.saturates, from == WIDE_F16 ? F16_BIAS : BF16_BIAS);
    vec sign_bit = vec_splat_u8(1U << (to->bits - 1));
    unsigned nan = (unsigned)nan_code(to);
    for (size_t i = 0; i < count; i += BATCH, in += BATCH * wide_size(from)) {
        fetch_input(in, BATCH * wide_size(from), mode);
        half_batch batch = from == WIDE_F32 ? load_as_singles(in, from, true) : load_as_halves(in, from);
        vec codes = narrow_codes(&batch, &encoder, sign_bit, is_fnuz);
        if (__builtin_expect(batch.has_nan, 0))
            codes = with_signed_nans(codes, in, from, nan);
        put_output(out + i, &codes, 1, mode);
    }
}

ALWAYS_INLINE void to_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                             step_mode mode, wide_float from) {
    if (from == WIDE_F16 && settings->pair.to.real_type == HANSA_FLOAT8_E5M2)
        f16_to_e5m2(out, in, count, settings, mode);
    else if (from != WIDE_F16 && settings->pair.to.style == STYLE_FNUZ)
        encode_batches(out, in, count, settings, mode, from, true);
    else
        encode_batches(out, in, count, settings, mode, from, false);
}

ALWAYS_INLINE void to_packed_e2m1(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, step_mode mode, wide_float from) {
    (void)settings;
    for (size_t i = 0; i < count; i += 2 * (size_t)BATCH) {
        vec codes[2];
        UNROLLED
        for (size_t j = 0; j < 2; j++, in += BATCH * wide_size(from)) {
            fetch_input(in, BATCH * wide_size(from), mode);
            half_batch batch = from == WIDE_F32 ? load_as_singles(in, from, true) : load_as_halves(in, from);
            codes[j] = from == WIDE_F16 ? e2m1_codes(&batch, F16_BIAS, 11) : e2m1_codes(&batch, BF16_BIAS, 8);
            if (__builtin_expect(batch.has_nan, 0))
                codes[j] = vec_and_not(codes[j], find_nans(in, from));
        }
        vec pairs = vec_join_nibbles(codes[0], codes[1]);
        put_output(out + i / 2, &pairs, 1, mode);
    }
}

static void pack_nibbles(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    assert(count % STEP_MULTIPLE == 0);
    step_mode mode = settings->mode;
    for (size_t i = 0; i < count; i += 2 * (size_t)VEC_BYTES) {
        vec pairs = vec_join_nibbles(vec_and(vec_load(in + i), vec_splat_u8(15)),
                                     vec_and(vec_load(in + i + VEC_BYTES), vec_splat_u8(15)));
        put_output(out + i / 2, &pairs, 1, mode);
    }
}

WIDE_STEPS(to_narrow)
WIDE_STEPS(to_packed_e2m1)

const encode_steps ISA_NAME(hansa_cast_encode_steps) = {BY_WIDE(to_narrow), BY_WIDE(to_packed_e2m1),
                                                        pack_nibbles};
