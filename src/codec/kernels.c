#include "codec/kernels.h"

const codec_kernels *hansa_codec_kernels(isa_level level) {
#ifdef HANSA_HAVE_AVX2
    if (level == ISA_AVX2)
        return &hansa_codec_kernels_avx2;
#endif
    (void)level;
    return &hansa_codec_kernels_scalar;
}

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
