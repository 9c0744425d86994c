/* The whole of coding the usual chunk of bfloat16 but its deeper tiers, in one pass over it. */
#include "codec/steps_simd.h"
#include "hash/blocks_simd.h"

#include <assert.h>

enum { BLOCK_ELEMENTS = HASH_BLOCK_SIZE / 2 };

/* Hashes a block of the hash, and gives its planes. */
ALWAYS_INLINE void take_block(const uint8_t *elements, size_t ahead, offset_walk *walk, block_hash *hash,
                              uint8_t *raw, uint8_t *tops) {
    block_sums sums = {0};
    vec row = vec_splat_u16(*walk->row);
    UNROLLED
    for (size_t stripe = 0; stripe < BLOCK_STRIPES; stripe++) {
        size_t first = stripe * VEC_BYTES;
        __builtin_prefetch(elements + 2 * first + FETCH_DISTANCE / 2);
        __builtin_prefetch(elements + 2 * first + ahead, 0, 2);
        if (first % STRETCH == 0) {
            __builtin_prefetch(raw + first + FETCH_DISTANCE / 2, 1);
            row = vec_splat_u16(*walk->row);
        }
        vec pair[2];
        UNROLLED
        for (size_t part = 0; part < 2; part++) {
            vec values = vec_settle(vec_load(elements + 2 * first + part * VEC_BYTES));
            add_to_block(&sums, hash, stripe, part, values);
            values = vec_sub_u16(values, offsets_from(walk, row, first % STRETCH + part * VEC_BYTES / 2));
            pair[part] = vec_rotate_left_u16(values, USUAL_LAYOUT.rotation);
        }
        vec_unzip(pair[0], pair[1], 1, &pair[0], &pair[1]);
        vec_store(raw + first, vec_order_packed(pair[0], 1));
        vec_store(tops + first, vec_order_packed(pair[1], 1));
        if (first % STRETCH)
            pass_stretch(walk);
    }
    end_block(&sums, hash);
}

ALWAYS_INLINE void code_group(usual_encoder *planes, const section_map *section, const uint8_t *tops) {
    vec ranks[8];
    vec any = vec_zero();
    UNROLLED
    for (size_t slot = 0; slot < 8; slot++) {
        vec places = vec_sub_u8(vec_load(tops + slot * VEC_BYTES), section->first);
        any = vec_or(any, places);
        ranks[slot] = look_up_within(section, places, vec_load(planes->raw + slot * VEC_BYTES));
    }
    _Alignas(VEC_BYTES) uint8_t bytes[GROUP_DIGITS];
    if (__builtin_expect(leaves_section(any), 0)) {
        vec_put_all(bytes, ranks, 8, false);
        mend_strays(planes->map, tops, planes->raw, GROUP_DIGITS, bytes);
        UNROLLED
        for (size_t slot = 0; slot < 8; slot++)
            ranks[slot] = vec_load(bytes + slot * VEC_BYTES);
    }
    uint32_t escaping[8];
    vec row = vec_zero();
    const unsigned stop = tier_stop(USUAL_TIER);
    __builtin_prefetch(planes->packed + FETCH_DISTANCE / 4, 1);
    UNROLLED
    for (unsigned slot = 0; slot < 8; slot++) {
        escaping[slot] = vec_top_bits(vec_add_saturated_u8(ranks[slot], vec_splat_u8(128 - stop)));
        vec_store(bytes + (size_t)slot * VEC_BYTES, vec_sub_u8(ranks[slot], vec_splat_u8(stop)));
        pack_digit(vec_min_u8(ranks[slot], vec_splat_u8(stop)), USUAL_TIER.bits, slot, &row, planes->packed);
    }
    planes->rest = vec_compress_store(planes->rest, bytes, escaping, 8);
    planes->packed += tier_size(GROUP_DIGITS, USUAL_TIER.bits);
    planes->raw += GROUP_DIGITS;
}

void ISA_NAME(hansa_encode_usual)(usual_encoder *encoder, const uint8_t *elements, size_t count) {
    assert(2 * count % HASH_BLOCK_SIZE == 0 && encoder->map->sections == 1);
    usual_encoder planes = *encoder;
    offset_walk walk = *encoder->walk;
    const section_map section = load_section(planes.map);
    _Alignas(VEC_BYTES) uint8_t tops[BLOCK_ELEMENTS];
    for (size_t at = 0; at < 2 * count; at += HASH_BLOCK_SIZE) {
        take_block(elements + at, planes.ahead, &walk, planes.hash, planes.raw, tops);
        for (size_t first = 0; first < BLOCK_ELEMENTS; first += GROUP_DIGITS)
            code_group(&planes, &section, tops + first);
    }
    *encoder = planes;
    *encoder->walk = walk;
}
