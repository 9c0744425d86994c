/* Steps on one vector that several kernels take. */
#ifndef HANSA_CODEC_STEPS_SIMD_H
#define HANSA_CODEC_STEPS_SIMD_H

#include "codec/kernels_simd.h"

/* A lane's eight digits lie back to back in its `bits` bytes, one byte in each row. Shifts move 16 bits at a
 * time, so a mask drops what would cross from the neighbouring byte. `row` carries the row being filled. */
ALWAYS_INLINE void pack_digit(vec digit, unsigned bits, unsigned slot, vec *row, uint8_t *packed) {
    unsigned shift = slot * bits % 8;
    vec low = shift + bits > 8 ? vec_and(digit, vec_splat_u8(0xFFU >> shift)) : digit;
    *row = shift ? vec_or(*row, vec_shift_left_u16(low, shift)) : low;
    if (shift + bits >= 8)
        vec_store(packed + (size_t)(slot * bits / 8) * VEC_BYTES, *row);
    if (shift + bits > 8)
        *row = vec_shift_right_u16(vec_xor(digit, low), 8 - shift);
}

ALWAYS_INLINE vec unpack_digit(const uint8_t *packed, unsigned bits, unsigned slot) {
    const uint8_t *row = packed + (size_t)(slot * bits / 8) * VEC_BYTES;
    unsigned shift = slot * bits % 8;
    unsigned mask = (1U << bits) - 1;
    vec digit = vec_and(vec_shift_right_u16(vec_load(row), shift), vec_splat_u8(mask & 0xFFU >> shift));
    if (shift + bits <= 8)
        return digit;
    vec high = vec_shift_left_u16(vec_load(row + VEC_BYTES), 8 - shift);
    return vec_or(digit, vec_and(high, vec_splat_u8(mask & 0xFFU << (8 - shift))));
}

typedef struct section_map {
    vec first;
    vec tables[2];
} section_map;

ALWAYS_INLINE section_map load_section(const byte_map *map) {
    if (!map)
        return (section_map){vec_zero(), {vec_zero(), vec_zero()}};
    return (section_map){vec_splat_u8(map->first),
                         {vec_load_table(map->differences[0][0]), vec_load_table(map->differences[1][0])}};
}

/* `bytes` count from the section's first. Sets top bits in *strays where the result is wrong. */
ALWAYS_INLINE vec look_up(const section_map *map, vec bytes, vec context, vec *strays) {
    vec probe = vec_add_saturated_u8(bytes, vec_splat_u8(0x80 - SECTION_SIZE));
    *strays = vec_or(*strays, probe);
    return vec_select_by_top_bit(context, vec_lookup(map->tables[0], probe),
                                 vec_lookup(map->tables[1], probe));
}

/* The lanes of a vector that lie outside the map's section. */
ALWAYS_INLINE uint32_t stray_lanes(const byte_map *map, vec bytes) {
    return vec_top_bits(
        vec_average_u8(vec_sub_u8(bytes, vec_splat_u8(map->first)), vec_splat_u8(255 - SECTION_SIZE)));
}

/* For a kernel that ORs its bytes together, and then asks leaves_section(). */
ALWAYS_INLINE vec look_up_within(const section_map *map, vec bytes, vec context) {
    return vec_select_by_top_bit(context, vec_lookup(map->tables[0], bytes),
                                 vec_lookup(map->tables[1], bytes));
}

ALWAYS_INLINE bool leaves_section(vec any) {
    return !vec_is_zero(vec_and_not(any, vec_splat_u8(SECTION_SIZE - 1)));
}

/* Redoes the bytes of whole vectors that lie outside the map's first section. */
static __attribute__((noinline, unused)) void
mend_strays(const byte_map *map, const uint8_t *in, const uint8_t *context, size_t count, uint8_t *out) {
    for (size_t at = 0; at < count; at += VEC_BYTES) {
        for (uint32_t lanes = stray_lanes(map, vec_load(in + at)); lanes; lanes &= lanes - 1) {
            size_t i = at + (size_t)__builtin_ctz(lanes);
            out[i] = map->table[context[i] >> 7][in[i]];
        }
    }
}

/* The offsets of a vector of elements, from `first` on within the walk's stretch. */
ALWAYS_INLINE vec offsets_from(const offset_walk *walk, vec row, size_t first) {
    return vec_add_u16(row, vec_load((const uint8_t *)(walk->columns + first)));
}

#endif
