/* The estimates are what ggml's plainest quantisers choose, by the same operations, so that their blocks
 * follow without a miss. The others search around those, and then mostly take the nearest code. */
#include "narrow/kernels.h"

#include "narrow/small_floats.h"
#include "simd/loops.h"

#include <math.h>

/* A code stands for origin + step * (code - zero). */
typedef struct sub_block_lines {
    float steps[MOST_TILE_GROUPS], origins[MOST_TILE_GROUPS];
} sub_block_lines;

ALWAYS_INLINE float peak_of(float lowest, float highest) {
    return highest >= -lowest ? highest : lowest;
}

typedef struct bounds {
    float least, most;
} bounds;

/* Were these constants, GCC would mask each result where it can take a maximum and a minimum. */
ALWAYS_INLINE bounds from_zero_to(float most) {
    volatile bounds hidden = {0, most};
    return (bounds){hidden.least, hidden.most};
}

/* NaN gives the least. */
ALWAYS_INLINE int32_t whole_part(float value, bounds within) {
    value = value > within.least ? value : within.least;
    return (int32_t)(value < within.most ? value : within.most);
}

static bool has_signed_codes(const block_type *type) {
    return code_bits_of(type) == 8;
}

static void estimate_lines(const block_tile *tile, size_t count, sub_block_lines *restrict lines) {
    const block_type *type = tile->type;
    const float *lowest = tile->extremes->lowest;
    const float *highest = tile->extremes->highest;
    if (type->minimum_offset != NO_FIELD) {
        float top = (float)((1U << code_bits_of(type)) - 1);
        bool reaches_zero = type->sub_scales;
        for (size_t i = 0; i < count; i++) {
            lines->origins[i] = reaches_zero && lowest[i] > 0 ? 0 : lowest[i];
            lines->steps[i] = (highest[i] - lines->origins[i]) / top;
        }
        return;
    }
    bool is_signed = has_signed_codes(type);
    float end = is_signed ? 127 : has_iq4_levels(type) ? -127 : -(float)type->code_zero;
    for (size_t i = 0; i < count; i++) {
        float peak = peak_of(lowest[i], highest[i]);
        lines->steps[i] = (is_signed ? fabsf(peak) : peak) / end;
        lines->origins[i] = 0;
    }
}

/* A residual of a float16 has the change of sign on top, and below it the change of magnitude, folded. */
static void settle_halves(const float *estimates, size_t count, bool learns, uint16_t *restrict halves,
                          uint16_t *restrict residuals) {
    small_float half = small_float_of(HANSA_FLOAT16);
    if (learns)
        for (size_t i = 0; i < count; i++) {
            uint32_t estimate = code_of(estimates[i], half);
            uint32_t change = halves[i] - estimate;
            uint32_t folded = (change << 1 ^ -(change >> 14 & 1)) & 0x7FFF;
            residuals[i] = (uint16_t)(((halves[i] ^ estimate) & 0x8000) | folded);
        }
    else
        for (size_t i = 0; i < count; i++) {
            uint32_t estimate = code_of(estimates[i], half);
            uint32_t change = (residuals[i] & 0x7FFFU) >> 1 ^ -(residuals[i] & 1U);
            halves[i] = (uint16_t)(((residuals[i] ^ estimate) & 0x8000) | ((estimate + change) & 0x7FFF));
        }
}

/* Where the estimate was right, the quantiser has used it before rounding it to float16. */
static void settle_directly(float *restrict lines, size_t count, bool learns, uint16_t *halves,
                            uint16_t *residuals) {
    settle_halves(lines, count, learns, halves, residuals);
    for (size_t i = 0; i < count; i++) {
        float unrounded = single_of_bits(bits_of_single(lines[i]) ^ (uint32_t)residuals[i] << 16);
        float stored = value_of(halves[i], small_float_of(HANSA_FLOAT16));
        lines[i] = residuals[i] & 0x7FFF ? stored : unrounded;
    }
}

/* One of a block's two levels of scale: a float16, times a small integer for each sub-block. */
typedef struct two_levels {
    uint16_t *halves, *half_residuals;
    uint8_t *factors, *factor_residuals;
    float end; /* the factor of the largest */
    uint8_t zero;
} two_levels;

ALWAYS_INLINE void settle_in_levels_of(float *restrict lines, size_t count, bool learns, two_levels field,
                                       size_t subs) {
    float units[MOST_TILE_GROUPS / 8] = {0};
    for (size_t block = 0; block < count; block++) {
        float lowest = lines[block * subs];
        float highest = lowest;
        for (size_t i = block * subs + 1; i < (block + 1) * subs; i++) {
            lowest = lines[i] < lowest ? lines[i] : lowest;
            highest = lines[i] > highest ? lines[i] : highest;
        }
        /* Adding zero leaves it only one sign. */
        units[block] = (peak_of(lowest, highest) + 0) / field.end;
    }
    settle_halves(units, count, learns, field.halves, field.half_residuals);
    float spread[MOST_TILE_GROUPS];
    for (size_t block = 0; block < count; block++)
        for (size_t i = block * subs; i < (block + 1) * subs; i++)
            spread[i] = value_of(field.halves[block], small_float_of(HANSA_FLOAT16));
    bounds within = from_zero_to(255);
    const uint8_t *restrict known = learns ? field.factors : field.factor_residuals;
    uint8_t *restrict wanted = learns ? field.factor_residuals : field.factors;
    for (size_t i = 0; i < count * subs; i++) {
        int32_t estimate = whole_part(lines[i] / spread[i] + 128.5F, within) - 128 + field.zero;
        wanted[i] = (uint8_t)(learns ? known[i] - estimate : known[i] + estimate);
    }
    const uint8_t *factors = learns ? known : wanted;
    for (size_t i = 0; i < count * subs; i++)
        lines[i] = spread[i] * (float)(int8_t)(factors[i] - field.zero);
}

static void settle_in_levels(const block_tile *tile, float *lines, two_levels field) {
    if (sub_blocks_of(tile->type) == 8)
        settle_in_levels_of(lines, tile->count, tile->learns, field, 8);
    else
        settle_in_levels_of(lines, tile->count, tile->learns, field, 16);
}

static void negate(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = -values[i];
}

static void settle_lines(const block_tile *tile, size_t count, sub_block_lines *lines) {
    static const float ends[] = {[SUB_SCALES_Q2_K] = 15,
                                 [SUB_SCALES_Q3_K] = -32,
                                 [SUB_SCALES_Q4_K] = 63,
                                 [SUB_SCALES_Q6_K] = -128,
                                 [SUB_SCALES_IQ4_XS] = -32};
    const block_type *type = tile->type;
    block_scales own = tile->scales;
    block_scales residuals = tile->residuals;
    if (!type->sub_scales) {
        settle_directly(lines->steps, count, tile->learns, own.scales, residuals.scales);
        if (own.minimums)
            settle_directly(lines->origins, count, tile->learns, own.minimums, residuals.minimums);
        return;
    }
    float end = ends[type->sub_scales];
    settle_in_levels(tile, lines->steps,
                     (two_levels){own.scales, residuals.scales, own.sub_scales, residuals.sub_scales, end,
                                  type->sub_scale_zero});
    if (!own.minimums)
        return;
    negate(lines->origins, count);
    settle_in_levels(
        tile, lines->origins,
        (two_levels){own.minimums, residuals.minimums, own.sub_minimums, residuals.sub_minimums, end, 0});
    negate(lines->origins, count);
}

/* Gives each value as a number of steps from its origin. The lines have the inverses of their steps. */
ALWAYS_INLINE void place_values(float *restrict values, const sub_block_lines *lines, size_t count,
                                size_t length) {
    for (size_t sub = 0; sub < count; sub++, values += length) {
        float origin = lines->origins[sub];
        float inverse = lines->steps[sub];
#pragma GCC unroll 1
        for (size_t i = 0; i < length; i++)
            values[i] = (values[i] - origin) * inverse;
    }
}

/* Twice the place is compared with each sum of two levels. */
static void choose_levels(const float *places, size_t count, uint8_t *restrict codes) {
    enum { BELOW_ZERO = 8 };
    bounds within = from_zero_to(511);
    for (size_t i = 0; i < count; i++) {
        uint16_t twice = (uint16_t)whole_part(2 * places[i] + 256, within);
        /* Either side of 256 fits in a byte, and each has its own sums. */
        int8_t centred = (int8_t)(twice + 128);
        uint8_t counts[2] = {0, BELOW_ZERO};
        UNROLLED
        for (size_t level = 0; level < COUNT_OF(iq4_levels) - 1; level++) {
            uint8_t is_past = centred > (int8_t)(iq4_levels[level] + iq4_levels[level + 1] + 127);
            counts[level >= BELOW_ZERO] += is_past;
        }
        uint8_t is_above = (uint8_t) - (twice >> 8);
        codes[i] = (uint8_t)((counts[1] & is_above) | (counts[0] & ~is_above));
    }
}

static void choose_codes(const block_type *type, const float *places, size_t count, uint8_t *restrict codes) {
    float rounding = (float)type->code_zero + 0.5F;
    bounds within = from_zero_to(has_signed_codes(type) ? 127 : (float)((1U << code_bits_of(type)) - 1));
    if (has_iq4_levels(type))
        choose_levels(places, count, codes);
    else if (has_signed_codes(type))
        for (size_t i = 0; i < count; i++) {
            int32_t size = whole_part(fabsf(places[i]) + 0.5F, within);
            int32_t flip = (int32_t)bits_of_single(places[i]) >> 31;
            codes[i] = (uint8_t)((size ^ flip) - flip);
        }
    else
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint8_t)whole_part(places[i] + rounding, within);
}

static void predict(const block_tile *tile, uint8_t *codes) {
    const block_type *type = tile->type;
    size_t count = tile->count * sub_blocks_of(type);
    sub_block_lines lines = {{0}, {0}};
    estimate_lines(tile, count, &lines);
    settle_lines(tile, count, &lines);
    for (size_t i = 0; i < count; i++)
        lines.steps[i] = lines.steps[i] != 0 ? 1 / lines.steps[i] : 0;
    if (type->sub_length == 16)
        place_values(tile->values, &lines, count, 16);
    else
        place_values(tile->values, &lines, count, 32);
    choose_codes(type, tile->values, count * type->sub_length, codes);
}

const block_prediction_loops ISA_NAME(hansa_block_prediction_loops) = {predict};
