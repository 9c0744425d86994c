/* Vector operations on float32 lanes, on NEON. Include "simd/vector.h". */
#ifndef HANSA_SIMD_NEON_FLOAT_H
#define HANSA_SIMD_NEON_FLOAT_H

#include "simd/neon.h"

/* The mode is the control register, which is 0 by default, and above it the flags. */
ALWAYS_INLINE uint64_t vec_enter_default_float_mode(void) {
    uint64_t control = 0;
    uint64_t flags = 0;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags) : : "memory");
    if (control)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
    return flags << 32 | control;
}

ALWAYS_INLINE void vec_restore_float_mode(uint64_t mode) {
    if (mode & UINT32_MAX)
        __asm__ volatile("msr fpcr, %0" : : "r"(mode & UINT32_MAX) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(mode >> 32) : "memory");
}

ALWAYS_INLINE vec vec_load_f16(const uint8_t *from) {
    float16x8_t halves = (float16x8_t)vld1q_u8(from);
    return (vec){(half_vec)vcvt_f32_f16(vget_low_f16(halves)), (half_vec)vcvt_high_f32_f16(halves)};
}

ALWAYS_INLINE vec vec_load_bf16(const uint8_t *from) {
    uint16x8_t halves = (uint16x8_t)vld1q_u8(from);
    return (vec){(half_vec)vzip1q_u16(vdupq_n_u16(0), halves), (half_vec)vzip2q_u16(vdupq_n_u16(0), halves)};
}

ALWAYS_INLINE float16x8_t round_to_halves(float32x4_t first, float32x4_t second) {
    return vcvt_high_f16_f32(vcvt_f16_f32(first), second);
}

ALWAYS_INLINE vec vec_round_to_f16(vec first, vec second) {
    return ON_BOTH(round_to_halves, float32x4_t, low_halves_of(first, second), high_halves_of(first, second));
}

ALWAYS_INLINE uint32x4_t either_is_nan(float32x4_t a, float32x4_t b) {
    return vmvnq_u32(vandq_u32(vceqq_f32(a, a), vceqq_f32(b, b)));
}

LANEWISE(vec_either_is_nan, float32x4_t, either_is_nan)
LANEWISE(vec_multiply_f32, float32x4_t, vmulq_f32)
LANEWISE(vec_divide_f32, float32x4_t, vdivq_f32)
LANEWISE(vec_max_u32, uint32x4_t, vmaxq_u32)

ALWAYS_INLINE vec vec_f32_from_i32(vec integers) {
    return ON_HALVES(vcvtq_f32_s32, int32x4_t, integers);
}

ALWAYS_INLINE vec vec_truncate_f32(vec singles) {
    return ON_HALVES(vcvtq_s32_f32, float32x4_t, singles);
}

#define vec_truncate_small_f32 vec_truncate_f32

ALWAYS_INLINE int32x4_t truncate_doubles(float64x2_t first, float64x2_t second) {
    return vqmovn_high_s64(vqmovn_s64(vcvtq_s64_f64(first)), vcvtq_s64_f64(second));
}

ALWAYS_INLINE vec vec_truncate_roughly_f64(vec first, vec second) {
    return ON_BOTH(truncate_doubles, float64x2_t, low_halves_of(first, second),
                   high_halves_of(first, second));
}

ALWAYS_INLINE uint32_t vec_largest_u32(vec value) {
    return vmaxvq_u32(vmaxq_u32((uint32x4_t)value.low, (uint32x4_t)value.high));
}

#endif
