/* Loads a batch for the encoders. */
#ifndef HANSA_CAST_HALVES_SIMD_H
#define HANSA_CAST_HALVES_SIMD_H

#include "cast/encode_simd.h"

ALWAYS_INLINE half_batch load_as_halves(const uint8_t *in, wide_float from) {
    half_batch batch = from_halves(vec_load(in), vec_load(in + VEC_BYTES), 1);
    vec infinity = vec_splat_u16(2 * (from == WIDE_F16 ? F16_INFINITY : BF16_INFINITY));
    batch.has_nan =
        !vec_is_zero(vec_sub_saturated_u16(vec_max_u16(batch.magnitudes[0], batch.magnitudes[1]), infinity));
    return batch;
}

ALWAYS_INLINE half_batch load_as_singles(const uint8_t *in, wide_float from, bool jams) {
    vec singles[4];
    load_singles(in, from, singles);
    return from_singles(singles, jams);
}

#endif
