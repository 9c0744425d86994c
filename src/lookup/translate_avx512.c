/* Mapping bytes through a whole table in registers, 128 entries to a shuffle. No byte can stray. */
#include "lookup/translate_simd.h"

enum { STEP = sizeof(__m512i), TABLE_PARTS = 256 / STEP };

ALWAYS_INLINE __m512i look_up(const __m512i table[TABLE_PARTS], __m512i bytes) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes),
                                  _mm512_permutex2var_epi8(table[0], bytes, table[1]),
                                  _mm512_permutex2var_epi8(table[2], bytes, table[3]));
}

ALWAYS_INLINE void translate_steps(const byte_map *map, const uint8_t *in, const uint8_t *context,
                                   size_t count, uint8_t *out) {
    __m512i tables[2][TABLE_PARTS];
    UNROLLED
    for (size_t i = 0; i < TABLE_PARTS; i++) {
        tables[0][i] = _mm512_loadu_si512(map->table[0] + i * STEP);
        tables[1][i] = _mm512_loadu_si512(map->table[1] + i * STEP);
    }
    for (size_t at = 0; at < count; at += STEP) {
        __m512i bytes = _mm512_loadu_si512(in + at);
        __m512i result = look_up(tables[0], bytes);
        if (context)
            result = _mm512_mask_blend_epi8(_mm512_movepi8_mask(_mm512_loadu_si512(context + at)), result,
                                            look_up(tables[1], bytes));
        _mm512_storeu_si512(out + at, result);
    }
}

void ISA_NAME(hansa_translate)(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                               uint8_t *out) {
    size_t whole = count - count % STEP;
    if (context && map->uses_context)
        translate_steps(map, in, context, whole, out);
    else
        translate_steps(map, in, NULL, whole, out);
    hansa_translate_scalar(map, in + whole, context ? context + whole : NULL, count - whole, out + whole);
}
