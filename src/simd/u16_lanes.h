/* Lanes of 16 bits in the widest register of an ISA, or of the baseline. C's operators work on them, and
 * these are the operations that C lacks. For a *_loops.c file, where the compiler would not find them by
 * itself. */
#ifndef HANSA_SIMD_U16_LANES_H
#define HANSA_SIMD_U16_LANES_H

#include "simd/loops.h"

#if defined(HANSA_TARGET_AVX512)
enum { U16_LANES = 32 };
#elif defined(HANSA_TARGET_AVX2)
enum { U16_LANES = 16 };
#else
enum { U16_LANES = 8 };
#endif

typedef uint16_t u16_lanes __attribute__((vector_size(2 * U16_LANES)));
typedef int16_t i16_lanes __attribute__((vector_size(2 * U16_LANES)));

ALWAYS_INLINE u16_lanes lanes_load(const void *from) {
    u16_lanes value;
    memcpy(&value, from, sizeof value);
    return value;
}

ALWAYS_INLINE void lanes_store(void *to, u16_lanes value) {
    memcpy(to, &value, sizeof value);
}

#if defined(HANSA_TARGET_AVX512)

ALWAYS_INLINE u16_lanes lanes_load_bytes(const uint8_t *from) {
    return (u16_lanes)_mm512_cvtepu8_epi16(vec_load(from));
}

ALWAYS_INLINE void lanes_store_bytes(uint8_t *to, const u16_lanes two[2]) {
    wide_vec packed = _mm512_packus_epi16((wide_vec)two[0], (wide_vec)two[1]);
    _mm512_storeu_si512(to, _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed));
}

/* 0, 1, 2 and so on. */
ALWAYS_INLINE u16_lanes lane_numbers(void) {
    return (u16_lanes)_mm512_cvtepu8_epi16(_mm512_castsi512_si256(byte_places()));
}

ALWAYS_INLINE u16_lanes lanes_pick(u16_lanes first, u16_lanes second, u16_lanes numbers) {
    return (u16_lanes)_mm512_permutex2var_epi16((wide_vec)first, (wide_vec)numbers, (wide_vec)second);
}

ALWAYS_INLINE u16_lanes lanes_load_pairs(const uint8_t *from, u16_lanes *low) {
    *low = lanes_pick(lanes_load(from), lanes_load(from + WIDE_BYTES), 2 * lane_numbers());
    return lanes_pick(lanes_load(from), lanes_load(from + WIDE_BYTES), 2 * lane_numbers() + 1);
}

ALWAYS_INLINE void lanes_store_pairs(uint8_t *to, u16_lanes low, u16_lanes high) {
    u16_lanes numbers = lane_numbers() >> 1 | (lane_numbers() & 1) << 5;
    lanes_store(to, lanes_pick(low, high, numbers));
    lanes_store(to + WIDE_BYTES, lanes_pick(low, high, numbers + U16_LANES / 2));
}

ALWAYS_INLINE u16_lanes lanes_where(u16_lanes test, u16_lanes value) {
    return (u16_lanes)_mm512_maskz_mov_epi16(_mm512_test_epi16_mask((wide_vec)test, (wide_vec)test),
                                             (wide_vec)value);
}

ALWAYS_INLINE u16_lanes lanes_excess(u16_lanes a, u16_lanes b) {
    return (u16_lanes)_mm512_subs_epu16((wide_vec)a, (wide_vec)b);
}

ALWAYS_INLINE bool lanes_any(u16_lanes value) {
    return _mm512_test_epi16_mask((wide_vec)value, (wide_vec)value);
}

#elif defined(HANSA_TARGET_AVX2)

ALWAYS_INLINE u16_lanes lanes_load_bytes(const uint8_t *from) {
    return (u16_lanes)vec_load_widened(from, 1, 2, false);
}

ALWAYS_INLINE void lanes_store_bytes(uint8_t *to, const u16_lanes two[2]) {
    vec_store(to, vec_narrow_u16((vec)two[0], (vec)two[1]));
}

ALWAYS_INLINE u16_lanes lanes_load_pairs(const uint8_t *from, u16_lanes *low) {
    vec run[2];
    vec_load_run(from, run, 2);
    vec_unzip(run[0], run[1], 2, &run[0], &run[1]);
    *low = (u16_lanes)run[0];
    return (u16_lanes)run[1];
}

ALWAYS_INLINE void lanes_store_pairs(uint8_t *to, u16_lanes low, u16_lanes high) {
    vec run[2];
    vec_zip((vec)low, (vec)high, 2, &run[0], &run[1]);
    vec_store_run(to, run, 2);
}

ALWAYS_INLINE u16_lanes lanes_where(u16_lanes test, u16_lanes value) {
    return (u16_lanes)_mm256_sign_epi16((vec)value, (vec)test);
}

ALWAYS_INLINE u16_lanes lanes_excess(u16_lanes a, u16_lanes b) {
    return (u16_lanes)vec_sub_saturated_u16((vec)a, (vec)b);
}

ALWAYS_INLINE bool lanes_any(u16_lanes value) {
    return !vec_is_zero((vec)value);
}

#else

typedef uint8_t byte_lanes __attribute__((vector_size(U16_LANES)));

/* A byte into each lane. */
ALWAYS_INLINE u16_lanes lanes_load_bytes(const uint8_t *from) {
#ifdef HANSA_TARGET_NEON
    return (u16_lanes)vmovl_u8(vld1_u8(from));
#else
    byte_lanes bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, u16_lanes);
#endif
}

/* As signed numbers, clamped to 0 to 255. */
ALWAYS_INLINE void lanes_store_bytes(uint8_t *to, const u16_lanes two[2]) {
#ifdef HANSA_TARGET_NEON
    vst1q_u8(to, vqmovun_high_s16(vqmovun_s16((int16x8_t)two[0]), (int16x8_t)two[1]));
#else
    for (size_t i = 0; i < 2; i++) {
        i16_lanes value = (i16_lanes)two[i];
        byte_lanes bytes = __builtin_convertvector((value | (value > 255)) & (value > 0), byte_lanes);
        memcpy(to + i * sizeof bytes, &bytes, sizeof bytes);
    }
#endif
}

/* Gives the low halves of as many u32 as there are lanes, and returns the high ones. */
ALWAYS_INLINE u16_lanes lanes_load_pairs(const uint8_t *from, u16_lanes *low) {
    u16_lanes a = lanes_load(from);
    u16_lanes b = lanes_load(from + sizeof a);
    *low = (u16_lanes){a[0], a[2], a[4], a[6], b[0], b[2], b[4], b[6]};
    return (u16_lanes){a[1], a[3], a[5], a[7], b[1], b[3], b[5], b[7]};
}

ALWAYS_INLINE void lanes_store_pairs(uint8_t *to, u16_lanes low, u16_lanes high) {
    lanes_store(to, (u16_lanes){low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3]});
    lanes_store(to + sizeof low,
                (u16_lanes){low[4], high[4], low[5], high[5], low[6], high[6], low[7], high[7]});
}

/* `value` where `test`, which is below 2^15, is not 0; elsewhere 0. */
ALWAYS_INLINE u16_lanes lanes_where(u16_lanes test, u16_lanes value) {
    return value & (u16_lanes)(test != 0);
}

/* a - b, or 0 if that is less. */
ALWAYS_INLINE u16_lanes lanes_excess(u16_lanes a, u16_lanes b) {
    return (a - b) & (u16_lanes)(a > b);
}

ALWAYS_INLINE bool lanes_any(u16_lanes value) {
    uint64_t halves[2];
    memcpy(halves, &value, sizeof halves);
    return halves[0] | halves[1];
}

#endif

ALWAYS_INLINE u16_lanes lanes_splat(unsigned value) {
    return (u16_lanes){0} + (uint16_t)value;
}

#endif
