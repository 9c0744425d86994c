/* Steps to floats of 8 bits or fewer. */
#include "cast/encode_simd.h"

#include <assert.h>

ALWAYS_INLINE half_batch load_as_halves(const uint8_t *in, wide_float from) {
    half_batch batch = from_halves(vec_load(in), vec_load(in + VEC_BYTES), 1);
    vec infinity = vec_splat_u16(2 * (from == WIDE_F16 ? F16_INFINITY : BF16_INFINITY));
    batch.has_nan =
        !vec_is_zero(vec_sub_saturated_u16(vec_max_u16(batch.magnitudes[0], batch.magnitudes[1]), infinity));
    return batch;
}

ALWAYS_INLINE half_batch load_jammed_halves(const uint8_t *in, wide_float from) {
    half_batch batch = load_as_halves(in, from);
    UNROLLED
    for (size_t i = 0; i < 2 && from == WIDE_F16; i++)
        batch.magnitudes[i] = jam_halves(vec_shift_right_u16(batch.magnitudes[i], 3),
                                         vec_and(batch.magnitudes[i], vec_splat_u16(7)));
    return batch;
}

ALWAYS_INLINE half_batch load_as_singles(const uint8_t *in, wide_float from, bool jams) {
    vec singles[4];
    load_singles(in, from, singles);
    return from_singles(singles, jams);
}

ALWAYS_INLINE void encode_batches(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, wide_float from, bool is_fnuz) {
    const number_encoding *to = &settings->pair.to;
    narrow_encoder encoder = make_encoder(to, settings->saturates, from == WIDE_F16 ? F16_BIAS : BF16_BIAS);
    vec sign_bit = vec_splat_u8(1U << (to->bits - 1));
    unsigned nan = (unsigned)nan_code(to);
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH, in += BATCH * wide_size(from)) {
        fetch_for_batch(in, wide_size(from), mode);
        half_batch batch = from == WIDE_F32 ? load_as_singles(in, from, true) : load_jammed_halves(in, from);
        vec codes = narrow_codes(&batch, &encoder, sign_bit, is_fnuz);
        if (__builtin_expect(batch.has_nan, 0))
            codes = vec_select_by_top_bit(find_nans(in, from), codes,
                                          vec_or(vec_and(codes, vec_splat_u8(0x80)), vec_splat_u8(nan)));
        vec_put(out + i, codes, mode.streams);
    }
}

ALWAYS_INLINE void to_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                             wide_float from) {
    if (from != WIDE_F16 && settings->pair.to.style == STYLE_FNUZ)
        encode_batches(out, in, count, settings, from, true);
    else
        encode_batches(out, in, count, settings, from, false);
}

ALWAYS_INLINE void to_hifloat8(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               wide_float from) {
    hifloat8_encoder encoder = make_hifloat8_encoder(settings->saturates);
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH, in += BATCH * wide_size(from)) {
        fetch_for_batch(in, wide_size(from), mode);
        half_batch batch = from == WIDE_BF16 ? load_as_halves(in, from) : load_as_singles(in, from, false);
        vec codes = hifloat8_codes(&batch, &encoder);
        if (__builtin_expect(batch.has_nan, 0))
            codes = vec_select_by_top_bit(find_nans(in, from), codes, vec_splat_u8(HIFLOAT8_NAN));
        vec_put(out + i, codes, mode.streams);
    }
}

ALWAYS_INLINE void to_packed_e2m1(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, wide_float from) {
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += 2 * (size_t)BATCH) {
        vec codes[2];
        UNROLLED
        for (size_t j = 0; j < 2; j++, in += BATCH * wide_size(from)) {
            fetch_for_batch(in, wide_size(from), mode);
            half_batch batch = from == WIDE_F32 ? load_as_singles(in, from, true) : load_as_halves(in, from);
            codes[j] = from == WIDE_F16 ? e2m1_codes(&batch, F16_BIAS, 11) : e2m1_codes(&batch, BF16_BIAS, 8);
            if (__builtin_expect(batch.has_nan, 0))
                codes[j] = vec_and_not(codes[j], find_nans(in, from));
        }
        vec_put(out + i / 2, vec_join_nibbles(codes[0], codes[1]), mode.streams);
    }
}

static void pack_nibbles(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    assert(count % STEP_MULTIPLE == 0);
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += 2 * (size_t)VEC_BYTES)
        vec_put(out + i / 2,
                vec_join_nibbles(vec_and(vec_load(in + i), vec_splat_u8(15)),
                                 vec_and(vec_load(in + i + VEC_BYTES), vec_splat_u8(15))),
                mode.streams);
}

WIDE_STEPS(to_narrow)
WIDE_STEPS(to_hifloat8)
WIDE_STEPS(to_packed_e2m1)

const encode_steps ISA_NAME(hansa_cast_encode_steps) = {BY_WIDE(to_narrow), BY_WIDE(to_hifloat8),
                                                        BY_WIDE(to_packed_e2m1), pack_nibbles};
