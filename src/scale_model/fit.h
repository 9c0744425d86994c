/* What the fitting of scales and of rungs need: their inner loops, and logarithms in integers. */
#ifndef HANSA_SCALE_MODEL_FIT_H
#define HANSA_SCALE_MODEL_FIT_H

#include "core/bytes.h"
#include "scale_model/ladder.h"

/* A magnitude is a head with five more bits, and so about 128 times a logarithm. */
enum { MAGNITUDES_PER_SCALE = 32 };

/* The level of a typical element. There is room for 11 octaves above it, and 52 below. */
enum { TYPICAL_LEVEL = 208 };

/* A miss is how far a magnitude is above its forecast, within the limits. A blank, a magnitude of 0, says
 * nothing of a scale. */
typedef struct fit_round {
    int16_t low, high;
    int32_t usual_miss;
    int32_t sevenths; /* of the mean miss to move by */
} fit_round;

static inline int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

/* This leaves room for the limits on either side. */
static inline int16_t as_forecast(int32_t value) {
    return (int16_t)clamp(value, INT16_MIN + 2048, INT16_MAX - 2048);
}

/* `misses` counts each blank as the lower limit. */
static inline int16_t corrected(int16_t forecast, int32_t misses, int32_t known, int32_t blanks,
                                const fit_round *round) {
    if (!known)
        return forecast;
    int32_t mean = (misses - blanks * round->low) / (known > 1 ? known : 1);
    return as_forecast(forecast + (mean - round->usual_miss) * round->sevenths / 7);
}

/* For each column. They wrap, so the caller empties them every few rows. */
typedef struct column_tally {
    uint16_t *misses, *blanks, *negatives;
} column_tally;

/* Rows take each stage together, so that none waits for its own sums. */
enum { BATCH_LENGTH = 4096, BATCH_ROWS = 32 };

typedef struct row_batch {
    const uint8_t *elements;
    size_t count;       /* of rows */
    size_t length;      /* below 2^16 */
    size_t stride;      /* in bytes */
    int16_t *forecasts; /* are set, side by side whatever the stride */
    const int16_t *columns;
    int16_t *excesses; /* room for one of each element */
    column_tally tally;
} row_batch;

typedef struct fit_loops {
    /* Forecasts each row from its mean, corrects that by its misses, and adds what then misses to the tally.
     * The negatives are of use only if signs are to be coded.
     */
    void (*fit_rows)(const row_batch *rows, head_shape shape, const fit_round *round);
} fit_loops;

DECLARE_KERNELS(const fit_loops, hansa_fit_loops);

static inline const fit_loops *fit_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_fit_loops);
}

enum { BIT = 256 };

/* In 1/BIT, and within one of those, of a value above 0. A parabola mends the line between powers of two. */
static inline uint32_t log2_of(uint32_t value) {
    uint32_t whole = bit_length(value) - 1;
    uint32_t fraction = (uint32_t)((uint64_t)value * BIT >> whole) - BIT;
    return whole * BIT + fraction + fraction * (BIT - fraction) * 89 / BIT / BIT;
}

#endif
