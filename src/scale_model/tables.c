/* Turns the counts of symbols into rANS frequencies. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

enum { SIGNS = 2, SYMBOLS_PER_SIGN = SYMBOL_COUNT / SIGNS, BIT = 1 << 12 };

typedef uint32_t symbol_counts[TABLE_COUNT][SYMBOL_COUNT];

/* In 1/BIT, for 1 to RANS_TOTAL. Each squaring brings the next bit of the logarithm before the point. */
static uint32_t log2_of(uint32_t value) {
    uint32_t whole = bit_length(value) - 1;
    uint32_t result = whole * BIT;
    uint64_t fraction = (uint64_t)value << (30 - whole);
    for (uint32_t bit = BIT / 2; bit; bit /= 2) {
        fraction = fraction * fraction >> 30;
        result += fraction >> 31 ? bit : 0;
        fraction >>= fraction >> 31;
    }
    return result;
}

/* Rounding leaves a few too many or too few. They go where they change a frequency least in proportion. */
static void mend_total(uint16_t frequencies[SYMBOL_COUNT]) {
    uint32_t sum = 0;
    for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++)
        sum += frequencies[symbol];
    if (!sum)
        sum = frequencies[LEVEL_ESCAPE] = RANS_TOTAL;
    uint32_t moved[SYMBOL_COUNT] = {0};
    for (int step = sum < RANS_TOTAL ? 1 : -1; sum != RANS_TOTAL; sum += (uint32_t)step) {
        size_t best = 0;
        uint32_t most_room = 0;
        for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++) {
            uint32_t room =
                frequencies[symbol] > 1 ? 1024U * frequencies[symbol] / (2 * moved[symbol] + 1) : 0;
            best = room > most_room ? symbol : best;
            most_room = room > most_room ? room : most_room;
        }
        frequencies[best] = (uint16_t)(frequencies[best] + step);
        moved[best]++;
    }
}

/* Returns about the bits that the table and its symbols take. The least frequency takes 1.44 / 4096 bit from
 * every element, and an escape costs some 15 bits more than it would: so rarer symbols than 1 in 40,000
 * escape.
 */
static uint64_t fit_table(const uint32_t seen[SYMBOL_COUNT], uint16_t frequencies[SYMBOL_COUNT]) {
    uint32_t counts[SYMBOL_COUNT] = {0};
    uint64_t total = 0;
    for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++)
        total += seen[symbol];
    for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++)
        counts[seen[symbol] * UINT64_C(40000) < total ? symbol & SYMBOLS_PER_SIGN : symbol] += seen[symbol];
    for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++)
        frequencies[symbol] =
            (uint16_t)(counts[symbol]
                           ? max_u64(((uint64_t)counts[symbol] * RANS_TOTAL + total / 2) / total, 1)
                           : 0);
    mend_total(frequencies);
    uint64_t cost = 0;
    for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++) {
        uint32_t bits = RANS_BITS + (symbol % SYMBOLS_PER_SIGN == LEVEL_ESCAPE ? 16 : 0);
        if (counts[symbol])
            cost +=
                (uint64_t)counts[symbol] * (bits * BIT - log2_of(frequencies[symbol])) + UINT64_C(10) * BIT;
    }
    return cost / BIT;
}

static uint64_t fit_all_tables(symbol_counts counts, scale_model *model) {
    uint64_t bits = 0;
    for (size_t table = 0; table < TABLE_COUNT; table++)
        bits += fit_table(counts[table], model->frequencies[table]);
    return bits;
}

static void count_symbols(const scale_model *model, const uint8_t *data, size_t count, symbol_counts counts) {
    uint32_t *by_key = (uint32_t *)counts;
    uint16_t keys[HEAD_BLOCK];
    for (size_t first = 0, part = 0; first < count; first += part) {
        part = min_u64(HEAD_BLOCK, count - first);
        hansa_scale_model_keys(model, data + first * model->shape.width, first, part, keys);
        for (size_t i = 0; i < part; i++)
            by_key[keys[i]]++;
    }
}

/* Signs stay coded only if that beats a bit for each, once the leans are paid for. */
static hansa_status weigh_signs(codec_workspace *space, symbol_counts counts, symbol_counts merged,
                                size_t count, scale_model *model) {
    for (size_t table = 0; table < TABLE_COUNT; table++)
        for (size_t symbol = 0; symbol < SYMBOL_COUNT; symbol++)
            merged[table - table % LEAN_STRENGTHS][symbol % SYMBOLS_PER_SIGN] += counts[table][symbol];
    buffer *leans = &model->scratch[1];
    leans->size = 0;
    TRY(hansa_part_append(space, model->columns.data + model->row_length, model->row_length, 1, false,
                          leans));
    model->shape.codes_signs =
        fit_all_tables(counts, model) + 8 * leans->size < fit_all_tables(merged, model) + count;
    return hansa_scale_model_prepare(model);
}

hansa_status hansa_fit_tables(codec_workspace *space, const uint8_t *data, size_t size, scale_model *model) {
    size_t count = size / model->shape.width;
    TRY(hansa_buffer_reserve(&model->scratch[0], 2 * sizeof(symbol_counts)));
    TRY(hansa_buffer_reserve(&model->coding, sizeof(symbol_counts)));
    symbol_counts *counts = memset(model->scratch[0].data, 0, 2 * sizeof(symbol_counts));
    count_symbols(model, data, count, counts[0]);
    if (model->shape.codes_signs) {
        TRY(weigh_signs(space, counts[0], counts[1], count, model));
        counts += !model->shape.codes_signs;
    }
    fit_all_tables(*counts, model);
    uint32_t *shares = (uint32_t *)model->coding.data;
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        const uint16_t *frequencies = model->frequencies[table];
        for (uint32_t symbol = 0, start = 0; symbol < SYMBOL_COUNT; start += frequencies[symbol++])
            *shares++ = frequencies[symbol] ? rans_share(start, frequencies[symbol]) : 0;
    }
    return HANSA_OK;
}
