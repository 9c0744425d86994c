/* Mapping bytes through a table of up to 256 entries, 16 to a shuffle. */
#include "lookup/sections_simd.h"

#include <assert.h>

/* Vectors translated together, so that they share each table load and the loop over sections. */
enum { BATCH = MOST_LOOKED_UP, BATCH_BYTES = BATCH * VEC_BYTES };

ALWAYS_INLINE void translate_batches(const byte_map *map, unsigned sections, const uint8_t *in,
                                     const uint8_t *context, size_t count, uint8_t *out) {
    vec first = vec_splat_u8(map->first);
    for (size_t at = 0; at < count; at += BATCH_BYTES) {
        vec index[BATCH];
        vec result[BATCH];
        UNROLLED
        for (size_t i = 0; i < BATCH; i++)
            index[i] = vec_sub_u8(vec_load(in + at + i * VEC_BYTES), first);
        bool strayed = look_up_sections(map, 0, sections, index, BATCH, result);
        if (context) {
            vec other[BATCH];
            look_up_sections(map, 1, sections, index, BATCH, other);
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
