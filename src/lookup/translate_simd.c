/* Mapping bytes through a table of up to 256 entries, 16 to a shuffle. */
#include "lookup/translate_simd.h"

#include <assert.h>

/* Vectors translated together, so that they share each table load and the loop over sections. */
enum { BATCH = 4, BATCH_BYTES = BATCH * VEC_BYTES };

/* XORs in one chain of sections; see hansa_byte_map_focus(). Returns lanes whose top bit marks an index
 * beyond the chain. */
ALWAYS_INLINE vec look_up_chain(const uint8_t (*differences)[SECTION_SIZE], unsigned sections,
                                const vec *index, vec *result) {
    vec probe[BATCH];
    vec beyond = vec_zero();
    UNROLLED
    for (size_t i = 0; i < BATCH; i++) {
        probe[i] = vec_add_saturated_u8(index[i], vec_splat_u8(0x80 - sections * SECTION_SIZE));
        beyond = vec_or(beyond, probe[i]);
    }
    for (unsigned section = sections; section-- > 0;) {
        vec table = vec_load_table(differences[section]);
        UNROLLED
        for (size_t i = 0; i < BATCH; i++) {
            result[i] = vec_xor(result[i], vec_lookup(table, probe[i]));
            probe[i] = vec_add_saturated_u8(probe[i], vec_splat_u8(SECTION_SIZE));
        }
    }
    return beyond;
}

/* Returns whether any index lies outside the map's sections. */
ALWAYS_INLINE bool look_up(const byte_map *map, unsigned context, unsigned sections, const vec *index,
                           vec *result) {
    enum { CHAIN = MAX_SECTIONS / 2 };
    UNROLLED
    for (size_t i = 0; i < BATCH; i++)
        result[i] = vec_zero();
    if (sections <= CHAIN)
        return vec_any_top_bit(look_up_chain(map->differences[context], sections, index, result));
    vec upper[BATCH];
    vec beyond = vec_zero();
    UNROLLED
    for (size_t i = 0; i < BATCH; i++) {
        upper[i] = vec_xor(index[i], vec_splat_u8(0x80));
        beyond = vec_or(
            beyond,
            vec_and(index[i], vec_add_saturated_u8(upper[i], vec_splat_u8(256 - sections * SECTION_SIZE))));
    }
    look_up_chain(map->differences[context], CHAIN, index, result);
    look_up_chain(map->differences[context] + CHAIN, sections - CHAIN, upper, result);
    return vec_any_top_bit(beyond);
}

/* Mends the lanes of one vector whose index lay outside the sections. */
static __attribute__((noinline)) void translate_strays(const byte_map *map, vec index, const uint8_t *context,
                                                       uint8_t *out) {
    uint8_t indices[VEC_BYTES];
    vec_store(indices, index);
    uint32_t strays = vec_top_bits(vec_average_u8(index, vec_splat_u8(255 - map->sections * SECTION_SIZE)));
    for (; strays; strays &= strays - 1) {
        int lane = __builtin_ctz(strays);
        out[lane] = map->table[context ? context[lane] >> 7 : 0][(uint8_t)(indices[lane] + map->first)];
    }
}

ALWAYS_INLINE void translate_batches(const byte_map *map, unsigned sections, const uint8_t *in,
                                     const uint8_t *context, size_t count, uint8_t *out) {
    vec first = vec_splat_u8(map->first);
    for (size_t at = 0; at < count; at += BATCH_BYTES) {
        vec index[BATCH];
        vec result[BATCH];
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            index[i] = vec_sub_u8(vec_load(in + at + i * VEC_BYTES), first);
        bool strayed = look_up(map, 0, sections, index, result);
        if (context) {
            vec other[BATCH];
            look_up(map, 1, sections, index, other);
            UNROLLED
            for (size_t i = 0; i < BATCH; i++)
                result[i] =
                    vec_select_by_top_bit(vec_load(context + at + i * VEC_BYTES), result[i], other[i]);
        }
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            vec_store(out + at + i * VEC_BYTES, result[i]);
        if (__builtin_expect(strayed, 0)) {
            UNROLLED
            for (size_t i = 0; i < BATCH; i++)
                translate_strays(map, index[i], context ? context + at + i * VEC_BYTES : NULL,
                                 out + at + i * VEC_BYTES);
        }
    }
}

void ISA_NAME(hansa_translate)(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                               uint8_t *out) {
    assert(map->sections >= 1 && map->sections <= MAX_SECTIONS);
    size_t whole = count - count % BATCH_BYTES;
    if (context && map->uses_context)
        translate_batches(map, map->sections, in, context, whole, out);
    else if (map->sections == 1)
        translate_batches(map, 1, in, NULL, whole, out);
    else if (map->sections == 2)
        translate_batches(map, 2, in, NULL, whole, out);
    else
        translate_batches(map, map->sections, in, NULL, whole, out);
    hansa_translate_scalar(map, in + whole, context ? context + whole : NULL, count - whole, out + whole);
}
