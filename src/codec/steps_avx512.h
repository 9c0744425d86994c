/* Steps on vectors of 64 bytes that several kernels take. */
#ifndef HANSA_CODEC_STEPS_AVX512_H
#define HANSA_CODEC_STEPS_AVX512_H

#include "codec/kernels_simd.h"
#include "lookup/translate_avx512.h"

/* A vector holds two slots of a group, one in each half. */
enum { PAIRS = 4 };

/* How far a slot's digit lies above bit 0 of a row. It has bits there if this is between -bits and 8. */
ALWAYS_INLINE int offset_in_row(unsigned slot, unsigned bits, unsigned row) {
    return (int)(slot * bits) - (int)(8 * row);
}

ALWAYS_INLINE bool pair_meets_row(unsigned pair, unsigned bits, unsigned row) {
    return offset_in_row(2 * pair, bits, row) < 8 && offset_in_row(2 * pair + 2, bits, row) > 0;
}

/* The GFNI matrix that shifts a byte left, or right if `left` is negative, and keeps its low `kept` bits.
 * Byte 7 - i of a matrix picks the bit that goes to place i. */
ALWAYS_INLINE long long shift_matrix(int left, unsigned kept) {
    const uint64_t identity = 0x0102040810204080;
    uint64_t matrix = left <= -8 || left >= 8 ? 0 : left < 0 ? identity << 8 * -left : identity >> 8 * left;
    return (long long)(matrix & UINT64_MAX << 8 * (8 - kept));
}

ALWAYS_INLINE wide_vec shift_halves(wide_vec bytes, int first_left, int second_left, unsigned kept) {
    long long first = shift_matrix(first_left, kept);
    long long second = shift_matrix(second_left, kept);
    return _mm512_gf2p8affine_epi64_epi8(
        bytes, _mm512_setr_epi64(first, first, first, first, second, second, second, second), 0);
}

ALWAYS_INLINE void pack_group(const wide_vec digits[PAIRS], unsigned bits, uint8_t *packed) {
    UNROLLED
    for (unsigned row = 0; row < bits; row++, packed += GROUP_LANES) {
        wide_vec parts = _mm512_setzero_si512();
        UNROLLED
        for (unsigned pair = 0; pair < PAIRS; pair++)
            if (pair_meets_row(pair, bits, row))
                parts = _mm512_or_si512(parts, shift_halves(digits[pair], offset_in_row(2 * pair, bits, row),
                                                            offset_in_row(2 * pair + 1, bits, row), 8));
        vec_store(packed, vec_or(_mm512_castsi512_si256(parts), _mm512_extracti64x4_epi64(parts, 1)));
    }
}

ALWAYS_INLINE wide_vec unpack_pair(const uint8_t *packed, unsigned bits, unsigned pair) {
    wide_vec digits = _mm512_setzero_si512();
    UNROLLED
    for (unsigned row = 0; row < bits; row++, packed += GROUP_LANES)
        if (pair_meets_row(pair, bits, row))
            digits = _mm512_or_si512(digits, shift_halves(_mm512_broadcast_i64x4(vec_load(packed)),
                                                          -offset_in_row(2 * pair, bits, row),
                                                          -offset_in_row(2 * pair + 1, bits, row), bits));
    return digits;
}

ALWAYS_INLINE void deal_bytes(wide_vec *run, size_t width) {
    wide_vec even = _mm512_add_epi8(byte_places(), byte_places());
    wide_vec odd = _mm512_add_epi8(even, _mm512_set1_epi8(1));
    wide_vec dealt[MAX_PLANES];
    UNROLLED
    for (size_t i = 0; i < width; i++)
        dealt[i] =
            _mm512_permutex2var_epi8(run[2 * i % width], i < width / 2 ? even : odd, run[2 * i % width + 1]);
    UNROLLED
    for (size_t i = 0; i < width; i++)
        run[i] = dealt[i];
}

ALWAYS_INLINE void interleave_bytes(wide_vec *run, size_t width) {
    wide_vec pairs = _mm512_srli_epi16(_mm512_and_si512(byte_places(), _mm512_set1_epi8(~1)), 1);
    wide_vec early = _mm512_add_epi8(pairs, _mm512_set1_epi16(WIDE_BYTES << 8));
    wide_vec late = _mm512_add_epi8(early, _mm512_set1_epi8(WIDE_BYTES / 2));
    wide_vec mixed[MAX_PLANES];
    UNROLLED
    for (size_t i = 0; i < width; i++)
        mixed[i] = _mm512_permutex2var_epi8(run[i / 2], i % 2 ? late : early, run[i / 2 + width / 2]);
    UNROLLED
    for (size_t i = 0; i < width; i++)
        run[i] = mixed[i];
}

/* Appends the lanes that escape. Through a register, because Zen 4 compresses to memory in microcode. */
ALWAYS_INLINE void pass_on_rest(wide_vec remains, __mmask64 escaping, uint8_t **rest) {
    wide_store(*rest, _mm512_mask_compress_epi8(remains, escaping, remains));
    *rest += _mm_popcnt_u64(escaping);
}

/* Adds the bytes at *rest to the lanes that escape, and advances it. The form of the instruction that zeroes
 * the other lanes waits on Zen 4 and 5 for whatever its register held before. */
ALWAYS_INLINE wide_vec add_rest(wide_vec digits, __mmask64 escaping, const uint8_t **rest) {
    wide_vec bytes = wide_load(*rest);
    *rest += _mm_popcnt_u64(escaping);
    return _mm512_mask_add_epi8(digits, escaping, digits, _mm512_mask_expand_epi8(bytes, escaping, bytes));
}

/* The offsets of the walk's stretch. It then moves on. */
ALWAYS_INLINE void take_offsets(offset_walk *walk, wide_vec offsets[2]) {
    wide_vec row = _mm512_set1_epi16((short)*walk->row);
    offsets[0] = _mm512_add_epi16(row, wide_load(walk->columns));
    offsets[1] = _mm512_add_epi16(row, wide_load(walk->columns + STRETCH / 2));
    pass_stretch(walk);
}

#endif
