/* The tiers of a cascade, with instructions that compress and expand bytes. */
#include "codec/steps_avx512.h"

#include <assert.h>

_Static_assert((int)REST_SLACK >= (int)WIDE_BYTES, "the rest is read and written a whole vector at a time");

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
            pass_on_rest(_mm512_sub_epi8(rank, digit), _mm512_cmpge_epu8_mask(rank, stop), &rest_end);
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
            if (!step.last)
                rank = add_rest(rank, _mm512_cmpge_epu8_mask(digit, stop), &rest_end);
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
