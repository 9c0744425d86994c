/* Mapping bytes through a table. */
#ifndef HANSA_LOOKUP_BYTE_MAP_H
#define HANSA_LOOKUP_BYTE_MAP_H

#include "core/bytes.h"

enum {
    SECTION_SIZE = 16,
    MAX_SECTIONS = 256 / SECTION_SIZE,
    /* A byte outside a map's sections costs as much time as one more section does for this many bytes. */
    STRAY_COST = 512
};

/* A mapping of bytes, for each of two contexts. Only the table affects results; the rest is for speed. */
typedef struct byte_map {
    uint8_t table[2][256];
    bool uses_context; /* if not, the tables are equal */
    /* Nearly all inputs lie in `sections` runs of 16 values from `first` up, modulo 256. */
    uint8_t first;
    unsigned sections;
    /* Each section of the table, XOR the next one; see hansa_byte_map_focus(). */
    uint8_t differences[2][MAX_SECTIONS][SECTION_SIZE];
} byte_map;

/* Readies a map whose table is filled in. */
void hansa_byte_map_focus(byte_map *map, uint8_t first, unsigned sections);

/* The same, with the fewest sections that leave out hardly any of a sample with these counts. */
void hansa_byte_map_focus_on(byte_map *map, const uint32_t counts[256]);

/* Finds the `span` consecutive bytes, modulo 256, with the greatest total count, and returns that. */
uint32_t hansa_fullest_window(const uint32_t counts[256], unsigned span, uint8_t *first);

/* out[i] = table[top bit of context[i]][in[i]], or table[0] if `context` is NULL. `out` may be `in`. */
typedef void translate_kernel(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                              uint8_t *out);

translate_kernel hansa_translate_scalar;

#endif
