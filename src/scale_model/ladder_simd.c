/* A vector holds 32 symbols, or the halves of 16 states. Coding them is one long chain, so all the vectors of
 * a step take each stage of it in turn. On Zen 5 that is a tenth faster than four at a time, though they
 * spill. */
#include "scale_model/side_work.h"

#include "simd/widest.h"

enum { VECTORS = LADDER_STEP / VEC_BYTES };

ALWAYS_INLINE vec quarters_of(const uint8_t *scales) {
    return vec_and(vec_load(scales), vec_splat_u8(QUARTERS - 1));
}

/* The halves of the states that code the symbols from number `at` on. */
ALWAYS_INLINE uint8_t *halves_at(uint16_t halves[LADDER_LANES], size_t at) {
    return (uint8_t *)halves + at % LADDER_STEP;
}

ALWAYS_INLINE vec odds_at(vec odds, const ladder_block *block, size_t at) {
    vec level = vec_sub_saturated_u8(vec_load(block->levels + at), quarters_of(block->scales + at));
    vec grade = vec_sub_saturated_u8(vec_average_u8(level, vec_load(block->leans + at)),
                                     vec_splat_u8(SIGN_GRADE_ORIGIN));
    return vec_lookup(odds, vec_min_u8(grade, vec_splat_u8(SIGN_GRADES - 1)));
}

/* The signs that the leans stand for, in the top bits. */
ALWAYS_INLINE vec leaning_signs(const ladder_block *block, size_t at) {
    return vec_shift_left_u16(vec_load(block->leans + at), 7);
}

/* ---- Encoding ---- */

ALWAYS_INLINE vec look_up(const vec rows[4], vec places, vec symbols) {
    vec is_odd = vec_shift_left_u16(symbols, 7);
    return vec_select_by_top_bit(
        vec_shift_left_u16(symbols, 6),
        vec_select_by_top_bit(is_odd, vec_lookup(rows[0], places), vec_lookup(rows[1], places)),
        vec_select_by_top_bit(is_odd, vec_lookup(rows[2], places), vec_lookup(rows[3], places)));
}

static size_t share_levels(const rung *table, const uint8_t *keys, uint8_t origin, const uint8_t *levels,
                           const uint8_t *scales, size_t count, uint8_t *starts, uint8_t *frequencies,
                           uint8_t *escapes) {
    vec rows[2][4];
    UNROLLED
    for (size_t row = 0; row < 4; row++) {
        rows[0][row] = vec_load_table(table->starts + row * RUNG_SYMBOLS);
        rows[1][row] = vec_load_table(table->frequencies + row * RUNG_SYMBOLS);
    }
    uint8_t *end = escapes;
    for (size_t at = 0; at < count; at += VEC_BYTES) {
        vec symbols =
            vec_min_u8(vec_sub_u8(vec_load(keys + at), vec_splat_u8(origin)), vec_splat_u8(RUNG_ESCAPE));
        vec places = vec_or(vec_and_not(symbols, vec_splat_u8(3)), quarters_of(scales + at));
        vec start = look_up(rows[0], places, symbols);
        vec frequency = look_up(rows[1], places, symbols);
        vec_store(starts + at, start);
        vec_store(frequencies + at, frequency);
        uint32_t mask = vec_top_bits(vec_equal(vec_add_u8(start, frequency), vec_zero(), 1));
        end = vec_compress_store(end, levels + at, &mask, 1);
    }
    return (size_t)(end - escapes);
}

static void share_signs(const uint8_t odds[SIGN_GRADES], const ladder_block *block, size_t count,
                        ladder_shares *shares) {
    vec table = vec_load_table(odds);
    for (size_t at = 0; at < count; at += VEC_BYTES) {
        vec frequency = odds_at(table, block, at);
        vec is_against =
            vec_greater_i8(vec_zero(), vec_xor(vec_load(block->signs + at), leaning_signs(block, at)));
        vec start = vec_and(frequency, is_against);
        vec_store(shares->starts + at, start);
        vec_store(shares->frequencies + at, vec_sub_u8(vec_sub_u8(frequency, start), start));
    }
}

/* Gives the true quotient, which is below 2^16, or one more. Halving makes the state fit an int32. That
 * rounds up, and the divisor is two units of float32 short of half its value, which outweighs any rounding
 * down. */
ALWAYS_INLINE vec divide_roughly(vec low, vec high, vec divisor) {
    vec numbers[2];
    vec divisors[2];
    vec_zip(low, high, 2, &numbers[0], &numbers[1]);
    vec_zip(divisor, vec_zero(), 2, &divisors[0], &divisors[1]);
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec half = vec_f32_from_i32(vec_shift_right_u32(vec_add_u32(numbers[i], vec_splat_u32(1)), 1));
        numbers[i] = vec_truncate_small_f32(
            vec_divide_f32(half, vec_sub_u32(vec_f32_from_i32(divisors[i]), vec_splat_u32((1 << 23) + 2))));
    }
    return vec_pack_unsigned_i32(numbers[0], numbers[1]);
}

ALWAYS_INLINE vec divide_u16(vec number, vec divisor) {
    vec numbers[2];
    vec divisors[2];
    vec_zip(number, vec_zero(), 2, &numbers[0], &numbers[1]);
    vec_zip(divisor, vec_zero(), 2, &divisors[0], &divisors[1]);
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        numbers[i] = vec_truncate_small_f32(
            vec_divide_f32(vec_f32_from_i32(numbers[i]), vec_f32_from_i32(divisors[i])));
    return vec_pack_unsigned_i32(numbers[0], numbers[1]);
}

ALWAYS_INLINE vec first_of_pairs(vec bytes) {
    return vec_and(bytes, vec_splat_u16(255));
}

ALWAYS_INLINE vec is_at_least(vec a, vec b) {
    return vec_equal(vec_min_u16(a, b), b, 2);
}

static uint8_t *encode(const uint8_t *starts, const uint8_t *frequencies, size_t count, ladder_states *states,
                       uint8_t *end, side_work *side) {
    side_work work = *side;
    uint64_t mode = vec_enter_default_float_mode();
    for (size_t step = count / LADDER_STEP; step; step--) {
        size_t last = step * LADDER_STEP;
        fetch_on_the_side(&work.fetches[0]);
        vec both[VECTORS];
        vec rests[VECTORS];
        vec quotients[VECTORS];
        FOR_EACH_VECTOR(v) {
            size_t at = last - (v + 1) * VEC_BYTES;
            vec pairs = vec_load(frequencies + at);
            vec low = vec_load(halves_at(states->low, at));
            vec high = vec_load(halves_at(states->high, at));
            both[v] = vec_multiply_low_u16(first_of_pairs(pairs), vec_shift_right_u16(pairs, 8));
            vec is_full = is_at_least(high, both[v]);
            vec_put_u16_before(&end, low, is_full);
            rests[v] = vec_select_by_top_bit(is_full, low, high);
            quotients[v] = divide_roughly(rests[v], vec_and_not(high, is_full), both[v]);
        }
        fetch_on_the_side(&work.fetches[1]);
        /* A quotient that is too large leaves less than 1400 below zero, which no true remainder is like. */
        FOR_EACH_VECTOR(v) {
            vec rest = vec_sub_u16(rests[v], vec_multiply_low_u16(quotients[v], both[v]));
            vec is_over = is_at_least(rest, both[v]);
            rests[v] = vec_add_u16(rest, vec_and(is_over, both[v]));
            vec_store(halves_at(states->high, last - (v + 1) * VEC_BYTES),
                      vec_add_u16(quotients[v], is_over));
        }
        FOR_EACH_VECTOR(v) {
            size_t at = last - (v + 1) * VEC_BYTES;
            vec first = first_of_pairs(vec_load(frequencies + at));
            vec moved =
                vec_multiply_low_u16(divide_u16(rests[v], first), vec_sub_u16(vec_splat_u16(256), first));
            vec_store(halves_at(states->low, at),
                      vec_add_u16(vec_add_u16(rests[v], vec_load(starts + at)), moved));
        }
    }
    vec_restore_float_mode(mode);
    *side = work;
    return end;
}

/* ---- Decoding ---- */

/* `places` are those of the slots in their shares. Frequencies are small if all are below 128. */
ALWAYS_INLINE void take_pairs(ladder_states *states, size_t first, const vec places[VECTORS],
                              const vec frequencies[VECTORS], bool are_small, const uint8_t **words) {
    vec lows[VECTORS];
    vec highs[VECTORS];
    FOR_EACH_VECTOR(v) {
        vec high = vec_load(halves_at(states->high, first) + v * VEC_BYTES);
        vec raised = vec_shift_left_u16(frequencies[v], 8);
        vec leading = first_of_pairs(frequencies[v]);
        vec both = are_small ? vec_weigh_halves(frequencies[v], raised, 2)
                             : vec_multiply_low_u16(leading, vec_shift_right_u16(frequencies[v], 8));
        vec rest = are_small ? vec_weigh_halves(places[v], vec_or(raised, vec_splat_u16(1)), 2)
                             : vec_add_u16(vec_multiply_low_u16(vec_shift_right_u16(places[v], 8), leading),
                                           first_of_pairs(places[v]));
        lows[v] = vec_add_u16(vec_multiply_low_u16(high, both), rest);
        /* One too few, so that a carry is what is not subtracted. */
        highs[v] = vec_add_u16(vec_multiply_high_u16(high, both), is_at_least(lows[v], rest));
    }
    FOR_EACH_VECTOR(v) {
        vec is_hungry = vec_equal(highs[v], vec_splat_u16(0xFFFF), 2);
        vec_store(halves_at(states->high, first) + v * VEC_BYTES,
                  vec_select_by_top_bit(is_hungry, vec_add_u16(highs[v], vec_splat_u16(1)), lows[v]));
        vec_store(halves_at(states->low, first) + v * VEC_BYTES, vec_take_u16(words, is_hungry, lows[v]));
    }
}

/* With their top bits flipped, since comparisons are signed. */
ALWAYS_INLINE vec slots_at(ladder_states *states, size_t at) {
    return vec_xor(vec_load(halves_at(states->low, at)), vec_splat_u8(128));
}

static void fill_escapes(ladder_reader *reader, size_t count, uint8_t *levels) {
    const uint8_t *escapes = reader->escapes;
    for (size_t at = 0; at < count; at += VEC_BYTES) {
        vec own = vec_load(levels + at);
        vec escaped = vec_equal(own, vec_splat_u8(ESCAPED_LEVEL), 1);
        vec_store(levels + at,
                  vec_select_by_top_bit(escaped, own,
                                        vec_expand_flagged(&escapes, vec_and(escaped, vec_splat_u8(1)))));
    }
    reader->escapes = escapes;
}

/* A binary search. Two rounds find the run of four symbols, and two more narrow the bounds of that run. */
ALWAYS_INLINE void find_levels(ladder_reader *reader, const rung *table, const uint8_t *scales, size_t count,
                               uint8_t *levels, side_work *side, bool are_small) {
    side_work work = *side;
    vec bounds[5];
    UNROLLED
    for (size_t row = 0; row < 4; row++)
        bounds[row] = vec_xor(vec_load_table(table->starts + row * RUNG_SYMBOLS), vec_splat_u8(128));
    bounds[4] = vec_add_u8(bounds[3], vec_load_table(table->frequencies + rung_place(3, 0)));
    /* The starts of the run that lies one further on, and two. */
    static const uint8_t further[2][RUNG_SYMBOLS] = {{4, 5, 6, 7, 0, 0, 0, 0, 12, 13, 14, 15},
                                                     {8, 9, 10, 11}};
    vec next_starts = vec_lookup(bounds[0], vec_load_table(further[0]));
    vec middle_starts = vec_lookup(bounds[0], vec_load_table(further[1]));
    vec names = vec_load_table(table->levels);
    const uint8_t *words = reader->words;
    for (size_t step = 0; step < count / LADDER_STEP; step++) {
        size_t first = step * LADDER_STEP;
        fetch_on_the_side(&work.fetches[0]);
        copy_on_the_side(&work);
        vec slots[VECTORS];
        vec runs[VECTORS];
        vec frequencies[VECTORS];
        FOR_EACH_VECTOR(v) {
            slots[v] = slots_at(&reader->states, first + v * VEC_BYTES);
            vec quarters = quarters_of(scales + first + v * VEC_BYTES);
            vec is_below = vec_greater_i8(vec_lookup(middle_starts, quarters), slots[v]);
            runs[v] = vec_or(quarters, vec_and_not(vec_splat_u8(8), is_below));
        }
        FOR_EACH_VECTOR(v) {
            vec is_below = vec_greater_i8(vec_lookup(next_starts, runs[v]), slots[v]);
            runs[v] = vec_or(runs[v], vec_and_not(vec_splat_u8(4), is_below));
        }
        FOR_EACH_VECTOR(v) {
            if (v % 4 == 1)
                copy_on_the_side(&work);
            vec half = vec_lookup(bounds[2], runs[v]);
            vec is_early = vec_greater_i8(half, slots[v]);
            vec low = vec_select_by_top_bit(is_early, half, vec_lookup(bounds[0], runs[v]));
            vec middle = vec_select_by_top_bit(is_early, vec_lookup(bounds[3], runs[v]),
                                               vec_lookup(bounds[1], runs[v]));
            vec high = vec_select_by_top_bit(is_early, vec_lookup(bounds[4], runs[v]), half);
            vec is_even = vec_greater_i8(middle, slots[v]);
            low = vec_select_by_top_bit(is_even, middle, low);
            frequencies[v] = vec_sub_u8(vec_select_by_top_bit(is_even, high, middle), low);
            slots[v] = vec_sub_u8(slots[v], low);
            vec symbols = vec_add_u8(vec_add_u8(vec_or(runs[v], vec_splat_u8(3)), is_early),
                                     vec_add_u8(is_early, is_even));
            vec_store(levels + first + v * VEC_BYTES, vec_lookup(names, symbols));
        }
        fetch_on_the_side(&work.fetches[1]);
        copy_on_the_side(&work);
        take_pairs(&reader->states, first, slots, frequencies, are_small, &words);
    }
    reader->words = words;
    *side = work;
}

static void decode_levels(ladder_reader *reader, const rung *table, const uint8_t *scales, size_t count,
                          uint8_t *levels, side_work *side) {
    if (vec_any_top_bit(vec_or(vec_load(table->frequencies), vec_load(table->frequencies + VEC_BYTES))))
        find_levels(reader, table, scales, count, levels, side, false);
    else
        find_levels(reader, table, scales, count, levels, side, true);
    fill_escapes(reader, count, levels);
}

static void decode_signs(ladder_reader *reader, const uint8_t odds[SIGN_GRADES], size_t count,
                         ladder_block *block) {
    vec table = vec_load_table(odds);
    const uint8_t *words = reader->words;
    for (size_t step = 0; step < count / LADDER_STEP; step++) {
        size_t first = step * LADDER_STEP;
        vec places[VECTORS];
        vec frequencies[VECTORS];
        FOR_EACH_VECTOR(v) {
            size_t at = first + v * VEC_BYTES;
            vec slots = vec_load(halves_at(reader->states.low, at));
            vec frequency = odds_at(table, block, at);
            vec is_against = vec_equal(vec_min_u8(slots, frequency), frequency, 1);
            vec start = vec_and(frequency, is_against);
            places[v] = vec_sub_u8(slots, start);
            frequencies[v] = vec_sub_u8(vec_sub_u8(frequency, start), start);
            vec_store(block->signs + at,
                      vec_and(vec_xor(is_against, leaning_signs(block, at)), vec_splat_u8(128)));
        }
        take_pairs(&reader->states, first, places, frequencies, false, &words);
    }
    reader->words = words;
}

const ladder_kernels ISA_NAME(hansa_ladder_kernels) = {share_levels, share_signs, encode, decode_levels,
                                                       decode_signs};
