#include "lookup/translate_avx512.h"

void ISA_NAME(hansa_translate)(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                               uint8_t *out) {
    /* No store can change a copy, so its tables stay in registers. */
    byte_map own;
    memcpy(own.table, map->table, sizeof own.table);
    size_t whole = count - count % WIDE_BYTES;
    if (context && map->uses_context) {
        for (size_t at = 0; at < whole; at += WIDE_BYTES)
            _mm512_storeu_si512(out + at,
                                map_any(&own, _mm512_loadu_si512(in + at), _mm512_loadu_si512(context + at)));
    } else {
        for (size_t at = 0; at < whole; at += WIDE_BYTES)
            _mm512_storeu_si512(out + at, look_up_any(own.table[0], _mm512_loadu_si512(in + at)));
    }
    hansa_translate_scalar(map, in + whole, context ? context + whole : NULL, count - whole, out + whole);
}
