#include "scale_model/rans_simd.h"

ALWAYS_INLINE vec put_symbols(vec state, vec share, uint8_t **end) {
    vec frequency = vec_shift_right_u32(share, 16);
    vec is_full =
        vec_greater_i32(vec_shift_right_u32(state, 31 - RANS_BITS), vec_sub_u32(frequency, vec_splat_u32(1)));
    vec_put_words_before(end, state, is_full);
    state = vec_select_by_top_bit(is_full, state, vec_shift_right_u32(state, 16));
    /* The quotient is below 2^19, so float32 gives the true one or one more. */
    vec quotient = vec_divide_roughly_i32(state, frequency);
    vec remainder = vec_sub_u32(state, vec_multiply_low_u32(quotient, frequency));
    vec over = vec_greater_i32(vec_zero(), remainder);
    return vec_add_u32(vec_add_u32(vec_shift_left_u32(vec_add_u32(quotient, over), RANS_BITS), remainder),
                       vec_add_u32(vec_and(over, frequency), vec_and(share, vec_splat_u32(0xFFFF))));
}

static uint8_t *encode(const uint16_t *keys, size_t count, const uint32_t *shares,
                       uint32_t states[RANS_LANES], uint8_t *end) {
    size_t whole = count - count % RANS_LANES;
    end = hansa_rans_kernels_scalar.encode(keys + whole, count - whole, shares, states, end);
    uint64_t mode = vec_enter_default_float_mode();
    vec lanes[VECTORS];
    memcpy(lanes, states, sizeof lanes);
    for (size_t at = whole; at; at -= RANS_LANES) {
        UNROLLED
        for (size_t v = 1; v <= VECTORS; v++)
            lanes[VECTORS - v] = put_symbols(
                lanes[VECTORS - v], vec_gather_u32(shares, load_words(keys + at - v * PER_VECTOR)), &end);
    }
    memcpy(states, lanes, sizeof lanes);
    vec_restore_float_mode(mode);
    return end;
}

const rans_kernels ISA_NAME(hansa_rans_kernels) = {encode, ISA_NAME(hansa_rans_decode)};
