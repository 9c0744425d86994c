/* Vector operations on float32 lanes, on AVX2 with F16C. A `vec` holds their bits. Include "simd/vector.h".
 */
#ifndef HANSA_SIMD_AVX2_FLOAT_H
#define HANSA_SIMD_AVX2_FLOAT_H

#include "simd/avx2.h"

/* Round to nearest, keep subnormals, and trap on nothing. Returns the mode and flags that were in force. */
ALWAYS_INLINE uint64_t vec_enter_default_float_mode(void) {
    enum { DEFAULT_MODE = 0x1F80, FLAGS = 0x3F };
    unsigned mode = _mm_getcsr();
    if ((mode & ~(unsigned)FLAGS) != DEFAULT_MODE)
        _mm_setcsr(DEFAULT_MODE);
    return mode;
}

ALWAYS_INLINE void vec_restore_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}

/* These two load half a vector. The first makes NaN quiet. */
ALWAYS_INLINE vec vec_load_f16(const uint8_t *from) {
    /* Clang 14 would otherwise test such lanes for NaN one at a time. */
    return vec_settle(_mm256_castps_si256(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from))));
}

ALWAYS_INLINE vec vec_load_bf16(const uint8_t *from) {
    return vec_lookup(vec_load_table(from),
                      _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9,
                                       -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15));
}

/* The lanes of both, in order. */
ALWAYS_INLINE vec vec_round_to_f16(vec first, vec second) {
    return _mm256_set_m128i(_mm256_cvtps_ph(_mm256_castsi256_ps(second), _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(_mm256_castsi256_ps(first), _MM_FROUND_TO_NEAREST_INT));
}

/* All ones in such lanes. */
ALWAYS_INLINE vec vec_either_is_nan(vec a, vec b) {
    return _mm256_castps_si256(_mm256_cmp_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b), _CMP_UNORD_Q));
}

ALWAYS_INLINE vec vec_f32_from_i32(vec integers) {
    return _mm256_castps_si256(_mm256_cvtepi32_ps(integers));
}

/* To int32, towards zero and clamped. NaN gives 0. */
ALWAYS_INLINE vec vec_truncate_f32(vec singles) {
    __m256 values = _mm256_castsi256_ps(singles);
    /* The instruction gives INT32_MIN for all that does not fit. */
    vec too_large = _mm256_castps_si256(_mm256_cmp_ps(values, _mm256_set1_ps(0x1p31F), _CMP_GE_OQ));
    vec is_number = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_ORD_Q));
    return vec_and(vec_xor(_mm256_cvttps_epi32(values), too_large), is_number);
}

ALWAYS_INLINE vec vec_multiply_f32(vec a, vec b) {
    return _mm256_castps_si256(_mm256_mul_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)));
}

ALWAYS_INLINE vec vec_divide_f32(vec a, vec b) {
    return _mm256_castps_si256(_mm256_div_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)));
}

/* Towards zero. The lanes must fit in int32. */
ALWAYS_INLINE vec vec_truncate_small_f32(vec singles) {
    return _mm256_cvttps_epi32(_mm256_castsi256_ps(singles));
}

/* The float64 lanes of both as int32, in order and towards zero. What does not fit gives either INT32_MIN or
 * what vec_truncate_f32() would. */
ALWAYS_INLINE vec vec_truncate_roughly_f64(vec first, vec second) {
    return _mm256_set_m128i(_mm256_cvttpd_epi32(_mm256_castsi256_pd(second)),
                            _mm256_cvttpd_epi32(_mm256_castsi256_pd(first)));
}

/* As integers, which orders magnitudes too. */
ALWAYS_INLINE vec vec_max_u32(vec a, vec b) {
    return _mm256_max_epu32(a, b);
}

ALWAYS_INLINE uint32_t vec_largest_u32(vec value) {
    __m128i half = _mm_max_epu32(_mm256_castsi256_si128(value), _mm256_extracti128_si256(value, 1));
    half = _mm_max_epu32(half, _mm_shuffle_epi32(half, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(half, _mm_shuffle_epi32(half, 0xB1)));
}

#endif
