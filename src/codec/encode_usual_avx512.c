/* As encode_usual_simd.c, with a stretch of elements to a vector. */
#include "codec/steps_avx512.h"
#include "hash/blocks_simd.h"

#include <assert.h>

enum { STRETCHES = HASH_BLOCK_SIZE / 2 / STRETCH };

/* Hashes a block of the hash, and gives its planes. */
ALWAYS_INLINE void take_block(const uint8_t *elements, size_t ahead, offset_walk *walk, block_hash *hash,
                              wide_vec lows[STRETCHES], wide_vec tops[STRETCHES]) {
    block_sums sums = {0};
    UNROLLED
    for (size_t i = 0; i < STRETCHES; i++) {
        wide_vec run[2];
        take_offsets(walk, run);
        UNROLLED
        for (size_t half = 0; half < 2; half++, elements += WIDE_BYTES) {
            __builtin_prefetch(elements + FETCH_DISTANCE / 2);
            __builtin_prefetch(elements + ahead, 0, 2);
            wide_vec values = wide_settle(wide_load(elements));
            add_to_block(&sums, hash, 2 * i + half, 0, values);
            values = _mm512_sub_epi16(values, run[half]);
            run[half] = _mm512_shldi_epi16(values, values, 1);
        }
        deal_bytes(run, 2);
        lows[i] = run[0];
        tops[i] = run[1];
    }
    end_block(&sums, hash);
}

ALWAYS_INLINE void rank_tops(const byte_map *map, const map_window *window, const wide_vec lows[STRETCHES],
                             wide_vec tops[STRETCHES]) {
    wide_vec any = _mm512_setzero_si512();
    UNROLLED
    for (size_t i = 0; i < STRETCHES; i++) {
        tops[i] = _mm512_sub_epi8(tops[i], window->first);
        any = _mm512_or_si512(any, tops[i]);
    }
    if (__builtin_expect(_mm512_cmpge_epu8_mask(any, _mm512_set1_epi8(WIDE_BYTES)) != 0, 0)) {
        UNROLLED
        for (size_t i = 0; i < STRETCHES; i++)
            tops[i] = map_any(map, _mm512_add_epi8(tops[i], window->first), lows[i]);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < STRETCHES; i++)
        tops[i] = map_in_window(window, tops[i], lows[i]);
}

void ISA_NAME(hansa_encode_usual)(usual_encoder *encoder, const uint8_t *elements, size_t count) {
    assert(2 * count % HASH_BLOCK_SIZE == 0);
    usual_encoder planes = *encoder;
    offset_walk walk = *encoder->walk;
    const map_window window = window_of(planes.map);
    const wide_vec stop = _mm512_set1_epi8((char)tier_stop(USUAL_TIER));
    for (size_t at = 0; at < 2 * count; at += HASH_BLOCK_SIZE) {
        wide_vec lows[STRETCHES];
        wide_vec tops[STRETCHES];
        take_block(elements + at, planes.ahead, &walk, planes.hash, lows, tops);
        rank_tops(planes.map, &window, lows, tops);
        UNROLLED
        for (size_t i = 0; i < STRETCHES; i++, planes.raw += STRETCH) {
            __builtin_prefetch(planes.raw + FETCH_DISTANCE / 2, 1);
            wide_store(planes.raw, lows[i]);
            pass_on_rest(_mm512_sub_epi8(tops[i], stop), _mm512_cmpge_epu8_mask(tops[i], stop), &planes.rest);
            tops[i] = _mm512_min_epu8(tops[i], stop);
        }
        UNROLLED
        for (size_t i = 0; i < STRETCHES;
             i += PAIRS, planes.packed += tier_size(GROUP_DIGITS, USUAL_TIER.bits)) {
            __builtin_prefetch(planes.packed + FETCH_DISTANCE / 4, 1);
            pack_group(tops + i, USUAL_TIER.bits, planes.packed);
        }
    }
    *encoder = planes;
    *encoder->walk = walk;
}
