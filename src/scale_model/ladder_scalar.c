#include "scale_model/ladder.h"

#include "core/bytes.h"

static size_t share_levels(const rung *table, const uint8_t *keys, uint8_t origin, const uint8_t *levels,
                           const uint8_t *scales, size_t count, uint8_t *starts, uint8_t *frequencies,
                           uint8_t *escapes) {
    size_t escaped = 0;
    for (size_t i = 0; i < count; i++) {
        size_t place = rung_place(min_u64((uint8_t)(keys[i] - origin), RUNG_ESCAPE), scales[i] % QUARTERS);
        uint8_t start = starts[i] = table->starts[place];
        uint8_t frequency = frequencies[i] = table->frequencies[place];
        escapes[escaped] = levels[i];
        escaped += start + frequency == RUNG_TOTAL;
    }
    return escaped;
}

static void share_signs(const uint8_t odds[SIGN_GRADES], const ladder_block *block, size_t count,
                        ladder_shares *shares) {
    for (size_t i = 0; i < count; i++) {
        uint8_t frequency = odds[sign_grade(block, i)];
        shares->starts[i] = (uint8_t)(frequency & -sign_is_against_lean(block, i));
        shares->frequencies[i] = (uint8_t)(frequency - 2 * shares->starts[i]);
    }
}

static uint32_t state_of(const ladder_states *states, size_t lane) {
    return (uint32_t)states->high[lane] << 16 | states->low[lane];
}

static uint8_t *encode(const uint8_t *starts, const uint8_t *frequencies, size_t count, ladder_states *states,
                       uint8_t *end, side_work *side) {
    (void)side;
    for (size_t pair = count / 2; pair-- > 0;) {
        size_t lane = pair % LADDER_LANES;
        uint32_t state = state_of(states, lane);
        uint32_t first = frequencies[2 * pair];
        uint32_t both = first * frequencies[2 * pair + 1];
        uint32_t is_full = state >> 16 >= both;
        store_le(end - 2, state, 2);
        end -= 2 * (size_t)is_full;
        state >>= 16 * is_full;
        uint32_t rest = state % both;
        states->high[lane] = (uint16_t)(state / both);
        states->low[lane] = (uint16_t)((rest / first << 8 | rest % first) + load_le(starts + 2 * pair, 2));
    }
    return end;
}

typedef struct share {
    uint32_t start, frequency;
} share;

ALWAYS_INLINE void take_pair(ladder_states *states, size_t lane, const share pair[2], const uint8_t **words) {
    uint32_t slots = states->low[lane];
    uint32_t state =
        (states->high[lane] * pair[1].frequency + (slots >> 8) - pair[1].start) * pair[0].frequency +
        (slots & 255) - pair[0].start;
    uint32_t is_hungry = state >> 16 == 0;
    state = state << 16 * is_hungry | ((uint32_t)load_le(*words, 2) & -is_hungry);
    *words += 2 * (size_t)is_hungry;
    states->low[lane] = (uint16_t)state;
    states->high[lane] = (uint16_t)(state >> 16);
}

ALWAYS_INLINE uint32_t slot_of(const ladder_states *states, size_t at, size_t half) {
    return (uint32_t)states->low[at / 2 % LADDER_LANES] >> 8 * half & 255;
}

static void decode_levels(ladder_reader *reader, const rung *table, const uint8_t *scales, size_t count,
                          uint8_t *levels, side_work *side) {
    (void)side;
    uint8_t places[QUARTERS][RUNG_TOTAL];
    uint8_t names[QUARTERS * RUNG_SYMBOLS];
    for (size_t place = 0; place < sizeof names; place++) {
        memset(places[place % QUARTERS] + table->starts[place], (int)place, table->frequencies[place]);
        names[place] = table->levels[rung_symbol(place)];
    }
    ladder_states states = reader->states;
    const uint8_t *words = reader->words;
    const uint8_t *escapes = reader->escapes;
    for (size_t at = 0; at < count; at += 2) {
        share pair[2];
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            size_t i = at + half;
            size_t place = places[scales[i] % QUARTERS][slot_of(&states, at, half)];
            pair[half] = (share){table->starts[place], table->frequencies[place]};
            uint8_t level = names[place];
            size_t escaped = level == ESCAPED_LEVEL;
            levels[i] = level & (uint8_t)(*escapes | (escaped - 1));
            escapes += escaped;
        }
        take_pair(&states, at / 2 % LADDER_LANES, pair, &words);
    }
    reader->states = states;
    reader->words = words;
    reader->escapes = escapes;
}

static void decode_signs(ladder_reader *reader, const uint8_t odds[SIGN_GRADES], size_t count,
                         ladder_block *block) {
    for (size_t at = 0; at < count; at += 2) {
        share pair[2];
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            size_t i = at + half;
            uint32_t frequency = odds[sign_grade(block, i)];
            uint32_t is_against = slot_of(&reader->states, at, half) >= frequency;
            uint32_t start = frequency & -is_against;
            pair[half] = (share){start, (uint8_t)(frequency - 2 * start)};
            block->signs[i] = (uint8_t)((is_against ^ block->leans[i]) << 7);
        }
        take_pair(&reader->states, at / 2 % LADDER_LANES, pair, &reader->words);
    }
}

const ladder_kernels hansa_ladder_kernels_scalar = {share_levels, share_signs, encode, decode_levels,
                                                    decode_signs};
