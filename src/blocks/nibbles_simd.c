/* The coder of symbols. A vector holds 32 symbols or the halves of 16 states, and each of its own halves has
 * a table. A step is one long chain, so four vectors take each stage of it in turn. On Zen 5 that is a
 * fifth faster than leaving the CPU to overlap whole steps. */
#include "blocks/kernels_simd.h"

enum { VECTORS = NIBBLE_STEP / VEC_BYTES };

typedef struct states {
    vec low, high;
} states;

/* What does not change from step to step. */
typedef struct coding {
    const nibble_table *tables;
    unsigned shift;
    vec skipped;    /* all ones in the bytes that have no symbol */
    vec first_mask; /* the low byte of each pair, unless it is skipped */
    vec totals;     /* NIBBLE_TOTAL in the pairs that start with a skipped byte */
} coding;

ALWAYS_INLINE coding begin(const nibble_coder *coder, states lanes[VECTORS]) {
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++)
        lanes[v] = (states){vec_load((const uint8_t *)coder->low + v * VEC_BYTES),
                            vec_load((const uint8_t *)coder->high + v * VEC_BYTES)};
    static const uint8_t marks[2][HALF_BYTES] = {{0}, {255}};
    vec skipped = vec_load_halves(marks[coder->skips_first],
                                  marks[coder->skips_first && coder->sub_length == HALF_BYTES]);
    return (coding){coder->tables, coder->shift, skipped, vec_xor(vec_splat_u16(255), skipped),
                    vec_shift_left_u16(vec_and(skipped, vec_splat_u16(1)), 8)};
}

ALWAYS_INLINE void finish(nibble_coder *coder, const states lanes[VECTORS]) {
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        vec_store((uint8_t *)coder->low + v * VEC_BYTES, lanes[v].low);
        vec_store((uint8_t *)coder->high + v * VEC_BYTES, lanes[v].high);
    }
}

/* One row of the tables of a vector's one or two contexts. */
ALWAYS_INLINE vec load_row(const coding *how, const uint8_t *contexts, size_t context_count, size_t offset) {
    const uint8_t *first = (const uint8_t *)&how->tables[contexts[0]] + offset;
    return context_count == 1 ? vec_load_table(first)
                              : vec_load_halves(first, (const uint8_t *)&how->tables[contexts[1]] + offset);
}

#define ROW(name) load_row(how, contexts, context_count, offsetof(nibble_table, name))

/* The quotient must be below 2^16. Halving makes the state fit an int32. That rounds up, and the factor errs
 * upwards by more than float32 can, so the result is the true one or one more. */
ALWAYS_INLINE vec divide_roughly(states state, vec divisor) {
    const uint32_t a_little_over_two = 0x40000008;
    vec numbers[2];
    vec divisors[2];
    vec_zip(state.low, state.high, 2, &numbers[0], &numbers[1]);
    vec_zip(divisor, vec_zero(), 2, &divisors[0], &divisors[1]);
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec factor = vec_divide_f32(vec_splat_u32(a_little_over_two), vec_f32_from_i32(divisors[i]));
        vec half = vec_shift_right_u32(vec_add_u32(numbers[i], vec_splat_u32(1)), 1);
        numbers[i] = vec_truncate_small_f32(vec_multiply_f32(vec_f32_from_i32(half), factor));
    }
    return vec_pack_unsigned_i32(numbers[0], numbers[1]);
}

/* All ones where a >= b. */
ALWAYS_INLINE vec at_least_u16(vec a, vec b) {
    return vec_equal(vec_max_u16(a, b), a, 2);
}

typedef struct symbol_pairs {
    vec symbols;
    vec first, both; /* the first symbol's frequency, and its product with the second's */
} symbol_pairs;

ALWAYS_INLINE symbol_pairs look_up(const coding *how, vec codes, const uint8_t *contexts,
                                   size_t context_count) {
    vec symbols = vec_and(vec_shift_right_u16(codes, how->shift), vec_splat_u8(NIBBLE_SYMBOLS - 1));
    vec frequencies = vec_lookup(ROW(frequencies), symbols);
    vec first = vec_or(vec_and(frequencies, how->first_mask), how->totals);
    return (symbol_pairs){symbols, first, vec_multiply_low_u16(first, vec_shift_right_u16(frequencies, 8))};
}

ALWAYS_INLINE states make_room(states state, vec both, uint8_t **end) {
    vec is_full = at_least_u16(state.high, both);
    vec_put_u16_before(end, state.low, is_full);
    return (states){vec_select_by_top_bit(is_full, state.low, state.high), vec_and_not(state.high, is_full)};
}

ALWAYS_INLINE states put_symbols(const coding *how, states state, symbol_pairs pairs, vec quotient,
                                 const uint8_t *contexts, size_t context_count) {
    /* The quotient is right if taking its product from the state leaves nothing in the high half. */
    vec product = vec_multiply_low_u16(quotient, pairs.both);
    vec borrow = vec_add_u16(at_least_u16(state.low, product), vec_splat_u16(1));
    vec is_right = vec_equal(vec_add_u16(vec_multiply_high_u16(quotient, pairs.both), borrow), state.high, 2);
    vec rest = vec_add_u16(vec_sub_u16(state.low, product), vec_and_not(pairs.both, is_right));

    /* The reciprocal gives the second symbol's place in its share, or one less. */
    vec reciprocal = vec_or(
        vec_and(vec_lookup(ROW(reciprocals[0]), pairs.symbols), how->first_mask),
        vec_shift_left_u16(vec_and_not(vec_lookup(ROW(reciprocals[1]), pairs.symbols), how->skipped), 8));
    vec second_place = vec_multiply_high_u16(rest, vec_or(reciprocal, how->totals));
    vec first_place = vec_sub_u16(rest, vec_multiply_low_u16(second_place, pairs.first));
    vec is_short = vec_greater_i16(first_place, vec_sub_u16(pairs.first, vec_splat_u16(1)));
    vec places = vec_add_u16(vec_add_u16(vec_shift_left_u16(second_place, 8), first_place),
                             vec_and(is_short, vec_sub_u16(vec_splat_u16(256), pairs.first)));
    return (states){vec_add_u8(places, vec_and_not(vec_lookup(ROW(starts), pairs.symbols), how->skipped)),
                    vec_sub_u16(vec_sub_u16(quotient, vec_splat_u16(1)), is_right)};
}

ALWAYS_INLINE uint8_t *encode(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts,
                              size_t count, uint8_t *end, size_t context_count) {
    states lanes[VECTORS];
    coding how = begin(coder, lanes);
    while (count) {
        count -= NIBBLE_STEP;
        const uint8_t *own = contexts + count / VEC_BYTES * context_count;
        symbol_pairs pairs[VECTORS];
        vec quotients[VECTORS];
        UNROLLED
        for (size_t i = 1; i <= VECTORS; i++) {
            size_t v = VECTORS - i;
            pairs[v] = look_up(&how, vec_load(codes + count + v * VEC_BYTES), own + v * context_count,
                               context_count);
            lanes[v] = make_room(lanes[v], pairs[v].both, &end);
        }
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            quotients[v] = divide_roughly(lanes[v], pairs[v].both);
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            lanes[v] =
                put_symbols(&how, lanes[v], pairs[v], quotients[v], own + v * context_count, context_count);
    }
    finish(coder, lanes);
    return end;
}

uint8_t *ISA_NAME(hansa_nibbles_encode)(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts,
                                        size_t count, uint8_t *end) {
    uint64_t mode = vec_enter_default_float_mode();
    end = coder->sub_length == VEC_BYTES ? encode(coder, codes, contexts, count, end, 1)
                                         : encode(coder, codes, contexts, count, end, 2);
    vec_restore_float_mode(mode);
    return end;
}

/* A binary search for the last start that is not above each slot. */
ALWAYS_INLINE void find_symbols(const coding *how, const states lanes[VECTORS], const uint8_t *contexts,
                                size_t context_count, vec guesses[VECTORS]) {
    vec starts[VECTORS];
    vec slots[VECTORS];
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        starts[v] = vec_xor(
            load_row(how, contexts + v * context_count, context_count, offsetof(nibble_table, starts)),
            vec_splat_u8(128));
        slots[v] = vec_xor(lanes[v].low, vec_splat_u8(128));
        guesses[v] = vec_splat_u8(NIBBLE_SYMBOLS / 2);
    }
    UNROLLED
    for (unsigned round = 1; round <= 4; round++) {
        unsigned step = NIBBLE_SYMBOLS >> round;
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++) {
            vec is_above = vec_greater_i8(vec_lookup(starts[v], guesses[v]), slots[v]);
            guesses[v] = step == 1 ? vec_add_u8(guesses[v], is_above)
                                   : vec_sub_u8(vec_settle(vec_add_u8(guesses[v], vec_splat_u8(step / 2))),
                                                vec_and(is_above, vec_splat_u8(step)));
        }
    }
}

ALWAYS_INLINE states take_symbols(const coding *how, states state, vec symbols, const uint8_t *contexts,
                                  size_t context_count, const uint8_t **words, uint8_t *codes) {
    vec starts = ROW(starts);
    vec_store(codes, vec_shift_left_u16(symbols, how->shift));
    vec frequencies = vec_lookup(ROW(frequencies), symbols);
    vec places = vec_sub_u8(state.low, vec_and_not(vec_lookup(starts, symbols), how->skipped));
    vec first = vec_or(vec_and(frequencies, how->first_mask), how->totals);
    vec both = vec_multiply_low_u16(first, vec_shift_right_u16(frequencies, 8));
    vec rest = vec_add_u16(vec_multiply_low_u16(vec_shift_right_u16(places, 8), first),
                           vec_and(places, vec_splat_u16(255)));
    vec low = vec_add_u16(vec_multiply_low_u16(state.high, both), rest);
    vec high = vec_add_u16(vec_add_u16(vec_multiply_high_u16(state.high, both), vec_splat_u16(1)),
                           at_least_u16(low, rest));
    vec is_hungry = vec_equal(high, vec_zero(), 2);
    return (states){vec_take_u16(words, is_hungry, low), vec_or(high, vec_and(low, is_hungry))};
}

ALWAYS_INLINE const uint8_t *decode(nibble_coder *coder, const uint8_t *words, const uint8_t *contexts,
                                    size_t count, uint8_t *codes, size_t context_count) {
    states lanes[VECTORS];
    coding how = begin(coder, lanes);
    for (size_t at = 0; at < count; at += NIBBLE_STEP, contexts += VECTORS * context_count) {
        vec symbols[VECTORS];
        find_symbols(&how, lanes, contexts, context_count, symbols);
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            lanes[v] = take_symbols(&how, lanes[v], symbols[v], contexts + v * context_count, context_count,
                                    &words, codes + at + v * VEC_BYTES);
    }
    finish(coder, lanes);
    return words;
}

const uint8_t *ISA_NAME(hansa_nibbles_decode)(nibble_coder *coder, const uint8_t *words,
                                              const uint8_t *contexts, size_t count, uint8_t *codes) {
    return coder->sub_length == VEC_BYTES ? decode(coder, words, contexts, count, codes, 1)
                                          : decode(coder, words, contexts, count, codes, 2);
}
