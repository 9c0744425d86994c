/* Fits a scale to each row and column, so that their sum forecasts an element's magnitude. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

enum {
    /* For data with no usable rows. Stretches of it can still differ in scale. */
    STAND_IN_ROW_LENGTH = 256,
    SHORTEST_ROW = 16,
    LONGEST_ROW = 1 << 16,
    MIDDLE_SCALE = 128,
    /* The level of a typical element. There is room for 8 octaves above it, and 23 below. */
    TYPICAL_LEVEL = 94
};

/* The mean logarithm is swayed by the few values near zero, which say little of the scale. So after a first
 * round, misses count only down to half an octave. Normal values then miss by 46 on average, and by 5/7 more
 * for each step that the forecast is too low. That saves 0.02% of SmolLM2. */
typedef struct fit_round {
    miss_limits rows, columns;
    int32_t usual_miss;
    int32_t sevenths; /* of the mean miss to move by */
} fit_round;

static const fit_round rounds[] = {{{0, INT16_MAX}, {-1024, 1024}, 0, 7},
                                   {{-64, 400}, {-64, 400}, 46, 10},
                                   {{-64, 400}, {-64, 400}, 46, 10}};

typedef struct scale_fit {
    const head_loops *loops;
    const uint8_t *data;
    size_t count;
    scale_model *model;
    int16_t *rows; /* in magnitudes; 0 for a row of zeros */
    int16_t *columns;
    int32_t *column_misses;
    int32_t *nonzero;
    int32_t *negative;
    uint16_t *tops;
} scale_fit;

static int32_t clamp(int64_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : (int32_t)value;
}

static int16_t corrected(int16_t forecast, miss_sum misses, const fit_round *round) {
    if (!misses.count)
        return forecast;
    int64_t move = (int64_t)(misses.sum / misses.count - round->usual_miss) * round->sevenths / 7;
    return (int16_t)clamp(forecast + move, INT16_MIN, INT16_MAX);
}

static void run_round(const scale_fit *fit, const fit_round *round) {
    const scale_model *model = fit->model;
    unsigned shift = 10 - model->shape.head_bits;
    memset(fit->column_misses, 0, model->row_length * sizeof(int32_t));
    for (size_t row = 0, done = 0, count = 0; done < fit->count; row++, done += count) {
        size_t start = row ? 0 : model->first_column;
        const int16_t *columns = fit->columns + start;
        count = min_u64(model->row_length - start, fit->count - done);
        fit->loops->tops(fit->data + done * model->shape.width, count, model->shape.width, fit->tops);
        miss_sum misses =
            fit->loops->row_misses(fit->tops, count, shift, fit->rows[row], columns, round->rows);
        fit->rows[row] = corrected(fit->rows[row], misses, round);
        fit->loops->add_column_misses(fit->tops, count, shift, fit->rows[row], columns, round->columns,
                                      fit->column_misses + start);
        if (round == rounds)
            fit->loops->count_signs(fit->tops, count, shift, fit->nonzero + start, fit->negative + start);
    }
    for (size_t i = 0; i < model->row_length; i++)
        fit->columns[i] =
            corrected(fit->columns[i], (miss_sum){fit->column_misses[i], fit->nonzero[i]}, round);
}

/* Rounds forecasts to scales about their mean, which it gives too. They are all left in the middle if storing
 * them would cost more than they save, which is 0.043 bit an element for a squared step. */
static hansa_status settle_scales(codec_workspace *space, const scale_fit *fit, const int16_t *forecasts,
                                  size_t count, uint8_t *scales, int64_t *mean) {
    bool zero_is_blank = forecasts == fit->rows;
    int64_t sum = 0;
    int64_t counted = 0;
    for (size_t i = 0; i < count; i++) {
        sum += forecasts[i];
        counted += forecasts[i] || !zero_is_blank;
    }
    *mean = counted ? sum / counted : 0;
    uint64_t squares = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t above = zero_is_blank && !forecasts[i] ? 0 : forecasts[i] - *mean;
        int64_t scale =
            (2 * above + (2 * MIDDLE_SCALE + 1) * (int64_t)MAGNITUDES_PER_SCALE) / MAGNITUDES_PER_SCALE / 2;
        scales[i] = (uint8_t)clamp(scale, 0, UINT8_MAX);
        int64_t rounding = above - (scales[i] - MIDDLE_SCALE) * (int64_t)MAGNITUDES_PER_SCALE;
        squares += (uint64_t)(above * above - rounding * rounding);
    }
    buffer *trial = &fit->model->scratch[1];
    trial->size = 0;
    TRY(hansa_part_append(space, scales, count, 1, false, trial));
    uint64_t saved_bits =
        squares / max_u64(count, 1) * fit->count / MAGNITUDES_PER_SCALE / MAGNITUDES_PER_SCALE * 43 / 1000;
    if (saved_bits <= 8 * trial->size)
        memset(scales, MIDDLE_SCALE, count);
    return HANSA_OK;
}

/* Columns of embeddings often have a mean far from zero. A lean must stand well clear of chance. */
static uint8_t lean_of(int64_t nonzero, int64_t negative) {
    int64_t excess = 2 * negative > nonzero ? 2 * negative - nonzero : nonzero - 2 * negative;
    unsigned strength = 100 * excess > 55 * nonzero   ? 3
                        : 100 * excess > 30 * nonzero ? 2
                                                      : 100 * excess > 12 * nonzero;
    if (!strength || excess * excess < 8 * nonzero)
        return 0;
    return (uint8_t)(strength | (2 * negative > nonzero ? LEAN_FLIPS : 0));
}

static hansa_status lay_out_memory(scale_fit *fit) {
    scale_model *model = fit->model;
    size_t length = model->row_length;
    size_t size = length * (3 * sizeof(int32_t) + 2 * sizeof(int16_t)) + model->row_count * sizeof(int16_t);
    TRY(hansa_buffer_reserve(&model->rows, model->row_count));
    TRY(hansa_buffer_reserve(&model->columns, 2 * length));
    TRY(hansa_buffer_reserve(&model->scratch[0], size));
    fit->column_misses = memset(model->scratch[0].data, 0, size);
    fit->nonzero = fit->column_misses + length;
    fit->negative = fit->nonzero + length;
    fit->tops = (uint16_t *)(fit->negative + length);
    fit->columns = (int16_t *)(fit->tops + length);
    fit->rows = fit->columns + length;
    return HANSA_OK;
}

hansa_status hansa_fit_scales(codec_workspace *space, const uint8_t *data, size_t size,
                              const dtype_info *type, uint64_t row_length, uint64_t elements_before,
                              scale_model *model) {
    assert(scale_model_suits(type));
    hansa_workspace_choose_kernels(space);
    model->shape = (head_shape){.width = type->bits / 8U, .head_bits = type->exponent_bits + 2U};
    scale_fit fit = {.loops = head_loops_for(hansa_isa_level()),
                     .data = data,
                     .count = size / model->shape.width,
                     .model = model};
    size_t length =
        row_length >= SHORTEST_ROW && row_length <= LONGEST_ROW ? row_length : STAND_IN_ROW_LENGTH;
    model->row_length = length;
    model->first_column = elements_before % length;
    model->row_count = divide_up(model->first_column + fit.count, length);
    TRY(lay_out_memory(&fit));
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        run_round(&fit, &rounds[i]);

    int64_t row_mean = 0;
    int64_t column_mean = 0;
    TRY(settle_scales(space, &fit, fit.rows, model->row_count, model->rows.data, &row_mean));
    TRY(settle_scales(space, &fit, fit.columns, length, model->columns.data, &column_mean));
    model->shape.origin =
        (uint16_t)(TYPICAL_LEVEL + 2 * MIDDLE_SCALE - (row_mean + column_mean) / MAGNITUDES_PER_SCALE);
    for (size_t i = 0; i < length; i++) {
        uint8_t lean = model->columns.data[length + i] = lean_of(fit.nonzero[i], fit.negative[i]);
        model->shape.codes_signs |= lean != 0;
    }
    return hansa_scale_model_prepare(model);
}
