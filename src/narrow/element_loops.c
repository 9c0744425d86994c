#include "narrow/kernels.h"

#include "narrow/small_floats.h"
#include "simd/loops.h"

#include <assert.h>
#include <math.h>

static void scale_groups(const narrow_recipe *recipe, const group_extremes *extremes, size_t groups,
                         const uint8_t *learnt, uint8_t *restrict residuals, float *restrict scales) {
    small_float element = small_float_of(recipe->element);
    assert(element.bits);
    small_float e4m3 = small_float_of(HANSA_FLOAT8_E4M3FN);
    float largest = value_of(element.largest_code, element);
    float global = recipe->global_scale;
    int32_t headroom = (int32_t)(bits_of_single(largest) >> 23) - 127;
    bool are_powers = recipe->form == FORM_E8M0_GROUPS;
    uint8_t codes[MOST_TILE_GROUPS];
    for (size_t i = 0; i < groups; i++) {
        float low = fabsf(extremes->lowest[i]);
        float high = fabsf(extremes->highest[i]);
        float most = high > low ? high : low;
        int32_t power = (int32_t)(bits_of_single(most) >> 23) - headroom;
        codes[i] = (uint8_t)(are_powers ? (uint32_t)(power > 0 ? power : 0)
                                        : code_of(most / largest / global, e4m3));
    }
    for (size_t i = 0; learnt && i < groups; i++)
        residuals[i] = (uint8_t)(learnt[i] - codes[i]);
    for (size_t i = 0; i < groups; i++) {
        uint32_t code = (uint8_t)(codes[i] + residuals[i]);
        scales[i] = are_powers ? single_of_bits(code << 23) : value_of(code, e4m3);
    }
}

/* No quotient is then NaN, whose sign would depend on the CPU. */
ALWAYS_INLINE float divisor_of(float scale, float global) {
    float product = scale * global;
    return (bits_of_single(product) & 0x7FFFFFFF) - 1 < 0x7F7FFFFF ? product : 1;
}

ALWAYS_INLINE void divide_runs(const float *scales, float global, size_t runs, float *restrict values,
                               size_t length) {
    for (size_t run = 0; run < runs; run++, values += length) {
        float divisor = divisor_of(scales[run], global);
#pragma GCC unroll 1
        for (size_t i = 0; i < length; i++)
            values[i] /= divisor;
    }
}

static void divide(const narrow_recipe *recipe, const float *scales, size_t length, size_t count,
                   float *values) {
    size_t runs = count / length;
    float global = recipe->global_scale;
    if (length == 16)
        divide_runs(scales, global, runs, values, 16);
    else if (length == 32)
        divide_runs(scales, global, runs, values, 32);
    else
        divide_runs(scales, global, runs, values, length);
    divide_runs(scales + runs, global, count % length != 0, values + runs * length, count % length);
}

static void pack_codes(const uint8_t *codes, size_t count, size_t bits, uint8_t *restrict elements) {
    if (bits == 4)
        for (size_t i = 0; i < count / 2; i++)
            elements[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    else
        for (size_t i = 0; i < count / 4; i++) {
            uint32_t four = ((const lane32 *)codes)[i];
            uint32_t pairs = (four & 0x3F003F) | (four >> 2 & 0xFC00FC0);
            store_le(elements + 3 * i, (pairs & 0xFFF) | pairs >> 16 << 12, 3);
        }
}

static void round_values(const narrow_recipe *recipe, float *restrict values, size_t count,
                         uint8_t *elements) {
    small_float quotient = small_float_of(recipe->quotient);
    small_float element = small_float_of(recipe->element);
    assert(element.bits);
    for (size_t i = 0; quotient.bits && i < count; i++)
        values[i] = value_of(code_of(values[i], quotient), quotient);
    if (element.bits == 16) {
        for (size_t i = 0; i < count; i++)
            ((lane16 *)elements)[i] = (uint16_t)code_of(values[i], element);
        return;
    }
    uint8_t unpacked[NARROW_TILE];
    uint8_t *restrict codes = element.bits == 8 ? elements : unpacked;
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)code_of(values[i], element);
    if (element.bits < 8)
        pack_codes(codes, count, element.bits, elements);
}

const element_loops ISA_NAME(hansa_element_loops) = {scale_groups, divide, round_values};
