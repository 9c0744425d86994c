/* The inner loops that fit and apply a chunk's scales. A level is the mean, over sets of four bfloat16, of
 * the bits of each set's largest magnitude. That is 128 times a logarithm which neither zeros nor outliers
 * move much, and unlike a mean of magnitudes it needs no floats. */
#ifndef HANSA_CODEC_SCALE_KERNELS_H
#define HANSA_CODEC_SCALE_KERNELS_H

#include "codec/kernels.h"

enum {
    SET_SIZE = 4,
    /* Sums drop so many bits of each magnitude, and then hold this many sets in 16 bits. */
    DROPPED_BITS = 5,
    MOST_SETS = 64,
    /* A row's level is taken from whole pieces of this many elements. */
    ROW_PIECE = SET_SIZE * 32,
    /* Twelve octaves. With steps of 16 or more, ranks then fit a byte. */
    FURTHEST_LEVEL = 1536,
    /* Elements that are taken from each run of a sample. Scaled values vary less, so half of them will do. */
    SAMPLED_RUN = 16
};

/* How levels become ranks: `factor` / 65536 steps for each unit above the centre. */
typedef struct rank_rule {
    int16_t centre, factor;
} rank_rule;

typedef struct offset_loops {
    /* The level of a row, from 1 to MOST_SETS of its pieces. */
    uint16_t (*row_level)(const uint8_t *row, size_t pieces);
    /* That for four rows, of at most MOST_SETS pieces. It also adds a set to each column's sum. */
    void (*measure_rows)(const uint8_t *rows, size_t length, uint16_t levels[SET_SIZE], uint16_t *sums);
    /* The mean of the levels, when none counts as further than `reach` from `guess`. */
    int16_t (*centre)(const uint16_t *levels, size_t count, int16_t guess, int16_t reach);
    /* The sum of their squared distances from it, with the same limit. */
    uint32_t (*spread)(const uint16_t *levels, size_t count, int16_t centre, int16_t reach);
    void (*ranks)(const uint16_t *levels, size_t count, rank_rule rule, uint8_t *ranks);
    void (*offsets)(const uint8_t *ranks, size_t count, uint16_t step, uint16_t origin, uint16_t *offsets);
    /* How many of the elements are zero or subnormal. */
    size_t (*count_zeros)(const uint8_t *elements, size_t count);
    /* Gives the elements at each of these bytes of the chunk, less their offsets. No run crosses a stretch.
     */
    void (*scaled_runs)(const uint8_t *data, const offset_walk *walk, const uint32_t *places, size_t count,
                        uint8_t *runs);
} offset_loops;

DECLARE_KERNELS(const offset_loops, hansa_offset_loops);

static inline const offset_loops *offset_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_offset_loops);
}

#endif
