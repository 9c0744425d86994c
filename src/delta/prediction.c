#include "delta/prediction.h"

#include "delta/residual.h"

#include <stdlib.h>

enum {
    MANTISSA_BITS = 23,
    HIDDEN_BIT = 1 << MANTISSA_BITS,
    /* Ratios that differ by so few units of the last place come from rows that have only decayed. */
    CLUSTER_WIDTH = 64,
    SMALLEST_CLUSTER = 8
};

/* In sixteenths, and straight between the powers of two. */
static uint32_t rough_log(uint32_t value) {
    uint32_t power = 31 - (uint32_t)__builtin_clz(value);
    return 16 * power + (16 * value >> power) % 16;
}

/* The low bits, and the entropy of the signs and the levels' octaves. */
static prediction price(const residual_loops *loops, const value_sample *sample, uint32_t factor,
                        bool is_by_exponent) {
    uint32_t predicted[PREDICTION_SAMPLE];
    int16_t heights[PREDICTION_SAMPLE];
    uint16_t counts[256] = {0};
    if (factor == FACTOR_OF_ONE)
        memcpy(predicted, sample->base, sizeof predicted);
    else
        loops->predict((const uint8_t *)sample->base, sample->count, factor, (uint8_t *)predicted);
    level_context context = {(const uint8_t *)predicted, .exponent_mask = is_by_exponent ? UINT32_MAX : 0};
    uint32_t cost =
        4 * loops->measure((const uint8_t *)sample->data, &context, sample->count, heights).levels;
    for (size_t i = 0; i < sample->count; i++)
        counts[(uint32_t)heights[i] / 4 % 128 * 2 + ((sample->data[i] - predicted[i]) >> 31)]++;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        cost += counts[i] ? counts[i] * (rough_log((uint32_t)sample->count) - rough_log(counts[i])) : 0;
    return (prediction){factor, is_by_exponent, cost / (uint32_t)sample->count + 10};
}

/* As a float32; or 0 unless both are normal and of one sign, and the ratio is normal too. */
static uint32_t ratio_of(uint32_t value, uint32_t base) {
    uint32_t exponent = value << 1 >> 24;
    uint32_t base_exponent = base << 1 >> 24;
    if ((value ^ base) >> 31 || exponent - 1 >= 254 || base_exponent - 1 >= 254)
        return 0;
    uint32_t quotient =
        (uint32_t)(((uint64_t)(value % HIDDEN_BIT | HIDDEN_BIT) << 24) / (base % HIDDEN_BIT | HIDDEN_BIT));
    uint32_t is_large = quotient >> 24;
    exponent += 126 + is_large - base_exponent;
    return exponent - 1 < 254 ? exponent << MANTISSA_BITS | (quotient >> is_large) % HIDDEN_BIT : 0;
}

static int by_value(const void *a, const void *b) {
    return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Gives the factor by which some values have only decayed. Otherwise the least ratio stands for it, since a
 * second moment never falls faster. */
static uint32_t find_factor(const value_sample *sample) {
    uint32_t ratios[PREDICTION_SAMPLE];
    size_t count = 0;
    for (size_t i = 0; i < sample->count; i++)
        count += (ratios[count] = ratio_of(sample->data[i], sample->base[i])) != 0;
    if (!count)
        return FACTOR_OF_ONE;
    qsort(ratios, count, sizeof *ratios, by_value);
    size_t most = SMALLEST_CLUSTER - 1;
    uint32_t factor = ratios[0];
    for (size_t first = 0, end = 0; first < count; first++) {
        while (end < count && ratios[end] - ratios[first] <= CLUSTER_WIDTH)
            end++;
        factor = end - first > most ? ratios[(first + end) / 2] : factor;
        most = max_u64(most, end - first);
    }
    return factor;
}

prediction hansa_choose_prediction(const residual_loops *loops, const value_sample *sample) {
    uint32_t factor = find_factor(sample);
    prediction candidates[] = {price(loops, sample, factor, false), price(loops, sample, FACTOR_OF_ONE, true),
                               price(loops, sample, FACTOR_OF_ONE, false)};
    /* Rows and columns explain more of what is left after a decay than the sample shows. */
    const uint32_t favour = 4;
    prediction best = candidates[0];
    for (size_t i = 1; i < COUNT_OF(candidates); i++)
        best = candidates[i].cost + favour < candidates[0].cost && candidates[i].cost < best.cost
                   ? candidates[i]
                   : best;
    return best;
}
