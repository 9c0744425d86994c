/* Fits the rungs, and the odds of signs, to a sample of the elements. Any level can escape every rung, and
 * any sign has a frequency, so what the sample misses can be coded too. */
#include "scale_model/model.h"

#include "scale_model/fit.h"

#include <assert.h>
#include <stdlib.h>

enum {
    LEVELS = 256,
    /* Tables from n elements cost the others 45 / n bit each. */
    FEWEST_SAMPLED = 32 << 10,
    MOST_SAMPLED = 128 << 10,
    /* The least frequency takes 1.44 / 256 bit from every element. A symbol rarer than one in this many does
     * better to escape. */
    RAREST_SYMBOL = 700,
    /* A level that escapes above the first rung costs this many times more than one below, because its odds
     * depend on the quarter. On SmolLM2, 1 loses 0.008 bit an element, and 32 gains 0.0005 for a sixth more
     * escapes. */
    WEIGHT_ABOVE = 12,
    SAMPLED_SIGNS = 16 << 10,
    RUNG_BITS = 8 * (2 * RUNG_ESCAPE + 8)
};

typedef struct level_sample {
    uint32_t levels[QUARTERS][LEVELS];
} level_sample;

/* Runs of LADDER_STEP elements, each at a random place in its share of the data. Even spacing would see the
 * same few columns of every row. */
typedef struct sampler {
    const scale_model *model;
    const uint8_t *data;
    size_t steps; /* in the data */
    size_t runs;
} sampler;

static sampler sampler_of(const scale_model *model, const uint8_t *data, size_t count, size_t wanted) {
    return (sampler){model, data, count / LADDER_STEP, min_u64(count, wanted) / LADDER_STEP};
}

static size_t run_start(const sampler *from, size_t run) {
    size_t earliest = run * from->steps / from->runs;
    size_t share = (run + 1) * from->steps / from->runs - earliest;
    return (earliest + ((run * 40503 & 0xFFFF) * share >> 16)) * LADDER_STEP;
}

static void take_run(const sampler *from, size_t run, ladder_block *block) {
    head_shape shape = from->model->shape;
    size_t later = run_start(from, run + 2) * shape.width;
    for (size_t at = 0; at < LADDER_STEP * (size_t)shape.width; at += CACHE_LINE)
        fetch_ahead(from->data, (int64_t)(later + at));
    size_t first = run_start(from, run);
    hansa_scale_model_spread(from->model, first, LADDER_STEP, block);
    ladder_loops_for(hansa_isa_level())
        ->split(from->data + first * shape.width, LADDER_STEP, shape,
                (rest_shape){false, bits_below_head(shape)}, block, NULL);
}

static void count_keys(const uint16_t keys[LADDER_STEP], uint32_t *counts) {
    UNROLLED
    for (size_t i = 0; i < LADDER_STEP; i++)
        counts[keys[i]]++;
}

static void count_levels(const sampler *from, level_sample *sample) {
    ladder_block block;
    uint16_t keys[LADDER_STEP];
    for (size_t run = 0; run < from->runs; run++) {
        take_run(from, run, &block);
        for (size_t i = 0; i < LADDER_STEP; i++)
            keys[i] = (uint16_t)(block.scales[i] % QUARTERS * LEVELS + block.levels[i]);
        count_keys(keys, (uint32_t *)sample->levels);
    }
}

static void fit_odds(const sampler *from, uint8_t odds[SIGN_GRADES]) {
    /* Most signs have one grade, and would queue on its counters. */
    enum { COPIES = 8 };
    uint32_t counts[SIGN_GRADES][2][COPIES] = {{{0}}};
    ladder_block block;
    uint16_t keys[LADDER_STEP];
    for (size_t run = 0; run < from->runs; run++) {
        take_run(from, run, &block);
        for (unsigned i = 0; i < LADDER_STEP; i++)
            keys[i] = (uint16_t)((2 * sign_grade(&block, i) + sign_is_against_lean(&block, i)) * COPIES +
                                 i % COPIES);
        count_keys(keys, (uint32_t *)counts);
    }
    for (size_t grade = 0; grade < SIGN_GRADES; grade++) {
        uint32_t with = 1;
        uint32_t total = 2;
        for (size_t copy = 0; copy < COPIES; copy++) {
            with += counts[grade][0][copy];
            total += counts[grade][0][copy] + counts[grade][1][copy];
        }
        odds[grade] = (uint8_t)clamp((int32_t)((with * RUNG_TOTAL + total / 2) / total),
                                     RUNG_TOTAL - LARGEST_FREQUENCY, LARGEST_FREQUENCY);
    }
}

/* Raising all scales by `turn` quarters carries some of them into the next octave, and lowers their levels.
 */
static uint32_t count_after_turn(const level_sample *sample, size_t turn, size_t quarter, size_t level) {
    size_t before = level == ZERO_LEVEL || quarter >= turn ? level : level + QUARTERS;
    return before < LEVELS ? sample->levels[(quarter + QUARTERS - turn) % QUARTERS][before] : 0;
}

/* Finds the turn, and the run of levels, whose escapes cost least. Applies the turn, and returns the first
 * level of the run. */
static size_t place_first_rung(level_sample *sample, scale_model *model) {
    uint32_t least = UINT32_MAX;
    size_t best_turn = 0;
    size_t best_level = 0;
    for (size_t turn = 0; turn < QUARTERS; turn++) {
        uint32_t below[LEVELS] = {0};
        for (size_t level = 0; level < ESCAPED_LEVEL; level++) {
            below[level + 1] = below[level];
            for (size_t quarter = 0; quarter < QUARTERS; quarter++)
                below[level + 1] += count_after_turn(sample, turn, quarter, level);
        }
        /* Zeros, however many, have no neighbours worth a symbol. */
        for (size_t level = ZERO_LEVEL + 1; level + RUNG_ESCAPE <= ESCAPED_LEVEL; level++) {
            uint32_t cost = below[level] + WEIGHT_ABOVE * (below[ESCAPED_LEVEL] - below[level + RUNG_ESCAPE]);
            if (cost >= least)
                continue;
            least = cost;
            best_turn = turn;
            best_level = level;
        }
    }
    const level_sample before = *sample;
    for (size_t quarter = 0; quarter < QUARTERS; quarter++)
        for (size_t level = 0; level < LEVELS; level++)
            sample->levels[quarter][level] = count_after_turn(&before, best_turn, quarter, level);
    uint8_t *rows = model->rows.data;
    for (size_t row = 0, count = model->row_count; row < count; row++)
        rows[row] = (uint8_t)(rows[row] + best_turn);
    return best_level;
}

/* Rounding leaves a few too many or too few. A step of a frequency f is worth its count / (f +- 1/2). */
static void mend_total(const uint32_t counts[RUNG_SYMBOLS], uint8_t frequencies[RUNG_SYMBOLS]) {
    int sum = 0;
    for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++)
        sum += frequencies[symbol];
    for (int step = sum < RUNG_TOTAL ? 1 : -1; sum != RUNG_TOTAL; sum += step) {
        size_t best = 0;
        int64_t most = INT64_MIN;
        for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++) {
            int moved = frequencies[symbol] + step;
            if (!frequencies[symbol] || !moved || moved > LARGEST_FREQUENCY)
                continue;
            int64_t worth =
                step * (int64_t)(counts[symbol] * 4096U / (uint32_t)(moved + frequencies[symbol]));
            best = worth > most ? symbol : best;
            most = worth > most ? worth : most;
        }
        frequencies[best] = (uint8_t)(frequencies[best] + step);
    }
}

/* Fits a table to the counts of levels, and clears those that it gives a share. */
static void fit_table(uint32_t seen[LEVELS], rung *table, size_t quarter) {
    uint32_t total = 0;
    for (size_t level = 0; level < LEVELS; level++)
        total += seen[level];
    uint32_t counts[RUNG_SYMBOLS] = {[RUNG_ESCAPE] = total};
    uint8_t frequencies[RUNG_SYMBOLS];
    for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++) {
        uint32_t *own = &seen[table->levels[symbol]];
        /* A table needs two symbols, so the first stays even if it is unseen. */
        bool stays = symbol == 0 || symbol == RUNG_ESCAPE || *own * RAREST_SYMBOL > total;
        if (stays && symbol != RUNG_ESCAPE) {
            counts[symbol] = *own;
            counts[RUNG_ESCAPE] -= *own;
            *own = 0;
        }
        uint32_t rounded = total ? (counts[symbol] * RUNG_TOTAL + total / 2) / total : 0;
        frequencies[symbol] = stays ? (uint8_t)min_u64(max_u64(rounded, 1), LARGEST_FREQUENCY) : 0;
    }
    mend_total(counts, frequencies);
    hansa_rung_set_table(table, quarter, frequencies);
}

static int by_falling_value(const void *a, const void *b) {
    return compare_u64(*(const uint32_t *)b, *(const uint32_t *)a);
}

/* Each takes the commonest levels that are left, while it saves more than it costs beside a byte for each. */
static void fit_later_rungs(uint32_t seen[LEVELS], size_t sampled, size_t count, scale_model *model) {
    for (model->rung_count = 1; model->rung_count < MAX_RUNGS; model->rung_count++) {
        uint32_t ranked[LEVELS];
        size_t listed = 0;
        uint32_t total = 0;
        for (uint32_t level = 0; level < ESCAPED_LEVEL; total += seen[level++])
            if (seen[level])
                ranked[listed++] = seen[level] << 8 | level;
        qsort(ranked, listed, sizeof *ranked, by_falling_value);
        rung *table = &model->rungs[model->rung_count];
        *table = (rung){0};
        memset(table->levels, ESCAPED_LEVEL, RUNG_SYMBOLS);
        int64_t saved = 0;
        uint32_t escaped = total;
        for (size_t symbol = 0; symbol < min_u64(listed, RUNG_ESCAPE); symbol++) {
            uint32_t own = ranked[symbol] >> 8;
            table->levels[symbol] = (uint8_t)ranked[symbol];
            /* What a sample has seen once says little. */
            saved += (int64_t)(own - 1) * (8 * BIT + log2_of(own) - (int64_t)log2_of(total));
            escaped -= own;
        }
        if (escaped)
            saved -= (int64_t)escaped * (log2_of(total) - log2_of(escaped));
        if (saved / BIT * (int64_t)(count / sampled) <= RUNG_BITS)
            return;
        fit_table(seen, table, 0);
    }
}

void hansa_fit_rungs(const uint8_t *data, size_t size, scale_model *model) {
    size_t count = size / model->shape.width;
    assert(count >= LADDER_STEP);
    sampler levels =
        sampler_of(model, data, count, min_u64(max_u64(count / 16, FEWEST_SAMPLED), MOST_SAMPLED));
    level_sample sample = {{{0}}};
    count_levels(&levels, &sample);
    size_t first_level = place_first_rung(&sample, model);
    for (size_t symbol = 0; symbol < RUNG_SYMBOLS; symbol++)
        model->rungs[0].levels[symbol] =
            (uint8_t)(symbol < RUNG_ESCAPE ? first_level + symbol : ESCAPED_LEVEL);
    uint32_t escaped[LEVELS] = {0};
    for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
        fit_table(sample.levels[quarter], model->rungs, quarter);
        for (size_t level = 0; level < LEVELS; level++)
            escaped[level] += sample.levels[quarter][level];
    }
    fit_later_rungs(escaped, levels.runs * LADDER_STEP, count, model);
    sampler signs = sampler_of(model, data, count, SAMPLED_SIGNS);
    if (model->shape.codes_signs)
        fit_odds(&signs, model->odds);
}
