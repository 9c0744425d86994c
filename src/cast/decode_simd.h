/* Looking up floats of 8 bits or fewer, as two planes: the low and the high bytes of 16-bit floats. */
#ifndef HANSA_CAST_DECODE_SIMD_H
#define HANSA_CAST_DECODE_SIMD_H

#include "cast/wide_simd.h"

ALWAYS_INLINE void xor_section(vec planes[2], const code_table *table, unsigned section, vec index) {
    UNROLLED
    for (size_t plane = 0; plane < 2; plane++)
        planes[plane] = vec_settle(
            vec_xor(planes[plane], vec_lookup(vec_load_table(table->sections[section][plane]), index)));
}

ALWAYS_INLINE void look_up_every_section(vec codes, const code_table *table, unsigned bits, vec planes[2]) {
    vec index = vec_and(codes, vec_splat_u8((1U << (bits - 1)) - 1));
    planes[0] = vec_zero();
    planes[1] = vec_and(vec_shift_left_u16(codes, 8 - bits), vec_splat_u8(0x80));
#ifdef VEC_HAS_LOOKUP_128
    if (bits == 8) {
        planes[0] = vec_lookup_128(table->planes[0], codes);
        planes[1] = vec_xor(planes[1], vec_lookup_128(table->planes[1], codes));
        return;
    }
#endif
    UNROLLED
    for (unsigned section = 0; section * CODE_SECTION < 1U << (bits - 1); section++) {
        xor_section(planes, table, section, index);
        index = vec_settle(vec_sub_u8(index, vec_splat_u8(CODE_SECTION)));
    }
}

/* `sign_alone` is the table's, from a variable that no store can change. */
ALWAYS_INLINE void look_up_any(vec codes, const code_table *table, unsigned sign_alone, unsigned bits,
                               vec planes[2]) {
    look_up_every_section(codes, table, bits, planes);
    if (bits < 8)
        return;
    vec is_sign_alone = vec_equal(codes, vec_splat_u8(0x80), 1);
    planes[0] = vec_xor(planes[0], vec_and(is_sign_alone, vec_splat_u8(sign_alone & 0xFFU)));
    planes[1] = vec_xor(planes[1], vec_and(is_sign_alone, vec_splat_u8(sign_alone >> 8U)));
}

ALWAYS_INLINE void store_planes(uint8_t *out, const vec planes[2], wide_float to, step_mode mode) {
    vec values[4];
    vec_zip(planes[0], planes[1], 1, &values[0], &values[1]);
    if (to == WIDE_F32) {
        vec_zip(vec_zero(), values[1], 2, &values[2], &values[3]);
        vec_zip(vec_zero(), values[0], 2, &values[0], &values[1]);
    }
    put_wide(out, values, to, mode);
}

#endif
