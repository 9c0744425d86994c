/* Steps from floats of 8 bits or fewer, by looking up the two bytes of a 16-bit float. */
#include "cast/decode_simd.h"

#include <assert.h>

ALWAYS_INLINE void look_up_regular(vec codes, const code_table *table, vec planes[2]) {
    vec index = vec_and(codes, vec_splat_u8(0x7F));
    vec section = vec_and(vec_shift_right_u16(codes, 4), vec_splat_u8(15));
    planes[0] = planes[1] = vec_zero();
    xor_section(planes, table, REGULAR_SECTION, index);
    planes[1] = vec_add_u8(planes[1], vec_lookup(vec_load_table(table->regular_offsets), section));
    xor_section(planes, table, 0, vec_add_u8(index, vec_splat_u8(0x70)));
    xor_section(planes, table, CODE_SECTIONS - 1, vec_sub_u8(index, vec_splat_u8(0x70)));
}

ALWAYS_INLINE void decode_batches(uint8_t *out, const uint8_t *in, size_t count,
                                  const step_settings *settings, step_mode mode, wide_float to, unsigned bits,
                                  bool is_regular) {
    const code_table *table = settings->table;
    unsigned sign_alone = table->sign_alone;
    mode.saturates = mode.saturates && bits == 8;
    for (size_t i = 0; i < count; i += BATCH) {
        fetch_input(in + i, BATCH, mode);
        vec codes = vec_order_for_zips(vec_load(in + i), to == WIDE_F32 ? 2 : 1);
        vec planes[2];
        if (is_regular)
            look_up_regular(codes, table, planes);
        else
            look_up_any(codes, table, sign_alone, bits, planes);
        store_planes(out + i * wide_size(to), planes, to, mode);
    }
}

ALWAYS_INLINE void from_narrow(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                               step_mode mode, wide_float to) {
    if (settings->table->is_regular)
        decode_batches(out, in, count, settings, mode, to, 8, true);
    else if (settings->pair.from.bits == 8)
        decode_batches(out, in, count, settings, mode, to, 8, false);
    else if (settings->pair.from.bits == 6)
        decode_batches(out, in, count, settings, mode, to, 6, false);
    else
        decode_batches(out, in, count, settings, mode, to, 4, false);
}

/* e5m2 is the high byte of float16. Only NaN changes, to the quiet one. */
ALWAYS_INLINE void from_e5m2(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings,
                             step_mode mode, wide_float to) {
    (void)settings;
    for (size_t i = 0; i < count; i += BATCH) {
        fetch_input(in + i, BATCH, mode);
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
    step_mode mode = settings->mode;
    for (size_t i = 0; i < count; i += 2 * (size_t)VEC_BYTES) {
        fetch_input(in + i / 2, VEC_BYTES, mode);
        vec codes[2];
        vec pairs = vec_order_for_zips(vec_load(in + i / 2), 1);
        vec_zip(vec_and(pairs, vec_splat_u8(15)), vec_and(vec_shift_right_u16(pairs, 4), vec_splat_u8(15)), 1,
                &codes[0], &codes[1]);
        put_output(out + i, codes, 2, mode);
    }
}

WIDE_STEPS(from_narrow)
STEP(e5m2_to_f16, from_e5m2, WIDE_F16)
STEP(e5m2_to_f32, from_e5m2, WIDE_F32)

const decode_steps ISA_NAME(hansa_cast_decode_steps) = {BY_WIDE(from_narrow), e5m2_to_f16, e5m2_to_f32,
                                                        unpack_nibbles};
