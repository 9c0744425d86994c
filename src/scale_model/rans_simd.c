#include "scale_model/heads.h"

#include "simd/vector.h"

enum { PER_VECTOR = VEC_BYTES / 4, VECTORS = RANS_LANES / PER_VECTOR };

ALWAYS_INLINE vec take_symbols(vec *state, vec contexts, const uint32_t *slots, const uint8_t **words) {
    vec low_bits = vec_splat_u32(RANS_TOTAL - 1);
    vec table = vec_shift_left_u32(vec_and(contexts, vec_splat_u32(TABLE_COUNT - 1)), RANS_BITS);
    vec slot = vec_gather_u32(slots, vec_or(table, vec_and(*state, low_bits)));
    vec high = vec_shift_right_u32(*state, RANS_BITS);
    vec next = vec_add_u32(vec_multiply_low_u32(high, vec_and(vec_shift_right_u32(slot, 8), low_bits)),
                           vec_add_u32(high, vec_shift_right_u32(slot, 20)));
    vec is_hungry = vec_greater_i32(vec_splat_u32(RANS_LOWEST_STATE), next);
    *state = vec_select_by_top_bit(is_hungry, next,
                                   vec_or(vec_shift_left_u32(next, 16), vec_take_words(words, is_hungry)));
    return vec_and(slot, vec_splat_u32(SYMBOL_COUNT - 1));
}

static const uint8_t *decode(const uint8_t *words, const uint16_t *contexts, size_t count,
                             const uint32_t *slots, uint32_t states[RANS_LANES], uint8_t *symbols) {
    size_t whole = count - count % RANS_LANES;
    vec lanes[VECTORS];
    vec taken[VECTORS];
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++)
        lanes[v] = vec_load((const uint8_t *)states + v * VEC_BYTES);
    for (size_t at = 0; at < whole; at += RANS_LANES) {
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            taken[v] = take_symbols(
                &lanes[v], vec_load_widened((const uint8_t *)(contexts + at + v * PER_VECTOR), 2, 4, false),
                slots, &words);
        vec bytes = vec_pack_unsigned_i16(vec_pack_signed(taken[0], taken[1], 4),
                                          vec_pack_signed(taken[2], taken[3], 4));
        vec_store(symbols + at, vec_order_packed(bytes, 2));
    }
    vec_put_all((uint8_t *)states, lanes, VECTORS, false);
    return hansa_rans_kernels_scalar.decode(words, contexts + whole, count - whole, slots, states,
                                            symbols + whole);
}

const rans_kernels ISA_NAME(hansa_rans_kernels) = {decode};
