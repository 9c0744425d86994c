/* Moving whole cache lines in the ISA's own registers. A `reg` has four lanes of 16 bytes with AVX-512, two
 * with AVX2 and one with NEON, so that 16 of them are never more than the ISA has. */
#ifndef HANSA_SIMD_LINES_H
#define HANSA_SIMD_LINES_H

#include "simd/vector.h"

#ifdef HANSA_TARGET_AVX512
typedef wide_vec reg;

ALWAYS_INLINE reg reg_load(const uint8_t *from) {
    return _mm512_loadu_si512(from);
}

ALWAYS_INLINE void reg_store(uint8_t *to, reg value) {
    _mm512_storeu_si512(to, value);
}

/* As vec_stream(), to an address aligned to the vector. */
ALWAYS_INLINE void reg_stream(uint8_t *to, reg value) {
    _mm512_stream_si512((void *)to, value);
}

/* As vec_zip(), within each lane. */
ALWAYS_INLINE void reg_zip(reg a, reg b, size_t unit, reg *first, reg *second) {
    *first = unit == 1   ? _mm512_unpacklo_epi8(a, b)
             : unit == 2 ? _mm512_unpacklo_epi16(a, b)
             : unit == 4 ? _mm512_unpacklo_epi32(a, b)
                         : _mm512_unpacklo_epi64(a, b);
    *second = unit == 1   ? _mm512_unpackhi_epi8(a, b)
              : unit == 2 ? _mm512_unpackhi_epi16(a, b)
              : unit == 4 ? _mm512_unpackhi_epi32(a, b)
                          : _mm512_unpackhi_epi64(a, b);
}

/* The first `count` bytes of one line, and the rest of another. `count` is under 64, and both are read whole.
 */
ALWAYS_INLINE void line_load_spliced(const uint8_t *head, const uint8_t *rest, size_t count, reg *line) {
    *line = _mm512_mask_blend_epi8(~0ULL << count, reg_load(head), reg_load(rest));
}

/* Reads a line at `at` in each of four runs. Line i of the output gets lane i of each. */
ALWAYS_INLINE void transpose_lanes(uint8_t *to, const uint8_t *const runs[4], int64_t at) {
    UNROLLED
    for (int64_t half = 0; half < CACHE_LINE; half += VEC_BYTES) {
        reg pairs[2];
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            pairs[i] = _mm512_inserti64x4(_mm512_castsi256_si512(vec_load(runs[2 * i] + at + half)),
                                          vec_load(runs[2 * i + 1] + at + half), 1);
        reg_store(to + 4 * half, _mm512_shuffle_i64x2(pairs[0], pairs[1], 0x88));
        reg_store(to + 4 * half + CACHE_LINE, _mm512_shuffle_i64x2(pairs[0], pairs[1], 0xDD));
    }
}
#else
#ifdef HANSA_TARGET_NEON
typedef half_vec reg;
#define reg_load vld1q_u8
#define reg_store vst1q_u8
#define reg_stream vst1q_u8
#define reg_select(mask, clear, set) vbslq_u8(mask, set, clear)

ALWAYS_INLINE void reg_zip(reg a, reg b, size_t unit, reg *first, reg *second) {
    vec zipped[2];
    vec_zip(twice(a), twice(b), unit, &zipped[0], &zipped[1]);
    *first = zipped[0].low;
    *second = zipped[1].low;
}
#else
typedef vec reg;
#define reg_load vec_load
#define reg_store vec_store
#define reg_stream vec_stream
#define reg_select vec_select_by_top_bit
#define reg_zip vec_zip
#endif

ALWAYS_INLINE void line_load_spliced(const uint8_t *head, const uint8_t *rest, size_t count, reg *line) {
    static const uint64_t ones_then_zeros[16] = {~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    const uint8_t *mask = (const uint8_t *)ones_then_zeros + CACHE_LINE - count;
    UNROLLED
    for (size_t at = 0; at < CACHE_LINE; at += sizeof(reg))
        *line++ = reg_select(reg_load(mask + at), reg_load(rest + at), reg_load(head + at));
}

ALWAYS_INLINE void transpose_lanes(uint8_t *to, const uint8_t *const runs[4], int64_t at) {
    UNROLLED
    for (int64_t lane = 0; lane < CACHE_LINE; lane += 16) {
        vec_store(to + 4 * lane, vec_load_halves(runs[0] + at + lane, runs[1] + at + lane));
        vec_store(to + 4 * lane + VEC_BYTES, vec_load_halves(runs[2] + at + lane, runs[3] + at + lane));
    }
}
#endif

enum { REG_BYTES = sizeof(reg), REG_LANES = REG_BYTES / 16, LINE_REGS = CACHE_LINE / REG_BYTES };

ALWAYS_INLINE void line_load(const uint8_t *from, reg *line) {
    UNROLLED
    for (size_t i = 0; i < LINE_REGS; i++)
        line[i] = reg_load(from + i * REG_BYTES);
}

ALWAYS_INLINE void line_put(uint8_t *to, const reg *line, bool streams) {
    UNROLLED
    for (size_t i = 0; i < LINE_REGS; i++)
        if (streams)
            reg_stream(to + i * REG_BYTES, line[i]);
        else
            reg_store(to + i * REG_BYTES, line[i]);
}

#endif
