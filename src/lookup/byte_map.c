#include "lookup/byte_map.h"

#include <assert.h>

/* A shuffle looks up 16 entries, and gives zero for an index with its top bit set. Adding 0x70 - 16 s to an
 * index, with saturation, leaves that bit clear exactly when the index is in section s or below. An index so
 * hits its own section and all later ones, and their differences XOR to its entry. This reaches eight
 * sections, so the upper eight form a second chain. */
void hansa_byte_map_focus(byte_map *map, uint8_t first, unsigned sections) {
    assert(sections >= 1 && sections <= MAX_SECTIONS);
    map->uses_context = memcmp(map->table[0], map->table[1], 256) != 0;
    map->first = first;
    map->sections = sections;
    for (unsigned context = 0; context < 2; context++) {
        const uint8_t *table = map->table[context];
        for (unsigned section = 0; section < sections; section++) {
            bool ends_chain = section + 1 == sections || section + 1 == MAX_SECTIONS / 2;
            for (unsigned i = 0; i < SECTION_SIZE; i++) {
                uint8_t input = (uint8_t)(first + section * SECTION_SIZE + i);
                uint8_t next = ends_chain ? 0 : table[(uint8_t)(input + SECTION_SIZE)];
                map->differences[context][section][i] = table[input] ^ next;
            }
        }
    }
}

uint32_t hansa_fullest_window(const uint32_t counts[256], unsigned span, uint8_t *first) {
    assert(span <= 256);
    uint32_t inside = 0;
    for (unsigned byte = 0; byte < span; byte++)
        inside += counts[byte];
    uint32_t most = 0;
    unsigned best = 0;
    for (unsigned start = 0; start < 256; start++) {
        if (inside > most) {
            most = inside;
            best = start;
        }
        inside += counts[(start + span) % 256] - counts[start];
    }
    *first = (uint8_t)best;
    return most;
}

void hansa_byte_map_focus_on(byte_map *map, const uint32_t counts[256]) {
    uint32_t sampled = 0;
    for (unsigned byte = 0; byte < 256; byte++)
        sampled += counts[byte];
    uint8_t first = 0;
    unsigned sections = 1;
    while (sampled - hansa_fullest_window(counts, sections * SECTION_SIZE, &first) > sampled / STRAY_COST)
        sections++;
    hansa_byte_map_focus(map, first, sections);
}

void hansa_translate_scalar(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                            uint8_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = map->table[context ? context[i] >> 7 : 0][in[i]];
}
