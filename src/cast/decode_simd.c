/* Steps from floats of 8 bits or fewer, by looking up the two bytes of a 16-bit float. */
#include "cast/wide_simd.h"

#include <assert.h>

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

ALWAYS_INLINE void look_up_regular(vec codes, const code_table *table, vec planes[2]) {
    vec index = vec_and(codes, vec_splat_u8(0x7F));
    vec section = vec_and(vec_shift_right_u16(codes, 4), vec_splat_u8(15));
    planes[0] = planes[1] = vec_zero();
    xor_section(planes, table, REGULAR_SECTION, index);
    planes[1] = vec_add_u8(planes[1], vec_lookup(vec_load_table(table->regular_offsets), section));
    xor_section(planes, table, 0, vec_add_u8(index, vec_splat_u8(0x70)));
    xor_section(planes, table, CODE_SECTIONS - 1, vec_sub_u8(index, vec_splat_u8(0x70)));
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

ALWAYS_INLINE void decode_batches(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, wide_float to, unsigned bits,
                                  bool is_regular) {
    const code_table *table = settings->table;
    vec sign_alone[2] = {vec_splat_u8(table->sign_alone & 0xFFU), vec_splat_u8(table->sign_alone >> 8U)};
    step_mode mode = mode_of(settings);
    mode.saturates = mode.saturates && bits == 8;
    for (size_t i = 0; i < count; i += BATCH) {
        fetch_for_batch(in + i, 1, mode);
        vec codes = vec_order_for_zips(vec_load(in + i), to == WIDE_F32 ? 2 : 1);
        vec planes[2];
        if (is_regular)
            look_up_regular(codes, table, planes);
        else
            look_up_every_section(codes, table, bits, planes);
        if (bits == 8 && !is_regular) {
            vec is_sign_alone = vec_equal(codes, vec_splat_u8(0x80), 1);
            planes[0] = vec_xor(planes[0], vec_and(is_sign_alone, sign_alone[0]));
            planes[1] = vec_xor(planes[1], vec_and(is_sign_alone, sign_alone[1]));
        }
        store_planes(out + i * wide_size(to), planes, to, mode);
    }
}

ALWAYS_INLINE void from_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               wide_float to) {
    if (settings->table->is_regular)
        decode_batches(out, in, count, settings, to, 8, true);
    else if (settings->pair.from.bits == 8)
        decode_batches(out, in, count, settings, to, 8, false);
    else if (settings->pair.from.bits == 6)
        decode_batches(out, in, count, settings, to, 6, false);
    else
        decode_batches(out, in, count, settings, to, 4, false);
}

/* e5m2 is the high byte of float16. Only NaN changes, to the quiet one. */
ALWAYS_INLINE void from_e5m2(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                             wide_float to) {
    step_mode mode = mode_of(settings);
    for (size_t i = 0; i < count; i += BATCH) {
        fetch_for_batch(in + i, 1, mode);
        vec codes = vec_order_for_zips(vec_load(in + i), 1);
        vec is_nan = vec_greater_i8(vec_and(codes, vec_splat_u8(0x7F)), vec_splat_u8(F16_INFINITY >> 8));
        codes =
            vec_and_not(vec_or(codes, vec_and(is_nan, vec_splat_u8(2))), vec_and(is_nan, vec_splat_u8(1)));
        vec halves[2];
        vec singles[4];
        vec_zip(vec_zero(), codes, 1, &halves[0], &halves[1]);
        load_singles((const uint8_t *)halves, WIDE_F16, singles);
        put_wide(out + i * wide_size(to), to == WIDE_F16 ? halves : singles, to, mode);
    }
}

static void unpack_nibbles(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    assert(count % STEP_MULTIPLE == 0);
    bool streams = settings->streams;
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        vec pairs = vec_load_widened(in + i / 2, 1, 2, false);
        vec_put(out + i, vec_and(vec_or(pairs, vec_shift_left_u16(pairs, 4)), vec_splat_u8(15)), streams);
    }
}

WIDE_STEPS(from_narrow)
STEP(e5m2_to_f16, from_e5m2, WIDE_F16)
STEP(e5m2_to_f32, from_e5m2, WIDE_F32)

const decode_steps ISA_NAME(hansa_cast_decode_steps) = {BY_WIDE(from_narrow), e5m2_to_f16, e5m2_to_f32,
                                                        unpack_nibbles};
