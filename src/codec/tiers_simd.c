/* The tiers of a cascade. */
#include "codec/steps_simd.h"

#include <assert.h>

_Static_assert((int)VEC_BYTES == (int)GROUP_LANES, "a row of a group is one vector");

/* Packs digits, and notes for each vector which ranks escape and what remains of them. */
ALWAYS_INLINE void cut_digits(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed,
                              uint8_t *remains, uint32_t *escaping) {
    vec stop = vec_splat_u8(step.last ? 255 : tier_stop(step));
    vec carried = vec_splat_u8(tier_carried_mask(step));
    /* The average of a rank and this reaches 128 exactly when the rank reaches the stop. */
    vec stop_complement = vec_xor(stop, vec_splat_u8(255));
    for (; groups; groups--, packed += (size_t)step.bits * GROUP_LANES) {
        vec row = vec_zero();
        UNROLLED
        for (unsigned slot = 0; slot < 8; slot++, ranks += VEC_BYTES, remains += VEC_BYTES) {
            vec rank = vec_load(ranks);
            vec digit = vec_min_u8(rank, vec_or(stop, vec_and(rank, carried)));
            *escaping++ = vec_top_bits(vec_average_u8(rank, stop_complement));
            vec_store(remains, vec_sub_u8(rank, digit));
            pack_digit(vec_shift_right_u16(digit, step.scale), step.bits, slot, &row, packed);
        }
    }
}

/* Two tight passes over a batch take 9 cycles a vector on Zen 3, where one loop that does both takes 15. */
size_t ISA_NAME(hansa_encode_tier)(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed,
                                   uint8_t *rest, side_fetch fetch) {
    assert(tier_is_valid(step));
    enum { BATCH_GROUPS = 8 };
    _Alignas(VEC_BYTES) uint8_t remains[BATCH_GROUPS * GROUP_DIGITS];
    uint32_t escaping[BATCH_GROUPS * 8];
    uint8_t *rest_end = rest;
    for (size_t batch = 0; groups; groups -= batch) {
        batch = min_u64(groups, BATCH_GROUPS);
        WITH_CONSTANT_TIER(step, cut_digits(ranks, batch, CONSTANT_STEP, packed, remains, escaping))
        ranks += batch * GROUP_DIGITS;
        packed += batch * step.bits * GROUP_LANES;
        for (size_t group = 0; group < batch && !step.last; group++) {
            for (size_t line = 0; line < fetch.lines_per_group; line++, fetch.from += CACHE_LINE)
                __builtin_prefetch(fetch.from, 0, 2);
            rest_end = vec_compress_store(rest_end, remains + group * GROUP_DIGITS, escaping + group * 8, 8);
        }
    }
    return (size_t)(rest_end - rest);
}

ALWAYS_INLINE size_t decode_groups(const uint8_t *packed, size_t groups, tier step, const uint8_t *rest,
                                   uint8_t *ranks) {
    const uint8_t *rest_end = rest;
    vec below_stop = vec_splat_u8((tier_stop(step) >> step.scale) - 1);
    for (; groups; groups--, packed += (size_t)step.bits * GROUP_LANES) {
        for (size_t at = 0; at < (size_t)step.bits * GROUP_LANES; at += CACHE_LINE)
            __builtin_prefetch(packed + at + FETCH_DISTANCE);
        UNROLLED
        for (unsigned slot = 0; slot < 8; slot++, ranks += VEC_BYTES) {
            vec digit = unpack_digit(packed, step.bits, slot);
            vec rank = vec_shift_left_u16(digit, step.scale);
            vec flags = step.bits == 1 ? digit : vec_sub_saturated_u8(digit, below_stop);
            if (step.escape_bits)
                flags = vec_min_u8(flags, vec_splat_u8(1));
            if (!step.last)
                rank = vec_add_u8(rank, vec_expand_flagged(&rest_end, flags));
            vec_store(ranks, rank);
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
