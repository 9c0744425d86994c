/* Mapping 64 bytes at a time, with shuffles that reach 64 or 128 entries. */
#ifndef HANSA_LOOKUP_TRANSLATE_AVX512_H
#define HANSA_LOOKUP_TRANSLATE_AVX512_H

#include "lookup/translate_simd.h"

ALWAYS_INLINE wide_vec look_up_any(const uint8_t table[256], wide_vec bytes) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), wide_lookup_128(table, bytes),
                                  wide_lookup_128(table + 128, bytes));
}

/* For a loop that works in vectors of 32 bytes. */
ALWAYS_INLINE void look_up_pair(const uint8_t table[256], const vec bytes[2], vec result[2]) {
    wide_vec found = look_up_any(table, _mm512_inserti64x4(_mm512_castsi256_si512(bytes[0]), bytes[1], 1));
    result[0] = _mm512_castsi512_si256(found);
    result[1] = _mm512_extracti64x4_epi64(found, 1);
}

ALWAYS_INLINE wide_vec map_any(const byte_map *map, wide_vec bytes, wide_vec context) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(context), look_up_any(map->table[0], bytes),
                                  look_up_any(map->table[1], bytes));
}

/* The entries for the 64 bytes from the map's first, which hold nearly all exponents. */
typedef struct map_window {
    wide_vec first;
    wide_vec tables[2];
} map_window;

ALWAYS_INLINE map_window window_of(const byte_map *map) {
    wide_vec first = _mm512_set1_epi8((char)map->first);
    wide_vec bytes = _mm512_add_epi8(first, byte_places());
    return (map_window){first, {look_up_any(map->table[0], bytes), look_up_any(map->table[1], bytes)}};
}

/* `places` count from the window's first. */
ALWAYS_INLINE wide_vec map_in_window(const map_window *window, wide_vec places, wide_vec context) {
    return _mm512_mask_permutexvar_epi8(_mm512_permutexvar_epi8(places, window->tables[0]),
                                        _mm512_movepi8_mask(context), places, window->tables[1]);
}

ALWAYS_INLINE wide_vec map_bytes(const byte_map *map, const map_window *window, wide_vec bytes,
                                 wide_vec context) {
    wide_vec places = _mm512_sub_epi8(bytes, window->first);
    if (__builtin_expect(_mm512_cmpge_epu8_mask(places, _mm512_set1_epi8(WIDE_BYTES)) != 0, 0))
        return map_any(map, bytes, context);
    return map_in_window(window, places, context);
}

#endif
