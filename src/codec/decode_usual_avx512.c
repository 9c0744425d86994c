/* As decode_usual_simd.c, with a stretch of elements to a vector. */
#include "codec/steps_avx512.h"
#include "hash/blocks_simd.h"

#include <assert.h>

enum { STRETCHES = HASH_BLOCK_SIZE / 2 / STRETCH };

/* The top bytes of a block of the hash. */
ALWAYS_INLINE void decode_tops(usual_decoder *planes, const map_window *window, wide_vec tops[STRETCHES]) {
    wide_vec any = _mm512_setzero_si512();
    UNROLLED
    for (size_t i = 0; i < STRETCHES; i++) {
        const uint8_t *packed = planes->packed + tier_size(i / PAIRS * GROUP_DIGITS, USUAL_TIER.bits);
        if (i % PAIRS == 0)
            __builtin_prefetch(packed + FETCH_DISTANCE / 2);
        wide_vec digits = unpack_pair(packed, USUAL_TIER.bits, i % PAIRS);
        tops[i] = add_rest(digits, _mm512_cmpeq_epi8_mask(digits, _mm512_set1_epi8(3)), &planes->rest);
        any = _mm512_or_si512(any, tops[i]);
    }
    if (__builtin_expect(_mm512_cmpge_epu8_mask(any, _mm512_set1_epi8(WIDE_BYTES)) != 0, 0)) {
        UNROLLED
        for (size_t i = 0; i < STRETCHES; i++)
            tops[i] = map_any(planes->map, tops[i], wide_load(planes->raw + i * STRETCH));
        return;
    }
    UNROLLED
    for (size_t i = 0; i < STRETCHES; i++)
        tops[i] = map_in_window(window, tops[i], wide_load(planes->raw + i * STRETCH));
}

ALWAYS_INLINE void decode_blocks(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy,
                                 bool copies) {
    usual_decoder planes = *decoder;
    offset_walk walk = *decoder->walk;
    const map_window window = {.tables = {wide_load(planes.map->table[0]), wide_load(planes.map->table[1])}};
    for (size_t at = 0; at < 2 * count; at += HASH_BLOCK_SIZE) {
        wide_vec tops[STRETCHES];
        decode_tops(&planes, &window, tops);
        block_sums sums = {0};
        UNROLLED
        for (size_t i = 0; i < STRETCHES; i++, planes.raw += STRETCH) {
            __builtin_prefetch(planes.raw + FETCH_DISTANCE);
            wide_vec run[2] = {wide_load(planes.raw), tops[i]};
            interleave_bytes(run, 2);
            wide_vec offsets[2];
            take_offsets(&walk, offsets);
            UNROLLED
            for (size_t half = 0; half < 2; half++) {
                size_t byte = at + (2 * i + half) * WIDE_BYTES;
                wide_vec values =
                    _mm512_add_epi16(_mm512_shrdi_epi16(run[half], run[half], 1), offsets[half]);
                wide_store(elements + byte, values);
                add_to_block(&sums, planes.hash, 2 * i + half, 0, values);
                if (copies)
                    _mm512_stream_si512((wide_vec *)(copy.to + byte), wide_load(copy.from + byte));
            }
        }
        end_block(&sums, planes.hash);
        planes.packed += tier_size(HASH_BLOCK_SIZE / 2, USUAL_TIER.bits);
    }
    *decoder = planes;
    *decoder->walk = walk;
}

void ISA_NAME(hansa_decode_usual)(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy) {
    assert(2 * count % HASH_BLOCK_SIZE == 0 && !decoder->map->first);
    if (copy.to)
        decode_blocks(decoder, count, elements, copy, true);
    else
        decode_blocks(decoder, count, elements, copy, false);
}
