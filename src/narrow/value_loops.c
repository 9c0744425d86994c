#include "narrow/kernels.h"

#include "narrow/small_floats.h"
#include "simd/loops.h"

ALWAYS_INLINE float finite_or_zero(uint32_t bits) {
    return single_of_bits((bits & 0x7F800000) == 0x7F800000 ? 0 : bits);
}

static void widen_values(const uint8_t *wide, hansa_dtype dtype, size_t count, float *restrict values) {
    const lane16 *halves = (const lane16 *)wide;
    if (dtype == HANSA_FLOAT32)
        for (size_t i = 0; i < count; i++)
            values[i] = finite_or_zero(((const lane32 *)wide)[i]);
    else if (dtype == HANSA_BFLOAT16)
        for (size_t i = 0; i < count; i++)
            values[i] = finite_or_zero((uint32_t)halves[i] << 16);
    else
        for (size_t i = 0; i < count; i++)
            values[i] =
                value_of((halves[i] & 0x7C00) == 0x7C00 ? 0 : halves[i], small_float_of(HANSA_FLOAT16));
}

/* Turns a float's bits into an integer that orders as it does, and back. */
ALWAYS_INLINE int32_t ordered(int32_t bits) {
    return bits ^ (int32_t)((uint32_t)(bits >> 31) >> 1);
}

ALWAYS_INLINE void find_extremes_of(const float *values, size_t groups, group_extremes *restrict found,
                                    size_t length) {
    for (size_t group = 0; group < groups; group++, values += length) {
        int32_t lowest = INT32_MAX;
        int32_t highest = INT32_MIN;
        /* Once unrolled, this is no longer seen as a reduction. */
#pragma GCC unroll 1
        for (size_t i = 0; i < length; i++) {
            int32_t key = ordered((int32_t)bits_of_single(values[i]));
            lowest = key < lowest ? key : lowest;
            highest = key > highest ? key : highest;
        }
        found->lowest[group] = single_of_bits((uint32_t)ordered(lowest));
        found->highest[group] = single_of_bits((uint32_t)ordered(highest));
    }
}

static void find_extremes(const float *values, size_t groups, size_t length, group_extremes *found) {
    if (length == 16)
        find_extremes_of(values, groups, found, 16);
    else
        find_extremes_of(values, groups, found, 32);
}

const value_loops ISA_NAME(hansa_value_loops) = {widen_values, find_extremes};
