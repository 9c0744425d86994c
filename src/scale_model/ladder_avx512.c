/* As ladder_simd.c, with a whole step's states in registers, and a rung's four tables in one vector. */
#include "scale_model/side_work.h"

enum { VECTORS = LADDER_STEP / WIDE_BYTES };

typedef struct wide_states {
    wide_vec low[VECTORS], high[VECTORS];
} wide_states;

ALWAYS_INLINE wide_states load_states(const ladder_states *states) {
    wide_states lanes;
    FOR_EACH_VECTOR(v) {
        lanes.low[v] = _mm512_load_si512((const wide_vec *)states->low + v);
        lanes.high[v] = _mm512_load_si512((const wide_vec *)states->high + v);
    }
    return lanes;
}

ALWAYS_INLINE void store_states(ladder_states *states, const wide_states *lanes) {
    FOR_EACH_VECTOR(v) {
        _mm512_store_si512((wide_vec *)states->low + v, lanes->low[v]);
        _mm512_store_si512((wide_vec *)states->high + v, lanes->high[v]);
    }
}

ALWAYS_INLINE wide_vec bytes_of(size_t value) {
    return _mm512_set1_epi8((char)value);
}

ALWAYS_INLINE wide_vec load_table(const uint8_t table[16]) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
}

ALWAYS_INLINE wide_vec quarters_of(const uint8_t *scales) {
    return _mm512_and_si512(_mm512_loadu_si512(scales), bytes_of(QUARTERS - 1));
}

ALWAYS_INLINE wide_vec first_of_pairs(wide_vec bytes) {
    return _mm512_and_si512(bytes, _mm512_set1_epi16(255));
}

ALWAYS_INLINE wide_vec odds_at(wide_vec odds, const ladder_block *block, size_t at) {
    wide_vec level =
        _mm512_subs_epu8(_mm512_loadu_si512(block->levels + at), quarters_of(block->scales + at));
    wide_vec grade = _mm512_subs_epu8(_mm512_avg_epu8(level, _mm512_loadu_si512(block->leans + at)),
                                      bytes_of(SIGN_GRADE_ORIGIN));
    return _mm512_shuffle_epi8(odds, _mm512_min_epu8(grade, bytes_of(SIGN_GRADES - 1)));
}

ALWAYS_INLINE wide_vec leaning_signs(const ladder_block *block, size_t at) {
    return _mm512_and_si512(_mm512_slli_epi16(_mm512_loadu_si512(block->leans + at), 7), bytes_of(128));
}

/* ---- Encoding ---- */

static size_t share_levels(const rung *table, const uint8_t *keys, uint8_t origin, const uint8_t *levels,
                           const uint8_t *scales, size_t count, uint8_t *starts, uint8_t *frequencies,
                           uint8_t *escapes) {
    uint8_t first_places[RUNG_SYMBOLS];
    for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++)
        first_places[symbol] = (uint8_t)rung_place(symbol, 0);
    wide_vec all_places = load_table(first_places);
    wide_vec all_starts = _mm512_loadu_si512(table->starts);
    wide_vec all_frequencies = _mm512_loadu_si512(table->frequencies);
    size_t escaped = 0;
    for (size_t at = 0; at < count; at += WIDE_BYTES) {
        wide_vec symbols = _mm512_min_epu8(_mm512_sub_epi8(_mm512_loadu_si512(keys + at), bytes_of(origin)),
                                           bytes_of(RUNG_ESCAPE));
        wide_vec places = _mm512_or_si512(_mm512_shuffle_epi8(all_places, symbols), quarters_of(scales + at));
        wide_vec start = _mm512_permutexvar_epi8(places, all_starts);
        wide_vec frequency = _mm512_permutexvar_epi8(places, all_frequencies);
        _mm512_storeu_si512(starts + at, start);
        _mm512_storeu_si512(frequencies + at, frequency);
        __mmask64 mask = _mm512_cmpeq_epi8_mask(_mm512_add_epi8(start, frequency), _mm512_setzero_si512());
        wide_vec own = _mm512_loadu_si512(levels + at);
        _mm512_storeu_si512(escapes + escaped, _mm512_mask_compress_epi8(own, mask, own));
        escaped += (size_t)_mm_popcnt_u64(mask);
    }
    return escaped;
}

static void share_signs(const uint8_t odds[SIGN_GRADES], const ladder_block *block, size_t count,
                        ladder_shares *shares) {
    wide_vec table = load_table(odds);
    for (size_t at = 0; at < count; at += WIDE_BYTES) {
        wide_vec frequency = odds_at(table, block, at);
        __mmask64 is_against = _mm512_movepi8_mask(
            _mm512_xor_si512(_mm512_loadu_si512(block->signs + at), leaning_signs(block, at)));
        _mm512_storeu_si512(shares->starts + at, _mm512_maskz_mov_epi8(is_against, frequency));
        _mm512_storeu_si512(shares->frequencies + at,
                            _mm512_mask_sub_epi8(frequency, is_against, _mm512_setzero_si512(), frequency));
    }
}

/* Rounds up until the end, so the result is the true quotient or one more, and exact if `high` is 0. */
ALWAYS_INLINE wide_vec divide(wide_vec low, wide_vec high, wide_vec divisor) {
    enum { UPWARDS = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC };
    wide_vec zero = _mm512_setzero_si512();
    wide_vec numbers[2] = {_mm512_unpacklo_epi16(low, high), _mm512_unpackhi_epi16(low, high)};
    wide_vec divisors[2] = {_mm512_unpacklo_epi16(divisor, zero), _mm512_unpackhi_epi16(divisor, zero)};
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        numbers[i] =
            _mm512_cvtt_roundps_epi32(_mm512_div_round_ps(_mm512_cvt_roundepu32_ps(numbers[i], UPWARDS),
                                                          _mm512_cvtepi32_ps(divisors[i]), UPWARDS),
                                      _MM_FROUND_NO_EXC);
    return _mm512_packus_epi32(numbers[0], numbers[1]);
}

static uint8_t *encode(const uint8_t *starts, const uint8_t *frequencies, size_t count, ladder_states *states,
                       uint8_t *end, side_work *side) {
    side_work work = *side;
    wide_states lanes = load_states(states);
    for (size_t last = count; last; last -= LADDER_STEP) {
        const size_t first = last - LADDER_STEP;
        fetch_on_the_side(&work.fetches[0]);
        fetch_on_the_side(&work.fetches[1]);
        wide_vec leading[VECTORS];
        wide_vec both[VECTORS];
        FOR_EACH_VECTOR(back) {
            size_t v = VECTORS - 1 - back;
            wide_vec pairs = _mm512_loadu_si512(frequencies + first + v * WIDE_BYTES);
            leading[v] = first_of_pairs(pairs);
            both[v] = _mm512_mullo_epi16(leading[v], _mm512_srli_epi16(pairs, 8));
            __mmask32 is_full = _mm512_cmpge_epu16_mask(lanes.high[v], both[v]);
            unsigned words = (unsigned)_mm_popcnt_u32(is_full);
            end -= 2 * (size_t)words;
            _mm512_mask_storeu_epi16(end, _bzhi_u32(UINT32_MAX, words),
                                     _mm512_mask_compress_epi16(lanes.low[v], is_full, lanes.low[v]));
            lanes.low[v] = _mm512_mask_mov_epi16(lanes.low[v], is_full, lanes.high[v]);
            lanes.high[v] = divide(
                lanes.low[v], _mm512_mask_mov_epi16(lanes.high[v], is_full, _mm512_setzero_si512()), both[v]);
        }
        FOR_EACH_VECTOR(back) {
            size_t v = VECTORS - 1 - back;
            wide_vec rest = _mm512_sub_epi16(lanes.low[v], _mm512_mullo_epi16(lanes.high[v], both[v]));
            __mmask32 is_over = _mm512_cmpge_epu16_mask(rest, both[v]);
            rest = _mm512_mask_add_epi16(rest, is_over, rest, both[v]);
            lanes.high[v] =
                _mm512_mask_sub_epi16(lanes.high[v], is_over, lanes.high[v], _mm512_set1_epi16(1));
            wide_vec moved = _mm512_mullo_epi16(divide(rest, _mm512_setzero_si512(), leading[v]),
                                                _mm512_sub_epi16(_mm512_set1_epi16(256), leading[v]));
            lanes.low[v] = _mm512_add_epi16(
                _mm512_add_epi16(rest, _mm512_loadu_si512(starts + first + v * WIDE_BYTES)), moved);
        }
    }
    store_states(states, &lanes);
    *side = work;
    return end;
}

/* ---- Decoding ---- */

ALWAYS_INLINE void take_pairs(wide_states *lanes, size_t v, wide_vec places, wide_vec frequencies,
                              const uint8_t **words) {
    wide_vec leading = first_of_pairs(frequencies);
    wide_vec both = _mm512_mullo_epi16(leading, _mm512_srli_epi16(frequencies, 8));
    wide_vec rest =
        _mm512_add_epi16(_mm512_mullo_epi16(_mm512_srli_epi16(places, 8), leading), first_of_pairs(places));
    wide_vec low = _mm512_add_epi16(_mm512_mullo_epi16(lanes->high[v], both), rest);
    wide_vec high = _mm512_mulhi_epu16(lanes->high[v], both);
    high = _mm512_mask_add_epi16(high, _mm512_cmplt_epu16_mask(low, rest), high, _mm512_set1_epi16(1));
    __mmask32 is_hungry = _mm512_testn_epi16_mask(high, high);
    lanes->high[v] = _mm512_mask_mov_epi16(high, is_hungry, low);
    lanes->low[v] = _mm512_mask_expand_epi16(low, is_hungry, _mm512_loadu_si512(*words));
    *words += 2 * (size_t)_mm_popcnt_u32(is_hungry);
}

static void decode_levels(ladder_reader *reader, const rung *table, const uint8_t *scales, size_t count,
                          uint8_t *levels, side_work *side) {
    side_work work = *side;
    wide_vec all_starts = _mm512_loadu_si512(table->starts);
    wide_vec all_frequencies = _mm512_loadu_si512(table->frequencies);
    uint8_t symbols[QUARTERS * RUNG_SYMBOLS];
    for (size_t place = 0; place < sizeof symbols; place++)
        symbols[place] = (uint8_t)rung_symbol(place);
    wide_vec all_levels = _mm512_shuffle_epi8(load_table(table->levels), _mm512_loadu_si512(symbols));
    /* For each round of a binary search, the starts that lie its step further on. */
    wide_vec further[4];
    UNROLLED
    for (size_t round = 0; round < 4; round++)
        further[round] = _mm512_permutexvar_epi8(
            _mm512_add_epi8(byte_places(), bytes_of(rung_place(8 >> round, 0))), all_starts);
    wide_states lanes = load_states(&reader->states);
    const uint8_t *words = reader->words;
    const uint8_t *escapes = reader->escapes;
    for (size_t first = 0; first < count; first += LADDER_STEP) {
        fetch_on_the_side(&work.fetches[0]);
        fetch_on_the_side(&work.fetches[1]);
        wide_vec places[VECTORS];
        FOR_EACH_VECTOR(v) {
            places[v] = quarters_of(scales + first + v * WIDE_BYTES);
        }
        UNROLLED
        for (size_t round = 0; round < 4; round++) {
            FOR_EACH_VECTOR(v) {
                wide_vec start =
                    round < 3 ? _mm512_shuffle_epi8(_mm512_shuffle_i32x4(further[round], further[round], 0),
                                                    places[v])
                              : _mm512_permutexvar_epi8(places[v], further[round]);
                places[v] = _mm512_mask_add_epi8(places[v], _mm512_cmple_epu8_mask(start, lanes.low[v]),
                                                 places[v], bytes_of(rung_place(8 >> round, 0)));
            }
        }
        FOR_EACH_VECTOR(v) {
            take_pairs(&lanes, v,
                       _mm512_sub_epi8(lanes.low[v], _mm512_permutexvar_epi8(places[v], all_starts)),
                       _mm512_permutexvar_epi8(places[v], all_frequencies), &words);
        }
        FOR_EACH_VECTOR(v) {
            copy_on_the_side(&work);
            wide_vec own = _mm512_permutexvar_epi8(places[v], all_levels);
            __mmask64 escaped = _mm512_cmpeq_epi8_mask(own, bytes_of(ESCAPED_LEVEL));
            _mm512_storeu_si512(levels + first + v * WIDE_BYTES,
                                _mm512_mask_expand_epi8(own, escaped, _mm512_loadu_si512(escapes)));
            escapes += _mm_popcnt_u64(escaped);
        }
    }
    store_states(&reader->states, &lanes);
    reader->words = words;
    *side = work;
    reader->escapes = escapes;
}

static void decode_signs(ladder_reader *reader, const uint8_t odds[SIGN_GRADES], size_t count,
                         ladder_block *block) {
    wide_vec table = load_table(odds);
    wide_states lanes = load_states(&reader->states);
    const uint8_t *words = reader->words;
    for (size_t first = 0; first < count; first += LADDER_STEP) {
        FOR_EACH_VECTOR(v) {
            size_t at = first + v * WIDE_BYTES;
            wide_vec frequency = odds_at(table, block, at);
            wide_vec leaning = leaning_signs(block, at);
            __mmask64 is_against = _mm512_cmpge_epu8_mask(lanes.low[v], frequency);
            _mm512_storeu_si512(block->signs + at,
                                _mm512_mask_add_epi8(leaning, is_against, leaning, bytes_of(128)));
            take_pairs(&lanes, v, _mm512_mask_sub_epi8(lanes.low[v], is_against, lanes.low[v], frequency),
                       _mm512_mask_sub_epi8(frequency, is_against, _mm512_setzero_si512(), frequency),
                       &words);
        }
    }
    store_states(&reader->states, &lanes);
    reader->words = words;
}

const ladder_kernels ISA_NAME(hansa_ladder_kernels) = {share_levels, share_signs, encode, decode_levels,
                                                       decode_signs};
