/* Looking up vectors in a map's sections, for loops that translate bytes on their way. An index is a byte
 * minus the map's first. */
#ifndef HANSA_LOOKUP_SECTIONS_SIMD_H
#define HANSA_LOOKUP_SECTIONS_SIMD_H

#include "lookup/translate_simd.h"

/* The limit of `n`, the number of vectors. */
enum { MOST_LOOKED_UP = 4 };

/* XORs in one chain of sections; see hansa_byte_map_focus(). Returns lanes whose top bit marks an index
 * beyond the chain. */
ALWAYS_INLINE vec look_up_chain(const uint8_t (*differences)[SECTION_SIZE], unsigned sections,
                                const vec *index, size_t n, vec *result) {
    vec probe[MOST_LOOKED_UP];
    vec beyond = vec_zero();
    UNROLLED
    for (size_t i = 0; i < n; i++) {
        probe[i] = vec_add_saturated_u8(index[i], vec_splat_u8(0x80 - sections * SECTION_SIZE));
        beyond = vec_or(beyond, probe[i]);
    }
    for (unsigned section = sections; section-- > 0;) {
        vec table = vec_load_table(differences[section]);
        UNROLLED
        for (size_t i = 0; i < n; i++) {
            result[i] = vec_xor(result[i], vec_lookup(table, probe[i]));
            probe[i] = vec_add_saturated_u8(probe[i], vec_splat_u8(SECTION_SIZE));
        }
    }
    return beyond;
}

/* Returns whether any index lies outside the map's sections. */
ALWAYS_INLINE bool look_up_sections(const byte_map *map, unsigned context, unsigned sections,
                                    const vec *index, size_t n, vec *result) {
    enum { CHAIN = MAX_SECTIONS / 2 };
    UNROLLED
    for (size_t i = 0; i < n; i++)
        result[i] = vec_zero();
    if (sections <= CHAIN)
        return vec_any_top_bit(look_up_chain(map->differences[context], sections, index, n, result));
    vec upper[MOST_LOOKED_UP];
    vec beyond = vec_zero();
    UNROLLED
    for (size_t i = 0; i < n; i++) {
        upper[i] = vec_xor(index[i], vec_splat_u8(0x80));
        beyond = vec_or(
            beyond,
            vec_and(index[i], vec_add_saturated_u8(upper[i], vec_splat_u8(256 - sections * SECTION_SIZE))));
    }
    look_up_chain(map->differences[context], CHAIN, index, n, result);
    look_up_chain(map->differences[context] + CHAIN, sections - CHAIN, upper, n, result);
    return vec_any_top_bit(beyond);
}

/* Mends the lanes of one vector whose index lay outside the sections. */
static __attribute__((noinline, unused)) void translate_strays(const byte_map *map, vec index,
                                                               const uint8_t *context, uint8_t *out) {
    uint8_t indices[VEC_BYTES];
    vec_store(indices, index);
    uint32_t strays = vec_top_bits(vec_average_u8(index, vec_splat_u8(255 - map->sections * SECTION_SIZE)));
    for (; strays; strays &= strays - 1) {
        int lane = __builtin_ctz(strays);
        out[lane] = map->table[context ? context[lane] >> 7 : 0][(uint8_t)(indices[lane] + map->first)];
    }
}

#endif
