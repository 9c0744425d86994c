#include "lookup/byte_map.h"

/* A shuffle looks up 16 entries, and gives zero for an index with its top bit set. Adding 0x70 - 16 s to an
 * index, with saturation, leaves that bit clear exactly when the index is in section s or below. An index so
 * hits its own section and all later ones, and their differences XOR to its entry. This reaches eight
 * sections, so the upper eight form a second chain. */
void hansa_byte_map_focus(byte_map *map, uint8_t first, unsigned sections) {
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

void hansa_byte_map_focus_on(byte_map *map, const uint32_t counts[256]) {
    uint32_t sampled = 0;
    for (unsigned symbol = 0; symbol < 256; symbol++)
        sampled += counts[symbol];
    for (unsigned sections = 1; sections < MAX_SECTIONS; sections++) {
        unsigned span = sections * SECTION_SIZE;
        uint32_t inside = 0;
        for (unsigned symbol = 0; symbol < span; symbol++)
            inside += counts[symbol];
        uint32_t most = 0;
        unsigned best_first = 0;
        for (unsigned first = 0; first < 256; first++) {
            if (inside > most) {
                most = inside;
                best_first = first;
            }
            inside += counts[(first + span) % 256] - counts[first];
        }
        if (sampled - most <= sampled / STRAY_COST) {
            hansa_byte_map_focus(map, (uint8_t)best_first, sections);
            return;
        }
    }
    hansa_byte_map_focus(map, 0, MAX_SECTIONS);
}

void hansa_translate_scalar(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count,
                            uint8_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = map->table[context ? context[i] >> 7 : 0][in[i]];
}
