/* A batch of a wide float on its way to codes. */
#ifndef HANSA_QUANT_BATCH_SIMD_H
#define HANSA_QUANT_BATCH_SIMD_H

#include "quant/kernels.h"
#include "simd/widest.h"

/* Clamps lanes of 4 bytes to one. */
ALWAYS_INLINE vec pack_words(const vec words[4]) {
    return vec_pack_signed(vec_pack_signed(words[0], words[1], 4), vec_pack_signed(words[2], words[3], 4), 2);
}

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

#endif
