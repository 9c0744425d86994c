#include "codec/cascade.h"

#include <assert.h>

/* Costs are in 1/256 bit, and count time as well as size. */
enum {
    BIT = 256,
    /* Passing a rank on to another tier takes time; 0.02 bit settles near-ties for the faster shape. */
    ESCAPE_COST = 5,
    /* A tier's four bytes of description, and about as much again for its fixed time. */
    TIER_COST = 96 * BIT,
    /* Beyond this many symbols a second table costs more time, and fits more noise, than it saves. */
    MOST_SYMBOLS_WITH_CONTEXT = 64,
    /* From this size on, a short second table costs too little to be worth a plan without it. */
    ALWAYS_WITH_CONTEXT = 1 << 15
};

/* ---- The best tiers for given counts of ranks ----
 *
 * Once some tiers have dealt with the ranks below `start` and carried `scale` bits, the best way to go on
 * depends on nothing else. */

typedef struct tier_choice {
    uint32_t cost; /* 0 until it is worked out; a plane has at most 2^18 ranks, so this fits */
    uint8_t bits;
    uint8_t escape_bits;
    bool last;
} tier_choice;

typedef struct tier_search {
    uint32_t at_or_above[257];
    unsigned rank_limit;
    tier_choice choices[256][8]; /* by start and scale */
} tier_search;

static unsigned bits_to_finish(const tier_search *search, unsigned start, unsigned scale) {
    return bit_length((search->rank_limit - 1 - start) >> scale);
}

static unsigned start_after(unsigned start, unsigned scale, unsigned bits, unsigned escape_bits) {
    return start + (((1U << bits) - (1U << escape_bits)) << scale);
}

/* A good tier's escapes are about as common as their share of its digits. Trying only those makes the search
 * ten times faster on 8-bit weights, and finds the same tiers. */
static bool is_plausible(uint32_t count, uint32_t escapes, unsigned bits, unsigned escape_bits) {
    uint32_t scaled = escapes << (bits - escape_bits);
    return escapes <= count - count / 4 && scaled <= 2 * count && (!escape_bits || 2 * scaled >= count);
}

/* NOLINTNEXTLINE(misc-no-recursion): `start` rises with each level, and stays below 256. */
static const tier_choice *best_tier(tier_search *search, unsigned start, unsigned scale) {
    tier_choice *best = &search->choices[start][scale];
    if (best->cost)
        return best;
    uint32_t count = search->at_or_above[start];
    unsigned finishing_bits = bits_to_finish(search, start, scale);
    *best = (tier_choice){TIER_COST + count * finishing_bits * BIT, (uint8_t)finishing_bits, 0, true};
    for (unsigned bits = 1; bits < finishing_bits; bits++) {
        uint32_t own = TIER_COST + count * (bits * BIT + ESCAPE_COST);
        for (unsigned escape_bits = 0; escape_bits < bits; escape_bits++) {
            unsigned next = start_after(start, scale, bits, escape_bits);
            if (own + TIER_COST + search->at_or_above[next] * BIT >= best->cost)
                break;
            if (!is_plausible(count, search->at_or_above[next], bits, escape_bits))
                continue;
            uint32_t cost = own + best_tier(search, next, scale + escape_bits)->cost;
            if (cost < best->cost)
                *best = (tier_choice){cost, (uint8_t)bits, (uint8_t)escape_bits, false};
        }
    }
    return best;
}

uint64_t hansa_cascade_plan_tiers(const uint32_t *rank_counts, unsigned ranks, unsigned first,
                                  cascade *code) {
    assert(first < MAX_TIERS && ranks >= 1 && ranks <= 256);
    tier_search search;
    search.rank_limit = ranks;
    while (search.rank_limit > 1 && !rank_counts[search.rank_limit - 1])
        search.rank_limit--;
    memset(search.choices, 0, search.rank_limit * sizeof search.choices[0]);
    search.at_or_above[search.rank_limit] = 0;
    for (unsigned rank = search.rank_limit; rank-- > 0;)
        search.at_or_above[rank] = search.at_or_above[rank + 1] + rank_counts[rank];

    code->tier_count = first;
    if (search.rank_limit == 1)
        return 0;
    unsigned earlier_scale = first ? code->tiers[first - 1].scale + code->tiers[first - 1].escape_bits : 0;
    uint64_t total_bits = 0;
    for (unsigned start = 0, scale = 0;;) {
        tier_choice choice = *best_tier(&search, start, scale);
        if (code->tier_count == MAX_TIERS - 1)
            choice = (tier_choice){.bits = (uint8_t)bits_to_finish(&search, start, scale), .last = true};
        code->tiers[code->tier_count++] =
            (tier){choice.bits, (uint8_t)(earlier_scale + scale), choice.escape_bits, choice.last};
        total_bits += (uint64_t)search.at_or_above[start] * choice.bits;
        if (choice.last)
            return total_bits;
        start = start_after(start, scale, choice.bits, choice.escape_bits);
        scale += choice.escape_bits;
    }
}

/* ---- Rankings ---- */

/* The symbols of a sample, from the highest down. */
typedef struct symbol_list {
    uint8_t symbols[256];
    unsigned count;
} symbol_list;

static void list_symbols(const uint32_t counts[256], symbol_list *list) {
    enum { PIECE = 16 };
    list->count = 0;
    for (unsigned end = 256; end; end -= PIECE) {
        uint32_t any = 0;
        for (unsigned i = 1; i <= PIECE; i++)
            any |= counts[end - i];
        for (unsigned i = 1; any && i <= PIECE; i++) {
            list->symbols[list->count] = (uint8_t)(end - i);
            list->count += counts[end - i] != 0;
        }
    }
}

/* Ranks the symbols seen by falling count, ties by falling value, and adds their counts to `rank_counts`.
 * Returns how many it listed, at least one. */
static unsigned rank_symbols(const symbol_list *list, const uint32_t counts[256], uint8_t symbols[256],
                             uint32_t rank_counts[256]) {
    uint32_t keys[256];
    unsigned seen = 0;
    unsigned highest = 0;
    for (unsigned i = 0; i < list->count; i++) {
        unsigned symbol = list->symbols[i];
        if (!counts[symbol])
            continue;
        highest = seen ? highest : symbol;
        uint32_t key = counts[symbol] << 8 | symbol;
        unsigned place = seen++;
        for (; place && keys[place - 1] < key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
    for (unsigned rank = 0; rank < seen; rank++) {
        symbols[rank] = (uint8_t)keys[rank];
        rank_counts[rank] += keys[rank] >> 8;
    }
    /* Unlisted symbols follow downwards from the last one listed. Ending just above the highest one seen
     * keeps the rare large values that a sample misses from getting the very last ranks. */
    if (highest + 2 < 256)
        symbols[seen++] = (uint8_t)(highest + 2);
    return seen;
}

typedef struct candidate {
    cascade code;
    size_t size;
    bool is_lopsided;
} candidate;

static void plan_candidate(const symbol_list *list, const uint32_t (*counts)[256], unsigned contexts,
                           uint32_t sampled, size_t count, candidate *result) {
    uint32_t rank_counts[256];
    cascade *code = &result->code;
    memset(rank_counts, 0, list->count * sizeof *rank_counts);
    code->contexts = contexts;
    code->listed[1] = 0;
    for (unsigned context = 0; context < contexts; context++)
        code->listed[context] = rank_symbols(list, counts[context], code->symbols[context], rank_counts);
    result->is_lopsided = rank_counts[0] >= sampled - sampled / 4;
    uint64_t weight = ((uint64_t)count << 16) / sampled;
    for (unsigned rank = 0; rank < list->count; rank++)
        rank_counts[rank] = (uint32_t)(rank_counts[rank] * weight >> 16);
    uint64_t bits = hansa_cascade_plan_tiers(rank_counts, list->count, 0, code);
    result->size = bits / 8 + code->listed[0] + code->listed[1] + 4 * (size_t)code->tier_count;
}

void hansa_cascade_plan(const plane_histogram *sample, size_t count, cascade_plan *plan) {
    assert(sample->total > 0);
    uint32_t merged[1][256];
    uint32_t in_second = 0;
    for (unsigned symbol = 0; symbol < 256; symbol++) {
        merged[0][symbol] = sample->counts[0][symbol] + sample->counts[1][symbol];
        in_second += sample->counts[1][symbol];
    }
    symbol_list list;
    list_symbols(merged[0], &list);

    candidate plain;
    candidate with_context;
    bool has_context = list.count < MOST_SYMBOLS_WITH_CONTEXT && in_second && in_second < sample->total;
    plain.size = with_context.size = SIZE_MAX;
    if (has_context)
        plan_candidate(&list, sample->counts, 2, sample->total, count, &with_context);
    if (!has_context || count < ALWAYS_WITH_CONTEXT || list.count > 2 * SECTION_SIZE)
        plan_candidate(&list, (const uint32_t(*)[256])merged, 1, sample->total, count, &plain);
    const candidate *chosen = with_context.size < plain.size ? &with_context : &plain;
    plan->code = chosen->code;
    plan->expected_size = chosen->size;
    plan->is_lopsided = chosen->is_lopsided;
    for (unsigned context = 0; context < plan->code.contexts; context++) {
        uint8_t *symbols = plan->code.symbols[context];
        hansa_cascade_complete_ranking(symbols, plan->code.listed[context]);
        for (unsigned rank = 0; rank < 256; rank++)
            plan->ranks.table[context][symbols[rank]] = (uint8_t)rank;
    }
    if (plan->code.contexts == 1)
        memcpy(plan->ranks.table[1], plan->ranks.table[0], 256);
    hansa_byte_map_focus_on(&plan->ranks, merged[0]);
}
