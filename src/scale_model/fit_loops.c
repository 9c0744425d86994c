#include "scale_model/fit.h"
#include "scale_model/tops.h"

#include <assert.h>

/* These loops are so short that counting is an eighth of their time. Clang unrolls them unasked. */
#ifdef __clang__
#define UNROLLED_BY_FOUR
#else
#define UNROLLED_BY_FOUR _Pragma("GCC unroll 4")
#endif

/* An excess is an element's magnitude less its column's, or this for a blank. */
enum { BLANK_EXCESS = INT16_MIN };

/* Compilers widen and add in one instruction only for a sum of products. */
ALWAYS_INLINE int16_t hidden_one(void) {
    int16_t one = 1;
    __asm__("" : "+r"(one));
    return one;
}

/* Returns the sum of those that are not blank. */
ALWAYS_INLINE int32_t take_excesses(const uint8_t *elements, size_t count, unsigned head_bits,
                                    const int16_t *columns, int16_t *restrict out, uint16_t *blanks,
                                    unsigned width) {
    uint16_t factor = power_of_two(head_bits + 5);
    int16_t least = (int16_t)power_of_two(10 - head_bits);
    int16_t one = hidden_one();
    int32_t sum = 0;
    uint16_t blank = 0;
    UNROLLED_BY_FOUR
    for (size_t i = 0; i < count; i++) {
        uint16_t top = top_at(elements, i, width);
        /* GCC 12 would take a test of the magnitude for one of overflow, and not vectorise it. */
        bool is_blank = (int16_t)(top & (SIGN - 1)) < least;
        int16_t excess = (int16_t)(below_sign(top, factor) - (uint16_t)columns[i]);
        out[i] = excess = (int16_t)(is_blank ? BLANK_EXCESS : excess);
        sum += excess * one;
        blank = (uint16_t)(blank + is_blank);
    }
    *blanks = blank;
    return (int32_t)(sum - (int64_t)blank * BLANK_EXCESS);
}

ALWAYS_INLINE int16_t limited(int16_t excess, int16_t low, int16_t high) {
    excess = (int16_t)(excess < low ? low : excess);
    return (int16_t)(excess > high ? high : excess);
}

ALWAYS_INLINE int32_t sum_misses(const int16_t *excesses, size_t count, int16_t row, fit_round round) {
    int16_t one = hidden_one();
    int32_t sum = 0;
    UNROLLED_BY_FOUR
    for (size_t i = 0; i < count; i++)
        sum += limited(excesses[i], (int16_t)(row + round.low), (int16_t)(row + round.high)) * one;
    return sum - (int32_t)count * row;
}

ALWAYS_INLINE void tally_row(const uint8_t *elements, const int16_t *excesses, size_t count, int16_t row,
                             fit_round round, uint16_t *restrict misses, uint16_t *restrict blanks,
                             uint16_t *restrict negatives, bool has_blanks, bool counts_signs,
                             unsigned width) {
    UNROLLED_BY_FOUR
    for (size_t i = 0; i < count; i++) {
        uint16_t is_blank = has_blanks && excesses[i] == BLANK_EXCESS;
        int16_t excess = limited(excesses[i], (int16_t)(row + round.low), (int16_t)(row + round.high));
        misses[i] = (uint16_t)(misses[i] + (uint16_t)excess - (uint16_t)row);
        if (counts_signs)
            negatives[i] = (uint16_t)(negatives[i] + (top_at(elements, i, width) >> 15 & ~is_blank));
        if (has_blanks)
            blanks[i] = (uint16_t)(blanks[i] + is_blank);
    }
}

ALWAYS_INLINE void fetch_lines(const uint8_t *row, size_t ahead, size_t from, size_t to) {
    for (size_t at = from; at < to; at += CACHE_LINE)
        fetch_ahead(row, (int64_t)(ahead + at));
}

ALWAYS_INLINE void fit_rows_as(row_batch rows, head_shape shape, fit_round round, unsigned width) {
    size_t length = rows.length;
    size_t ahead = rows.count * rows.stride;
    size_t half = length * width / 2;
    uint16_t blanks[BATCH_ROWS];
    for (size_t row = 0; row < rows.count; row++) {
        const uint8_t *elements = rows.elements + row * rows.stride;
        fetch_lines(elements, ahead, 0, half);
        int32_t sum = take_excesses(elements, length, shape.head_bits, rows.columns,
                                    rows.excesses + row * length, &blanks[row], width);
        int32_t known = (int32_t)length - blanks[row];
        rows.forecasts[row] = as_forecast(known ? sum / known : 0);
    }
    for (size_t row = 0; round.usual_miss && row < rows.count; row++) {
        int32_t misses = sum_misses(rows.excesses + row * length, length, rows.forecasts[row], round);
        rows.forecasts[row] =
            corrected(rows.forecasts[row], misses, (int32_t)length - blanks[row], blanks[row], &round);
    }
    column_tally to = rows.tally;
    for (size_t row = 0; row < rows.count; row++) {
        const uint8_t *elements = rows.elements + row * rows.stride;
        const int16_t *excesses = rows.excesses + row * length;
        fetch_lines(elements, ahead, half, 2 * half);
        int16_t forecast = rows.forecasts[row];
        if (blanks[row])
            tally_row(elements, excesses, length, forecast, round, to.misses, to.blanks, to.negatives, true,
                      true, width);
        else if (shape.codes_signs)
            tally_row(elements, excesses, length, forecast, round, to.misses, to.blanks, to.negatives, false,
                      true, width);
        else
            tally_row(elements, excesses, length, forecast, round, to.misses, to.blanks, to.negatives, false,
                      false, width);
    }
}

static void fit_rows(const row_batch *rows, head_shape shape, const fit_round *round) {
    assert(shape.head_bits <= 10 && rows->length <= UINT16_MAX && rows->count <= BATCH_ROWS);
    WITH_FLOAT_WIDTH(shape.width, fit_rows_as, *rows, shape, *round);
}

const fit_loops ISA_NAME(hansa_fit_loops) = {fit_rows};
