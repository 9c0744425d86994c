/* The whole of decoding the usual chunk of bfloat16, in one loop. Apart, the tier is bound by its shuffles,
 * the hash by its chain of additions and the join by memory, and each leaves the others' units idle. */
#include "codec/steps_simd.h"
#include "hash/blocks_simd.h"

#include <assert.h>

/* The top bytes of a group. */
ALWAYS_INLINE void decode_tops(usual_decoder *planes, const section_map *section,
                               uint8_t tops[GROUP_DIGITS]) {
    _Alignas(VEC_BYTES) uint8_t ranks[GROUP_DIGITS];
    vec any = vec_zero();
    __builtin_prefetch(planes->packed + FETCH_DISTANCE / 2);
    UNROLLED
    for (size_t at = 0; at < GROUP_DIGITS; at += VEC_BYTES) {
        vec digits = unpack_digit(planes->packed, USUAL_TIER.bits, (unsigned)(at / VEC_BYTES));
        vec sum = vec_add_u8(
            digits, vec_expand_flagged(&planes->rest, vec_sub_saturated_u8(digits, vec_splat_u8(2))));
        any = vec_or(any, sum);
        vec_store(ranks + at, sum);
        vec_store(tops + at, look_up_within(section, sum, vec_load(planes->raw + at)));
    }
    if (__builtin_expect(leaves_section(any), 0))
        mend_strays(planes->map, ranks, planes->raw, GROUP_DIGITS, tops);
    planes->packed += tier_size(GROUP_DIGITS, USUAL_TIER.bits);
    planes->raw += GROUP_DIGITS;
}

/* Joins, stores and hashes a block of the hash. */
ALWAYS_INLINE void emit_block(const uint8_t *raw, const uint8_t *tops, offset_walk *walk, block_hash *hash,
                              uint8_t *elements, side_copy copy, bool copies) {
    block_sums sums = {0};
    vec row = vec_splat_u16(*walk->row);
    UNROLLED
    for (size_t stripe = 0; stripe < BLOCK_STRIPES; stripe++) {
        size_t first = stripe * VEC_BYTES;
        vec pair[2];
        vec_zip(vec_order_for_zips(vec_load(raw + first), 1), vec_order_for_zips(vec_load(tops + first), 1),
                1, &pair[0], &pair[1]);
        if (first % STRETCH == 0) {
            __builtin_prefetch(raw + first + FETCH_DISTANCE);
            row = vec_splat_u16(*walk->row);
        }
        UNROLLED
        for (size_t part = 0; part < 2; part++) {
            pair[part] = vec_add_u16(vec_rotate_left_u16(pair[part], 16 - USUAL_LAYOUT.rotation),
                                     offsets_from(walk, row, first % STRETCH + part * VEC_BYTES / 2));
            vec_store(elements + 2 * first + part * VEC_BYTES, pair[part]);
            add_to_block(&sums, hash, stripe, part, pair[part]);
        }
        if (copies)
            vec_stream_line(copy.to + 2 * first, copy.from + 2 * first);
        if (first % STRETCH)
            pass_stretch(walk);
    }
    end_block(&sums, hash);
}

ALWAYS_INLINE void decode_blocks(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy,
                                 bool copies) {
    enum { BLOCK_ELEMENTS = HASH_BLOCK_SIZE / 2 };
    usual_decoder planes = *decoder;
    offset_walk walk = *decoder->walk;
    const section_map section = load_section(planes.map);
    _Alignas(VEC_BYTES) uint8_t tops[BLOCK_ELEMENTS];
    for (size_t at = 0; at < 2 * count; at += HASH_BLOCK_SIZE) {
        for (size_t first = 0; first < BLOCK_ELEMENTS; first += GROUP_DIGITS)
            decode_tops(&planes, &section, tops + first);
        emit_block(planes.raw - BLOCK_ELEMENTS, tops, &walk, planes.hash, elements + at,
                   copies ? (side_copy){copy.from + at, copy.to + at} : NO_COPY, copies);
    }
    *decoder = planes;
    *decoder->walk = walk;
}

void ISA_NAME(hansa_decode_usual)(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy) {
    assert(2 * count % HASH_BLOCK_SIZE == 0 && !decoder->map->first && decoder->map->sections == 1);
    if (copy.to)
        decode_blocks(decoder, count, elements, copy, true);
    else
        decode_blocks(decoder, count, elements, copy, false);
}
