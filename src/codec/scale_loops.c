#include "codec/scale_kernels.h"
#include "simd/loops.h"

#include <assert.h>

ALWAYS_INLINE uint16_t larger(uint16_t a, uint16_t b) {
    return a > b ? a : b;
}

enum { LANES = ROW_PIECE / SET_SIZE };

_Static_assert(LANES == 1 << DROPPED_BITS, "summing the lanes makes up for the dropped bits");

ALWAYS_INLINE uint16_t largest_of_set(const lane16 *first, size_t stride) {
    uint16_t early = larger(first[0] & 0x7FFF, first[stride] & 0x7FFF);
    return larger(early, larger(first[2 * stride] & 0x7FFF, first[3 * stride] & 0x7FFF)) >> DROPPED_BITS;
}

ALWAYS_INLINE uint16_t level_of(const uint16_t lanes[LANES], size_t pieces) {
    uint32_t sum = 0;
    for (size_t i = 0; i < LANES; i++)
        sum += lanes[i];
    return (uint16_t)(sum / (uint32_t)pieces);
}

static uint16_t row_level(const uint8_t *row, size_t pieces) {
    const lane16 *piece = (const lane16 *)row;
    uint16_t lanes[LANES] = {0};
    for (size_t left = pieces; left; left--, piece += ROW_PIECE)
        for (size_t i = 0; i < LANES; i++)
            lanes[i] += largest_of_set(piece + i, LANES);
    return level_of(lanes, pieces);
}

static void measure_rows(const uint8_t *rows, size_t length, uint16_t levels[SET_SIZE],
                         uint16_t *restrict sums) {
    const lane16 *values = (const lane16 *)rows;
    uint16_t lanes[SET_SIZE][LANES] = {{0}};
    size_t first = 0;
    for (; first + ROW_PIECE <= length; first += ROW_PIECE) {
        UNROLLED
        for (size_t at = 0; at < (size_t)SET_SIZE * ROW_PIECE; at += CACHE_LINE / 2)
            __builtin_prefetch(values + SET_SIZE * (length + first) + at);
        for (size_t i = 0; i < LANES; i++) {
            uint16_t by_column[SET_SIZE] = {0};
            UNROLLED
            for (size_t row = 0; row < SET_SIZE; row++) {
                uint16_t by_row = 0;
                UNROLLED
                for (size_t part = 0; part < SET_SIZE; part++) {
                    uint16_t magnitude = values[row * length + first + part * LANES + i] & 0x7FFF;
                    by_row = larger(by_row, magnitude);
                    by_column[part] = larger(by_column[part], magnitude);
                }
                lanes[row][i] += by_row >> DROPPED_BITS;
            }
            UNROLLED
            for (size_t part = 0; part < SET_SIZE; part++)
                sums[first + part * LANES + i] += by_column[part] >> DROPPED_BITS;
        }
    }
    for (size_t i = first; i < length; i++)
        sums[i] += largest_of_set(values + i, length);
    for (size_t row = 0; row < SET_SIZE; row++)
        levels[row] = level_of(lanes[row], first / ROW_PIECE);
}

ALWAYS_INLINE int16_t distance(uint16_t level, int16_t from, int16_t reach) {
    int16_t signed_distance = (int16_t)(level - from);
    int16_t least = (int16_t)-reach;
    signed_distance = (int16_t)(signed_distance < least ? least : signed_distance);
    return (int16_t)(signed_distance > reach ? reach : signed_distance);
}

static int16_t centre(const uint16_t *levels, size_t count, int16_t guess, int16_t reach) {
    assert(count > 0);
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += distance(levels[i], guess, reach);
    return (int16_t)(guess + sum / (int32_t)count);
}

static uint32_t spread(const uint16_t *levels, size_t count, int16_t middle, int16_t reach) {
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += distance(levels[i], middle, reach) * distance(levels[i], middle, reach);
    return (uint32_t)sum;
}

static void ranks(const uint16_t *levels, size_t count, rank_rule rule, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++) {
        int16_t doubled = (int16_t)(2 * distance(levels[i], rule.centre, FURTHEST_LEVEL));
        int16_t steps = (int16_t)((int16_t)((doubled * rule.factor >> 16) + 1) >> 1);
        out[i] = (uint8_t)(steps > 0 ? 2 * steps - 1 : -2 * steps);
    }
}

static void offsets(const uint8_t *of_ranks, size_t count, uint16_t step, uint16_t origin,
                    uint16_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (uint16_t)(origin + offset_of_rank(of_ranks[i], step));
}

static size_t count_zeros(const uint8_t *elements, size_t count) {
    uint16_t zeros = 0;
    for (size_t i = 0; i < count; i++)
        zeros = (uint16_t)(zeros + !(((const lane16 *)elements)[i] & 0x7F80));
    return zeros;
}

static void scaled_runs(const uint8_t *data, const offset_walk *walk, const uint32_t *places, size_t count,
                        uint8_t *restrict runs) {
    lane16 *restrict run = (lane16 *)runs;
    uint32_t length = (uint32_t)walk->row_length;
    uint32_t first_column = length - (uint32_t)walk->left;
    const uint16_t *all_columns = walk->columns - first_column * walk->stride;
    for (size_t number = 0; number < count; number++, run += SAMPLED_RUN) {
        uint32_t first = places[number] / 2;
        uint32_t stretch = first_column + first - first % STRETCH;
        uint16_t row = walk->row[stretch / length];
        const uint16_t *columns = all_columns + stretch % length * walk->stride + first % STRETCH;
        const lane16 *values = (const lane16 *)data + first;
        for (size_t i = 0; i < SAMPLED_RUN; i++)
            run[i] = (uint16_t)(values[i] - row - columns[i]);
    }
}

const offset_loops ISA_NAME(hansa_offset_loops) = {row_level, measure_rows, centre,      spread,
                                                   ranks,     offsets,      count_zeros, scaled_runs};
