/* Choosing a chunk's scales: measure the level of each row and column, and round those that vary enough to
 * pay for their own bits. */
#include "codec/cascade.h"
#include "codec/scale_kernels.h"
#include "codec/scales.h"
#include "core/error.h"

#include <assert.h>

enum {
    /* Where the rows are unknown or shorter than a piece, runs of this many elements stand in for them. */
    STAND_IN_LENGTH = 512,
    /* Well within what the stored length can hold. */
    LONGEST_ROW = 1 << 20,
    /* With fewer rows, a column's level is mostly noise. */
    FEWEST_ROWS = 16,
    /* Two octaves. Beyond that a level's distance says little more about what it saves. */
    REACH = 256,
    /* These three were tuned on five models, whose sizes they move by 0.03 of a percentage point at most. The
       first is how far one set's level strays by chance, squared. */
    NOISE_OF_A_SET = 10000,
    /* For a bell curve, an offset that is wrong by one octave costs 0.7 bit, which would make this 190,000.
     */
    VARIANCE_FOR_A_BYTE = 220000,
    /* Puts the centre where a prefix code over half octaves fits best. */
    PHASE = 32,
    /* The origin and two lengths, and a step for each axis. */
    FIXED_SIZE = 3 + 2 * TIER_COUNT_BYTES
};

typedef struct axis_fit {
    scale_ranks scales;
    uint16_t *levels;
    uint8_t *ranks;
    size_t sets; /* behind each level */
    int16_t centre;
} axis_fit;

typedef struct scale_fit {
    codec_workspace *space;
    const offset_loops *loops;
    const uint8_t *data;
    size_t count;
    row_grid grid;
    axis_fit rows, columns;
    uint8_t *scratch[2];
    uint8_t *digits;
    size_t room;
    uint8_t *stored, *stored_end;
    size_t gain; /* the bytes that the chosen ranks promise to save */
} scale_fit;

static hansa_status lay_out_memory(scale_fit *fit) {
    size_t longer = max_u64(fit->rows.scales.count, fit->columns.sets ? fit->grid.length : 0);
    size_t room = fit->room = round_up(longer + RANKS_SLACK, CACHE_LINE);
    TRY(hansa_buffer_reserve(&fit->space->scales,
                             15 * room + FIXED_SIZE + 2 * (size_t)MAX_CASCADE_DESCRIPTION));
    uint8_t *next = fit->space->scales.data;
    axis_fit *axes[2] = {&fit->rows, &fit->columns};
    for (size_t i = 0; i < 2; i++, next += 6 * room) {
        axes[i]->levels = (uint16_t *)next;
        axes[i]->scales.offsets = axes[i]->levels + room;
        axes[i]->ranks = next + 4 * room;
        fit->scratch[i] = next + 5 * room;
    }
    fit->digits = next;
    fit->stored = next + room;
    return HANSA_OK;
}

static void measure_row(const scale_fit *fit, size_t row, size_t first, size_t count) {
    fit->rows.levels[row] =
        fit->loops->row_level(fit->data + 2 * first, min_u64(count / ROW_PIECE, MOST_SETS));
}

/* `head` elements come before the first whole row. Returns how many whole rows it has measured too. */
static size_t measure_columns(scale_fit *fit, size_t head) {
    size_t length = fit->grid.length;
    size_t sets = fit->columns.sets = min_u64(fit->columns.sets, (fit->count - head) / length / SET_SIZE);
    if (!sets)
        return 0;
    uint16_t *sums = memset(fit->columns.levels, 0, length * sizeof *sums);
    for (size_t row = 0; row < sets * SET_SIZE; row += SET_SIZE)
        fit->loops->measure_rows(fit->data + 2 * (head + row * length), length,
                                 fit->rows.levels + (head > 0) + row, sums);
    uint16_t reciprocal = (uint16_t)((1U << 16) / (2 * sets));
    for (size_t i = 0; i < length; i++)
        sums[i] = (uint16_t)((uint32_t)sums[i] * reciprocal >> (15 - DROPPED_BITS));
    return sets * SET_SIZE;
}

/* A row of which the chunk has too little to measure gets its neighbour's level. */
static void measure(scale_fit *fit) {
    size_t length = fit->grid.length;
    size_t head = min_u64(fit->grid.first_column ? length - fit->grid.first_column : 0, fit->count);
    size_t measured = measure_columns(fit, head);
    uint16_t *levels = fit->rows.levels;
    for (size_t row = (head > 0) + measured, first = head + measured * length; row < fit->rows.scales.count;
         row++, first += length) {
        size_t count = min_u64(length, fit->count - first);
        if (count < ROW_PIECE)
            levels[row] = levels[row - 1];
        else
            measure_row(fit, row, first, count);
    }
    if (head >= ROW_PIECE)
        measure_row(fit, 0, 0, head);
    else if (head)
        levels[0] = levels[1];
    fit->rows.sets = min_u64(length / ROW_PIECE, MOST_SETS) * ROW_PIECE / SET_SIZE;
}

/* Finer steps cost more bits, and coarser ones miss by more for each element that shares the scale. */
static unsigned step_for(size_t members) {
    enum { FINEST = 16, COARSEST = 96, BALANCE = 150000 };
    unsigned step = FINEST;
    while (step < COARSEST && members * step * step < BALANCE)
        step += 8;
    return step;
}

/* Returns about how many bytes they would save. */
static size_t choose_ranks(const scale_fit *fit, axis_fit *axis) {
    size_t count = axis->scales.count;
    assert(count > 0);
    int16_t centre = fit->loops->centre(axis->levels, count, 0, INT16_MAX);
    centre = fit->loops->centre(axis->levels, count, centre, 8 * REACH);
    centre = axis->centre = fit->loops->centre(axis->levels, count, centre, REACH);
    size_t variance = fit->loops->spread(axis->levels, count, centre, REACH) / count;
    size_t noise = NOISE_OF_A_SET / axis->sets;
    if (variance <= noise)
        return 0;
    axis->scales.step = step_for(fit->count / count);
    /* Part of the noise is worth following, since it is in the very values that will be coded. */
    size_t factor = ((variance - noise * 3 / 4) << 16) / variance / axis->scales.step;
    fit->loops->ranks(axis->levels, count, (rank_rule){centre, (int16_t)factor}, axis->ranks);
    return fit->count * (variance - noise) / VARIANCE_FOR_A_BYTE;
}

static void plan_tiers_for(const uint8_t *ranks, size_t count, cascade *code) {
    /* Several tables, so that runs of one rank do not queue on one counter. */
    enum { TABLES = 4 };
    uint8_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = ranks[i] > highest ? ranks[i] : highest;
    unsigned limit = highest + 1U;
    uint32_t counts[TABLES][256];
    for (size_t table = 0; table < TABLES; table++)
        memset(counts[table], 0, limit * sizeof **counts);
    for (size_t i = 0; i < count; i++)
        counts[i % TABLES][ranks[i]]++;
    for (size_t rank = 0; rank < limit; rank++)
        counts[0][rank] += counts[1][rank] + counts[2][rank] + counts[3][rank];
    hansa_cascade_plan_tiers(counts[0], limit, 0, code);
}

/* Stores the axis's ranks if they save more than they take, and else a list of zeros. */
static void store_axis(scale_fit *fit, axis_fit *axis) {
    size_t count = axis->scales.count;
    size_t gain = axis->sets ? choose_ranks(fit, axis) : 0;
    cascade code;
    bool pays = gain > count / 8;
    if (pays) {
        plan_tiers_for(axis->ranks, count, &code);
        memcpy(fit->scratch[0], axis->ranks, count);
        pays = hansa_cascade_encode(fit->space->kernels, &code, 0, count, fit->scratch, fit->digits,
                                    min_u64(gain, fit->room));
    }
    code.tier_count = pays ? code.tier_count : 0;
    size_t size = cascade_size(&code);
    *fit->stored_end++ = (uint8_t)axis->scales.step;
    fit->stored_end = hansa_cascade_write_tiers(&code, fit->stored_end);
    memcpy(fit->stored_end, fit->digits, size);
    fit->stored_end += size;
    axis->scales.ranks = code.tier_count ? axis->ranks : NULL;
    fit->gain += code.tier_count ? gain : 0;
}

hansa_status hansa_scales_fit(codec_workspace *space, const uint8_t *data, size_t count, row_grid grid,
                              size_t least_gain, chunk_scales *scales) {
    assert(count >= FEWEST_SCALED);
    bool has_rows = grid.length >= ROW_PIECE && grid.length <= LONGEST_ROW;
    scale_fit fit = {space, offset_loops_for(hansa_isa_level()), data, count,
                     .grid = has_rows ? grid : (row_grid){STAND_IN_LENGTH, 0}};
    fit.rows.scales.count = scaled_row_count(fit.grid.length, fit.grid.first_column, count);
    fit.columns.scales.count = fit.grid.length;
    fit.columns.sets =
        has_rows && count / grid.length >= FEWEST_ROWS && grid.length <= (size_t)MOST_SETS * ROW_PIECE
            ? MOST_SETS
            : 0;
    TRY(lay_out_memory(&fit));
    measure(&fit);

    uint8_t *origin = store_le(store_le(fit.stored, fit.grid.length, TIER_COUNT_BYTES), fit.grid.first_column,
                               TIER_COUNT_BYTES);
    fit.stored_end = origin + 1;
    store_axis(&fit, &fit.rows);
    store_axis(&fit, &fit.columns);
    *origin = (uint8_t)(((size_t)fit.rows.centre + PHASE) % 64);
    size_t size = (size_t)(fit.stored_end - fit.stored);
    *scales = (chunk_scales){.stored = fit.stored};
    if (fit.gain > size + least_gain) {
        scales->stored_size = size;
        scales->walk = hansa_offsets_of(fit.rows.scales, fit.columns.scales, fit.grid.first_column, *origin);
    }
    return HANSA_OK;
}
