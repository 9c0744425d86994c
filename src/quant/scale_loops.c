#include "quant/kernels.h"

#include "simd/loops.h"

#include <assert.h>

enum { HALF_LEAST_NORMAL = 1 << (F32_MANTISSA_BITS - 1) };

ALWAYS_INLINE uint32_t within(uint32_t value, uint32_t low, uint32_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* To nearest even, keeping so many bits after the point. */
ALWAYS_INLINE uint32_t rounded(uint32_t bits, unsigned kept) {
    unsigned dropped = F32_MANTISSA_BITS - kept;
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

static uint32_t largest_of(const uint32_t *maxima, size_t count) {
    uint32_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = maxima[i] > most ? maxima[i] : most;
    return most;
}

/* Any factor will do for zeros, and the kernels are quicker with a moderate one. */
ALWAYS_INLINE void set_mx_scale(uint32_t maximum, uint32_t exponent, uint8_t *scale, float *factor) {
    uint32_t byte = within(exponent, 0, 2 * F32_BIAS);
    *scale = (uint8_t)byte;
    uint32_t bits = within((2 * F32_BIAS - byte) << F32_MANTISSA_BITS, HALF_LEAST_NORMAL, UINT32_MAX);
    *factor = float_of_bits(maximum ? bits : bits_of_float(1));
}

static uint32_t mx_floor(const uint32_t *maxima, size_t count, float largest, uint8_t *restrict scales,
                         float *restrict factors) {
    uint32_t top = (bits_of_float(largest) >> F32_MANTISSA_BITS) - F32_BIAS;
    for (size_t i = 0; i < count; i++)
        set_mx_scale(maxima[i], within(maxima[i] >> F32_MANTISSA_BITS, top, UINT32_MAX) - top, &scales[i],
                     &factors[i]);
    return largest_of(maxima, count);
}

static uint32_t mx_ceil(const uint32_t *maxima, size_t count, float largest, uint8_t *restrict scales,
                        float *restrict factors) {
    for (size_t i = 0; i < count; i++) {
        uint32_t quotient = bits_of_float(float_of_bits(maxima[i]) / largest);
        uint32_t exponent = (quotient + (1U << F32_MANTISSA_BITS) - 1) >> F32_MANTISSA_BITS;
        set_mx_scale(maxima[i], quotient > HALF_LEAST_NORMAL ? exponent : 0, &scales[i], &factors[i]);
    }
    return largest_of(maxima, count);
}

/* The clamp leaves only normal values of e4m3fn, whose bias is 7. */
static uint32_t nvfp4(const uint32_t *maxima, size_t count, float global, uint8_t *restrict scales,
                      float *restrict factors) {
    float reciprocal = 1 / global;
    for (size_t i = 0; i < count; i++) {
        uint32_t wanted = bits_of_float(float_of_bits(maxima[i]) / 6 / global);
        uint32_t scale = rounded(within(wanted, bits_of_float(0x1p-6F), bits_of_float(448)), 3);
        scales[i] = (uint8_t)((scale >> (F32_MANTISSA_BITS - 3)) - ((F32_BIAS - 7) << 3));
        factors[i] = reciprocal / float_of_bits(scale);
    }
    return largest_of(maxima, count);
}

static uint32_t hifloat4(const uint32_t *maxima, size_t count, float unused, uint8_t *restrict scales,
                         float *restrict factors) {
    (void)unused;
    lane32 *words = (lane32 *)scales;
    for (size_t i = 0; i < count; i++) {
        /* The exact product, cut to float32 with its lowest bit set if anything was lost, rounds as it would.
         */
        double exact = (double)float_of_bits(maxima[i]) * 0.142578125;
        float near = (float)exact;
        float lost = (float)(exact - near);
        uint32_t jammed = (bits_of_float(near) - (lost < 0)) | (lost != 0);
        uint32_t scale =
            rounded(within(rounded(jammed, 7), bits_of_float(0x1p-48F), bits_of_float(49152)), 2);
        words[i] = (scale >> (F32_MANTISSA_BITS - 2)) - ((F32_BIAS - 48) << 2);
        factors[i] = float_of_bits(rounded(bits_of_float(8 / float_of_bits(scale)), 7));
    }
    return largest_of(maxima, count);
}

enum { QUIET_NAN = F32_INFINITY | HALF_LEAST_NORMAL };

/* The elements lie between 2^-22 and 2^16. */
enum { MODERATE_EXPONENT = 100 };

static factor_class classify(const uint8_t *factors, size_t count) {
    const lane32 *words = (const lane32 *)factors;
    uint32_t least = UINT32_MAX;
    uint32_t most = 0;
    uint32_t most_magnitude = 0;
    for (size_t i = 0; i < count; i++) {
        least = words[i] < least ? words[i] : least;
        most = within(words[i], most, UINT32_MAX);
        most_magnitude = within(words[i] & INT32_MAX, most_magnitude, UINT32_MAX);
    }
    return least >> F32_MANTISSA_BITS >= F32_BIAS - MODERATE_EXPONENT &&
                   most >> F32_MANTISSA_BITS <= F32_BIAS + MODERATE_EXPONENT
               ? FACTORS_MODERATE
           : most_magnitude < F32_INFINITY ? FACTORS_FINITE
                                           : FACTORS_NOT_FINITE;
}

static bool mx_scales_are_exact(const uint8_t *scales, size_t count) {
    lane8 most = 0;
    for (size_t i = 0; i < count; i++) {
        lane8 above_least = (lane8)(scales[i] - (F32_BIAS - MODERATE_EXPONENT));
        most = above_least > most ? above_least : most;
    }
    return most <= 2 * MODERATE_EXPONENT;
}

static factor_class mx_factors(const uint8_t *restrict scales, size_t count, float *restrict factors) {
    for (size_t i = 0; i < count; i++) {
        uint32_t byte = scales[i];
        factors[i] = float_of_bits(
            byte == NAN_SCALE ? QUIET_NAN : within(byte << F32_MANTISSA_BITS, HALF_LEAST_NORMAL, UINT32_MAX));
    }
    return mx_scales_are_exact(scales, count) ? FACTORS_EXACT : classify((const uint8_t *)factors, count);
}

/* e4m3fn's bits, in float32's places, are 2^120 times too small; subnormals too. */
ALWAYS_INLINE float e4m3fn_value(uint32_t byte) {
    return float_of_bits((byte & 0x80) << 24 | (byte & 0x7F) << 20 |
                         ((byte & 0x7F) == 0x7F ? F32_INFINITY : 0)) *
           0x1p120F;
}

static factor_class nvfp4_factors(const uint8_t *restrict scales, size_t count, global_factor global,
                                  float *restrict factors) {
    if (global.divides)
        for (size_t i = 0; i < count; i++)
            factors[i] = e4m3fn_value(scales[i]) / global.value;
    else
        for (size_t i = 0; i < count; i++)
            factors[i] = e4m3fn_value(scales[i]) * global.value;
    return classify((const uint8_t *)factors, count);
}

static factor_class hifloat4_factors(const uint8_t *restrict scales, size_t count, float *restrict factors) {
    enum { FOURS = HIFLOAT4_BLOCK / HIFLOAT4_GROUP };
    /* How far to shift the four bytes left to bring each four's A, and its B, to the top. */
    static const uint32_t to_top[2][FOURS] = {
        {16, 16, 17, 17, 18, 18, 19, 19, 20, 20, 21, 21, 22, 22, 23, 23},
        {8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7}};
    factor_class kind = FACTORS_EXACT;
    for (size_t i = 0; i < count; i++, factors += FOURS) {
        uint32_t word = ((const lane32 *)scales)[i];
        uint32_t scale = ((word & 0xFF) + ((F32_BIAS - 48U) << 2)) << (F32_MANTISSA_BITS - 2);
        if (__builtin_expect((word & 0xFF) == NAN_SCALE, 0)) {
            kind = FACTORS_NOT_FINITE;
            scale = QUIET_NAN;
            word = 0;
        }
        /* Unrolled first, this loop would not become vectors. */
#pragma GCC unroll 1
        for (size_t four = 0; four < FOURS; four++)
            factors[four] =
                float_of_bits(scale + (((word << to_top[0][four] >> 31) + (word << to_top[1][four] >> 31))
                                       << F32_MANTISSA_BITS));
    }
    return kind;
}

ALWAYS_INLINE void multiply_whole(float *restrict values, size_t groups, size_t group, const float *factors) {
    for (size_t g = 0; g < groups; g++)
        for (size_t i = 0; i < group; i++)
            values[g * group + i] *= factors[g];
}

static bool are_ordinary(const float *factors, size_t count) {
    uint32_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = within((bits_of_float(factors[i]) & INT32_MAX) - 1, most, UINT32_MAX);
    return most < F32_INFINITY - 1;
}

/* CPUs differ in the sign of a NaN that they make, and in which of two they pass on. */
static void multiply_carefully(float *values, size_t count, size_t group, const float *factors) {
    for (size_t first = 0; first < count; first += group, factors++)
        for (size_t i = first; i < first + group && i < count; i++) {
            float product = values[i] * *factors;
            values[i] = values[i] != values[i] ? values[i]
                        : product != product   ? __builtin_nanf("")
                                               : product;
        }
}

static void multiply(float *values, size_t count, size_t group, const float *factors) {
    assert(group > 0);
    if (!are_ordinary(factors, divide_up(count, group))) {
        multiply_carefully(values, count, group, factors);
        return;
    }
    size_t groups = count / group;
    if (group == 4)
        multiply_whole(values, groups, 4, factors);
    else
        multiply_whole(values, groups, group, factors);
    if (count % group)
        multiply_whole(values + groups * group, 1, count % group, factors + groups);
}

const scale_loops ISA_NAME(hansa_scale_loops) = {mx_floor,         mx_ceil,    nvfp4,
                                                 hifloat4,         mx_factors, nvfp4_factors,
                                                 hifloat4_factors, classify,   mx_scales_are_exact,
                                                 multiply};
