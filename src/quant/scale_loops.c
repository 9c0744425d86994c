#include "quant/kernels.h"

#include "simd/loops.h"

#include <assert.h>

enum { MANTISSA_BITS = 23, BIAS = 127, HALF_LEAST_NORMAL = 1 << (MANTISSA_BITS - 1) };

ALWAYS_INLINE uint32_t within(uint32_t value, uint32_t low, uint32_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* To nearest even, keeping so many bits after the point. */
ALWAYS_INLINE uint32_t rounded(uint32_t bits, unsigned kept) {
    unsigned dropped = MANTISSA_BITS - kept;
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

static uint32_t largest_of(const uint32_t *maxima, size_t count) {
    uint32_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = maxima[i] > most ? maxima[i] : most;
    return most;
}

ALWAYS_INLINE void set_mx_scale(uint32_t exponent, uint8_t *scale, float *factor) {
    uint32_t byte = within(exponent, 0, 2 * BIAS);
    *scale = (uint8_t)byte;
    *factor = float_of_bits(within((2 * BIAS - byte) << MANTISSA_BITS, HALF_LEAST_NORMAL, UINT32_MAX));
}

static uint32_t mx_floor(const uint32_t *maxima, size_t count, float largest, uint8_t *restrict scales,
                         float *restrict factors) {
    uint32_t top = (bits_of_float(largest) >> MANTISSA_BITS) - BIAS;
    for (size_t i = 0; i < count; i++)
        set_mx_scale(within(maxima[i] >> MANTISSA_BITS, top, UINT32_MAX) - top, &scales[i], &factors[i]);
    return largest_of(maxima, count);
}

static uint32_t mx_ceil(const uint32_t *maxima, size_t count, float largest, uint8_t *restrict scales,
                        float *restrict factors) {
    for (size_t i = 0; i < count; i++) {
        uint32_t quotient = bits_of_float(float_of_bits(maxima[i]) / largest);
        uint32_t exponent = (quotient + (1U << MANTISSA_BITS) - 1) >> MANTISSA_BITS;
        set_mx_scale(quotient > HALF_LEAST_NORMAL ? exponent : 0, &scales[i], &factors[i]);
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
        scales[i] = (uint8_t)((scale >> (MANTISSA_BITS - 3)) - ((BIAS - 7) << 3));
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
        words[i] = (scale >> (MANTISSA_BITS - 2)) - ((BIAS - 48) << 2);
        factors[i] = float_of_bits(rounded(bits_of_float(1 / float_of_bits(scale)), 7));
    }
    return largest_of(maxima, count);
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

const scale_loops ISA_NAME(hansa_scale_loops) = {mx_floor, mx_ceil, nvfp4, hifloat4, multiply};
