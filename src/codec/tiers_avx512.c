/* The tiers of a cascade, with instructions that compress and expand bytes. A vector holds two slots of a
 * group, one in each half. */
#include "codec/kernels_simd.h"

#include <assert.h>

enum { PAIRS = 4 };

_Static_assert((int)REST_SLACK >= (int)WIDE_BYTES, "the rest is read and written a whole vector at a time");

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

ALWAYS_INLINE size_t encode_groups(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed,
                                   uint8_t *rest, side_fetch fetch) {
    uint8_t *rest_end = rest;
    wide_vec stop = _mm512_set1_epi8((char)(step.last ? 255 : tier_stop(step)));
    wide_vec carried = _mm512_set1_epi8((char)tier_carried_mask(step));
    wide_vec unscale = _mm512_set1_epi64(shift_matrix(-step.scale, 8));
    for (; groups; groups--, packed += (size_t)step.bits * GROUP_LANES) {
        for (size_t line = 0; line < fetch.lines_per_group; line++, fetch.from += CACHE_LINE)
            __builtin_prefetch(fetch.from, 0, 2);
        wide_vec digits[PAIRS];
        UNROLLED
        for (unsigned pair = 0; pair < PAIRS; pair++, ranks += WIDE_BYTES) {
            wide_vec rank = _mm512_loadu_si512(ranks);
            wide_vec digit = _mm512_min_epu8(rank, _mm512_or_si512(stop, _mm512_and_si512(rank, carried)));
            digits[pair] = step.scale ? _mm512_gf2p8affine_epi64_epi8(digit, unscale, 0) : digit;
            if (step.last)
                continue;
            /* Into a register, because Zen 4 compresses to memory in microcode. */
            __mmask64 escaping = _mm512_cmpge_epu8_mask(rank, stop);
            wide_vec remains = _mm512_sub_epi8(rank, digit);
            _mm512_storeu_si512(rest_end, _mm512_mask_compress_epi8(remains, escaping, remains));
            rest_end += _mm_popcnt_u64(escaping);
        }
        pack_group(digits, step.bits, packed);
    }
    return (size_t)(rest_end - rest);
}

size_t ISA_NAME(hansa_encode_tier)(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed,
                                   uint8_t *rest, side_fetch fetch) {
    assert(tier_is_valid(step));
    size_t escapes = 0;
    WITH_CONSTANT_TIER(step, escapes = encode_groups(ranks, groups, CONSTANT_STEP, packed, rest, fetch))
    return escapes;
}

ALWAYS_INLINE size_t decode_groups(const uint8_t *packed, size_t groups, tier step, const uint8_t *rest,
                                   uint8_t *ranks) {
    const uint8_t *rest_end = rest;
    wide_vec stop = _mm512_set1_epi8((char)(tier_stop(step) >> step.scale));
    wide_vec scale = _mm512_set1_epi64(shift_matrix(step.scale, 8));
    for (; groups; groups--, packed += (size_t)step.bits * GROUP_LANES) {
        for (size_t at = 0; at < (size_t)step.bits * GROUP_LANES; at += CACHE_LINE)
            __builtin_prefetch(packed + at + FETCH_DISTANCE);
        UNROLLED
        for (unsigned pair = 0; pair < PAIRS; pair++, ranks += WIDE_BYTES) {
            wide_vec digit = unpack_pair(packed, step.bits, pair);
            wide_vec rank = step.scale ? _mm512_gf2p8affine_epi64_epi8(digit, scale, 0) : digit;
            if (!step.last) {
                __mmask64 escaping = _mm512_cmpge_epu8_mask(digit, stop);
                rank =
                    _mm512_add_epi8(rank, _mm512_maskz_expand_epi8(escaping, _mm512_loadu_si512(rest_end)));
                rest_end += _mm_popcnt_u64(escaping);
            }
            _mm512_storeu_si512(ranks, rank);
        }
    }
    return (size_t)(rest_end - rest);
}

size_t ISA_NAME(hansa_decode_tier)(const uint8_t *packed, size_t groups, tier step, const uint8_t *rest,
                                   uint8_t *ranks) {
    assert(tier_is_valid(step));
    size_t escapes = 0;
    WITH_CONSTANT_TIER(step, escapes = decode_groups(packed, groups, CONSTANT_STEP, rest, ranks))
    return escapes;
}
