#include "delta/residual.h"

#include "codec/part.h"
#include "core/error.h"
#include "delta/prediction.h"

enum {
    /* Where a tensor has no rows of a useful length, runs of this length stand for them. */
    STAND_IN_ROW = 256,
    SHORTEST_ROW = 32,
    LONGEST_ROW = 1 << 16,
    /* With a higher mean level, a row takes less as it is: about 27 bits for each element. */
    HIGHEST_MEAN_LEVEL = 94,
    DEAREST_PREDICTION = 27 * 16,
    USUAL_CLASS = 64
};

typedef struct residual_writer {
    const residual_loops *loops;
    const uint8_t *data, *base;
    size_t count, row_count;
    row_grid grid;
    prediction chosen;
    const uint8_t *predicted;
    uint8_t *rows, *columns;
    size_t coded_rows;
} residual_writer;

static level_context context_at(const residual_writer *own, row_span span, unsigned row) {
    return (level_context){own->predicted + 4 * span.start, own->chosen.is_by_exponent ? UINT32_MAX : 0, row,
                           own->columns + span.column};
}

/* Returns how many elements the other rows have. */
static size_t mark_unchanged_rows(residual_writer *own) {
    size_t others = 0;
    for (size_t row = 0; row < own->row_count; row++) {
        row_span span = span_of_row(own->grid, own->count, row);
        bool is_same = memcmp(own->data + 4 * span.start, own->base + 4 * span.start, 4 * span.count) == 0;
        own->rows[row] = is_same ? ROW_UNCHANGED : 0;
        others += is_same ? 0 : span.count;
    }
    return others;
}

/* False if the plain differences suit the values better: few of them change, or they have spare low bits. */
static bool take_sample(const residual_writer *own, size_t changed, value_sample *sample) {
    size_t step = (changed / PREDICTION_SAMPLE + 1) | 1;
    size_t next = step / 2;
    size_t same = 0;
    uint32_t used_bits = 0;
    *sample = (value_sample){0};
    for (size_t row = 0; row < own->row_count; row++) {
        row_span span = span_of_row(own->grid, own->count, row);
        if (own->rows[row] == ROW_UNCHANGED)
            continue;
        for (; next < span.count; next += step, sample->count++) {
            uint32_t value = sample->data[sample->count] =
                (uint32_t)load_le(own->data + 4 * (span.start + next), 4);
            uint32_t old = sample->base[sample->count] =
                (uint32_t)load_le(own->base + 4 * (span.start + next), 4);
            same += value == old;
            used_bits |= value - old;
        }
        next -= span.count;
    }
    return used_bits & 1 && same <= sample->count * 3 / 4;
}

/* Gives each row its offset, and each column its own if that pays for itself. Returns whether it does. */
static bool fit_offsets(residual_writer *own, int16_t *heights, int32_t *sums) {
    uint64_t squares = 0;
    memset(sums, 0, own->grid.length * sizeof *sums);
    for (size_t row = 0; row < own->row_count; row++) {
        row_span span = span_of_row(own->grid, own->count, row);
        if (own->rows[row] == ROW_UNCHANGED)
            continue;
        level_context context = context_at(own, span, 0);
        level_sums total = own->loops->measure(own->data + 4 * span.start, &context, span.count, heights);
        uint32_t mean = (uint32_t)((total.heights + span.count / 2) / span.count);
        own->rows[row] =
            total.levels > HIGHEST_MEAN_LEVEL * span.count ? ROW_FRESH : (mean - USUAL_CLASS) % 128;
        if (own->rows[row] != ROW_FRESH) {
            squares += own->loops->add_deviations(heights, span.count, (int32_t)mean, sums + span.column);
            own->coded_rows++;
        }
    }
    uint64_t explained = 0;
    for (size_t i = 0; i < own->grid.length; i++)
        explained += (uint64_t)((int64_t)sums[i] * sums[i]);
    /* A column's offset takes about 3.5 bits. Explaining a share s of the variance saves 0.72 s in each row.
     */
    bool pays = explained > 5 * squares && own->grid.length <= own->count;
    int32_t rows = (int32_t)own->coded_rows;
    for (size_t i = 0; i < own->grid.length; i++)
        own->columns[i] = (uint8_t)(pays ? (2 * sums[i] + (sums[i] < 0 ? -rows : rows)) / (2 * rows) : 0);
    return pays;
}

typedef struct residual_parts {
    uint8_t *symbols, *fresh;
    size_t symbol_count, fresh_size;
} residual_parts;

/* Returns the number of bits. */
static uint64_t split_rows(const residual_writer *own, residual_parts *parts, uint8_t *bits) {
    uint64_t position = 0;
    for (size_t row = 0; row < own->row_count; row++) {
        row_span whole = span_of_row(own->grid, own->count, row);
        if (own->rows[row] == ROW_FRESH) {
            memcpy(parts->fresh + parts->fresh_size, own->data + 4 * whole.start, 4 * whole.count);
            parts->fresh_size += 4 * whole.count;
        }
        for (size_t done = 0; own->rows[row] < ROW_UNCHANGED && done < whole.count; done += RESIDUAL_PIECE) {
            row_span piece = {whole.start + done, min_u64(RESIDUAL_PIECE, whole.count - done),
                              whole.column + done};
            level_context context = context_at(own, piece, own->rows[row]);
            position = own->loops->split(own->data + 4 * piece.start, &context, piece.count,
                                         parts->symbols + parts->symbol_count, bits, position);
            parts->symbol_count += piece.count;
        }
    }
    return position;
}

static hansa_status append_all(codec_workspace *space, const residual_writer *own, bool has_columns,
                               residual_parts parts, buffer *payload) {
    TRY(hansa_append_number(payload, own->chosen.factor, 4));
    TRY(hansa_append_number(
        payload,
        (own->chosen.is_by_exponent ? RESIDUAL_BY_EXPONENT : 0) | (has_columns ? RESIDUAL_BY_COLUMN : 0), 1));
    TRY(hansa_append_number(payload, own->grid.length, COUNT_BYTES));
    TRY(hansa_append_number(payload, own->grid.first_column, COUNT_BYTES));
    TRY(hansa_buffer_grow(payload, payload->size + COUNT_BYTES + 4 * own->count + 8));
    uint8_t *start = payload->data + payload->size;
    size_t bit_bytes = divide_up(split_rows(own, &parts, start + COUNT_BYTES), 8);
    store_le(start, bit_bytes, COUNT_BYTES);
    payload->size += COUNT_BYTES + bit_bytes;
    TRY(hansa_part_append(space, own->rows, own->row_count, 1, false, payload));
    if (has_columns)
        TRY(hansa_part_append(space, own->columns, own->grid.length, 1, false, payload));
    if (parts.symbol_count)
        TRY(hansa_part_append(space, parts.symbols, parts.symbol_count, 1, false, payload));
    return parts.fresh_size
               ? hansa_part_append_as(space, parts.fresh, parts.fresh_size,
                                      hansa_layout_of(HANSA_FLOAT32, parts.fresh_size), false, payload)
               : HANSA_OK;
}

hansa_status hansa_residual_encode(codec_workspace *space, delta_workspace *work, const uint8_t *data,
                                   const uint8_t *base, size_t count, row_grid grid, buffer *payload) {
    if (grid.length < SHORTEST_ROW || grid.length > LONGEST_ROW)
        grid = (row_grid){STAND_IN_ROW, 0};
    residual_writer own = {residual_loops_for(hansa_isa_level()),
                           data,
                           base,
                           count,
                           rows_met(grid, count),
                           grid,
                           .predicted = base};
    TRY(hansa_buffer_reserve(&work->places,
                             grid.length * (sizeof(int32_t) + sizeof(int16_t) + 1) + own.row_count));
    int32_t *sums = (int32_t *)work->places.data;
    int16_t *heights = (int16_t *)(sums + grid.length);
    own.columns = (uint8_t *)(heights + grid.length);
    own.rows = own.columns + grid.length;

    value_sample sample;
    size_t changed = mark_unchanged_rows(&own);
    if (!take_sample(&own, changed, &sample))
        return HANSA_OK;
    own.chosen = hansa_choose_prediction(own.loops, &sample);
    if (own.chosen.cost > DEAREST_PREDICTION && changed == count)
        return HANSA_OK;
    TRY(hansa_buffer_reserve(&work->picked, 8 * count));
    TRY(hansa_buffer_reserve(&work->gaps, count));
    if (own.chosen.factor != FACTOR_OF_ONE) {
        own.loops->predict(base, count, own.chosen.factor, work->picked.data);
        own.predicted = work->picked.data;
    }
    bool has_columns = fit_offsets(&own, heights, sums);
    return append_all(space, &own, has_columns,
                      (residual_parts){.symbols = work->gaps.data, .fresh = work->picked.data + 4 * count},
                      payload);
}
