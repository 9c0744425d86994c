/* Fits a scale to each row and column, so that their sum forecasts an element's magnitude. */
#include "scale_model/model.h"

#include "core/error.h"
#include "scale_model/fit.h"

#include <assert.h>

enum {
    /* For data with no usable rows. Stretches of it can still differ in scale. */
    STAND_IN_ROW_LENGTH = 256,
    SHORTEST_ROW = 16,
    LONGEST_ROW = UINT16_MAX,
    MIDDLE_SCALE = 128,
    /* The first round only brings the columns near, and needs no more rows than this. */
    EARLY_ROWS = 64,
    EARLY_SHARE = 15
};

/* The mean logarithm is swayed by the few values near zero, which say little of the scale. So after a first
 * round, misses count only down to half an octave. Normal values then miss by 46 on average, and by 5/7 more
 * for each step that the forecast is too low. That saves 0.02% of SmolLM2. */
static const fit_round plain_round = {-1024, 1024, 0, 7};
static const fit_round limited_round = {-64, 400, 46, 10};

typedef struct scale_fit {
    const fit_loops *loops;
    const uint8_t *data;
    size_t count;
    scale_model *model;
    int16_t *rows; /* in magnitudes; 0 for a row of zeros */
    int16_t *columns;
    int16_t *excesses;
    column_tally tally;
    int32_t *misses, *blanks, *negatives;
} scale_fit;

static void empty_tally(const scale_fit *fit) {
    size_t length = fit->model->row_length;
    for (size_t i = 0; i < length; i++)
        fit->misses[i] += (int16_t)fit->tally.misses[i];
    for (size_t i = 0; i < length; i++)
        fit->blanks[i] += fit->tally.blanks[i];
    for (size_t i = 0; i < length; i++)
        fit->negatives[i] += fit->tally.negatives[i];
    memset(fit->tally.misses, 0, 3 * length * sizeof(uint16_t));
}

/* How many of the rows that a round visits have an element in a column. */
static int32_t column_height(const scale_fit *fit, size_t column, size_t stride) {
    const scale_model *model = fit->model;
    size_t last = model->row_count - 1;
    return (int32_t)(last / stride + 1) - (column < model->first_column) -
           (last % stride == 0 && last * model->row_length + column >= model->first_column + fit->count);
}

static void run_round(const scale_fit *fit, const fit_round *round, size_t stride) {
    const scale_model *model = fit->model;
    size_t length = model->row_length;
    assert(length && stride);
    memset(fit->misses, 0, 3 * length * sizeof(int32_t));
    size_t batch = min_u64(max_u64(BATCH_LENGTH / length, 1), BATCH_ROWS);
    size_t tally_rows = INT16_MAX / (size_t)round->high;
    for (size_t row = 0, tallied = 0; row < model->row_count;) {
        size_t start = row ? 0 : model->first_column;
        size_t first = row * length + start - model->first_column;
        /* A row that is cut short goes alone. */
        size_t whole = start ? 0 : (fit->count - first) / length;
        row_batch rows = {
            .elements = fit->data + first * model->shape.width,
            .count = max_u64(min_u64(divide_up(whole, stride), min_u64(batch, tally_rows - tallied)), 1),
            .length = min_u64(length - start, fit->count - first),
            .stride = stride * length * model->shape.width,
            .forecasts = fit->rows + row,
            .columns = fit->columns + start,
            .excesses = fit->excesses,
            .tally = {fit->tally.misses + start, fit->tally.blanks + start, fit->tally.negatives + start}};
        fit->loops->fit_rows(&rows, model->shape, round);
        row += rows.count * stride;
        tallied += rows.count;
        if (tallied == tally_rows || row >= model->row_count) {
            empty_tally(fit);
            tallied = 0;
        }
    }
    for (size_t i = 0; i < length; i++)
        fit->columns[i] = corrected(fit->columns[i], fit->misses[i],
                                    column_height(fit, i, stride) - fit->blanks[i], fit->blanks[i], round);
}

/* About the bits that a part takes for these bytes. */
static uint64_t part_bits(const uint8_t *bytes, size_t count) {
    uint32_t seen[256] = {0};
    for (size_t i = 0; i < count; i++)
        seen[bytes[i]]++;
    uint64_t cost = 0;
    for (size_t byte = 0; byte < 256; byte++)
        if (seen[byte])
            cost += seen[byte] * max_u64(log2_of((uint32_t)count) - log2_of(seen[byte]), BIT) +
                    UINT64_C(12) * BIT;
    return cost / BIT;
}

/* Rounds forecasts to scales about their mean, which it returns. They are all left at `middle` if storing
 * them would cost more than they save, which is 0.043 bit an element for a squared step. */
static int64_t settle_scales(const scale_fit *fit, const int16_t *forecasts, size_t count, uint8_t middle,
                             uint8_t *scales) {
    enum { REACH = 127 };
    bool zero_is_blank = forecasts == fit->rows;
    int64_t sum = 0;
    int64_t counted = 0;
    for (size_t i = 0; i < count; i++) {
        sum += forecasts[i];
        counted += forecasts[i] || !zero_is_blank;
    }
    int32_t mean = counted ? (int32_t)(sum / counted) : 0;
    uint64_t squares = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t above =
            zero_is_blank && !forecasts[i]
                ? 0
                : clamp(forecasts[i] - mean, -REACH * MAGNITUDES_PER_SCALE, REACH * MAGNITUDES_PER_SCALE);
        int32_t steps =
            (above + REACH * MAGNITUDES_PER_SCALE + MAGNITUDES_PER_SCALE / 2) / MAGNITUDES_PER_SCALE - REACH;
        scales[i] = (uint8_t)(middle + steps);
        int32_t rounding = above - steps * MAGNITUDES_PER_SCALE;
        squares += (uint64_t)(above * above - rounding * rounding);
    }
    uint64_t saved_bits =
        squares / max_u64(count, 1) * fit->count / MAGNITUDES_PER_SCALE / MAGNITUDES_PER_SCALE * 43 / 1000;
    if (saved_bits <= part_bits(scales, count))
        memset(scales, middle, count);
    return mean;
}

/* Columns of embeddings often have a mean far from zero. If one sign exceeds the other by a share e of normal
 * values, the log odds of a value's sign are in proportion to its size and to about e / sqrt(1 - e). A lean
 * is the logarithm of that, in the quarter octaves of levels but rounded to halves. */
static uint8_t lean_of(uint64_t known, uint64_t excess, bool is_negative) {
    enum { SHIFT = 20, STRONGEST = 254 };
    uint64_t ratio = excess < known ? (excess * excess << SHIFT) / (known * (known - excess)) : UINT64_MAX;
    return (uint8_t)((ratio >> 30 ? STRONGEST : 2 * bit_length((uint32_t)ratio)) | is_negative);
}

typedef struct column_signs {
    uint64_t known;
    uint64_t excess; /* of the commoner sign over the other */
    bool is_negative;
} column_signs;

static column_signs signs_of(const scale_fit *fit, size_t column, size_t stride) {
    uint64_t known = (uint64_t)(column_height(fit, column, stride) - fit->blanks[column]);
    uint64_t twice = 2 * (uint64_t)fit->negatives[column];
    return (column_signs){known, twice > known ? twice - known : known - twice, twice > known};
}

/* Coding signs takes a third more time, so it must save 0.2% of the size. */
static uint64_t least_bits_from_signs(const scale_fit *fit) {
    return fit->count * fit->model->shape.width / 64;
}

/* After the first round. A column's lean saves about excess^2 / known bits, of which chance accounts for one.
 */
static bool signs_may_pay(const scale_fit *fit, size_t stride) {
    int64_t squares = 0;
    int64_t known = 0;
    for (size_t i = 0; i < fit->model->row_length; i++) {
        column_signs column = signs_of(fit, i, stride);
        squares += (int64_t)(column.excess * column.excess - column.known);
        known += (int64_t)column.known;
    }
    int64_t usually_known = known / (int64_t)max_u64(fit->model->row_length, 1) + 1;
    return 2 * squares / usually_known * (int64_t)stride > (int64_t)least_bits_from_signs(fit);
}

/* A lean must stand clear of chance. Returns whether they pay. */
static bool settle_leans(const scale_fit *fit) {
    enum { FIXED_BITS = 400 };
    size_t length = fit->model->row_length;
    uint8_t *leans = fit->model->columns.data + length;
    uint64_t saved_bits = 0;
    for (size_t i = 0; i < length; i++) {
        column_signs column = signs_of(fit, i, 1);
        if (column.excess * column.excess <= 6 * column.known)
            continue;
        leans[i] = lean_of(column.known, column.excess, column.is_negative);
        saved_bits += column.excess * column.excess / column.known;
    }
    return saved_bits > part_bits(leans, length) + least_bits_from_signs(fit) + FIXED_BITS;
}

static hansa_status lay_out_memory(scale_fit *fit) {
    scale_model *model = fit->model;
    size_t length = model->row_length;
    size_t batch = max_u64(length, BATCH_LENGTH);
    size_t size =
        length * (3 * sizeof(int32_t) + 4 * sizeof(int16_t)) + (batch + model->row_count) * sizeof(int16_t);
    TRY(hansa_scale_model_reserve(model));
    TRY(hansa_buffer_reserve(&model->scratch[0], size));
    fit->misses = memset(model->scratch[0].data, 0, size);
    fit->blanks = fit->misses + length;
    fit->negatives = fit->blanks + length;
    uint16_t *tally = (uint16_t *)(fit->negatives + length);
    fit->tally = (column_tally){tally, tally + length, tally + 2 * length};
    fit->columns = (int16_t *)(tally + 3 * length);
    fit->excesses = fit->columns + length;
    fit->rows = fit->excesses + batch;
    return HANSA_OK;
}

hansa_status hansa_fit_scales(const uint8_t *data, size_t size, const dtype_info *type, uint64_t row_length,
                              uint64_t elements_before, scale_model *model) {
    assert(scale_model_suits(type));
    model->shape =
        (head_shape){.width = type->bits / 8U, .head_bits = type->exponent_bits + 2U, .codes_signs = true};
    scale_fit fit = {.loops = fit_loops_for(hansa_isa_level()),
                     .data = data,
                     .count = size / model->shape.width,
                     .model = model};
    size_t length =
        row_length >= SHORTEST_ROW && row_length <= LONGEST_ROW ? row_length : STAND_IN_ROW_LENGTH;
    model->row_length = length;
    model->first_column = elements_before % length;
    model->row_count = divide_up(model->first_column + fit.count, length);
    TRY(lay_out_memory(&fit));
    /* Odd, to keep out of step with heads of attention and the like. */
    size_t stride = min_u64(model->row_count / EARLY_ROWS, EARLY_SHARE) | 1;
    run_round(&fit, &plain_round, stride);
    model->shape.codes_signs = signs_may_pay(&fit, stride);
    run_round(&fit, &limited_round, 1);

    /* Scales add modulo 256, and their sum is to lie in the middle. */
    int64_t typical = settle_scales(&fit, fit.rows, model->row_count, MIDDLE_SCALE, model->rows.data) +
                      settle_scales(&fit, fit.columns, length, 0, model->columns.data);
    model->shape.origin = (uint16_t)(typical / MAGNITUDES_PER_SCALE - MIDDLE_SCALE - TYPICAL_LEVEL);
    model->shape.codes_signs = model->shape.codes_signs && settle_leans(&fit);
    return HANSA_OK;
}
