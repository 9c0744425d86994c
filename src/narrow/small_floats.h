/* Rounding to the floats of 16 bits or fewer, and back, in a form that compilers vectorise. The predictions
 * have these for themselves, so that nothing done to the casts can change what an archive decodes to. */
#ifndef HANSA_NARROW_SMALL_FLOATS_H
#define HANSA_NARROW_SMALL_FLOATS_H

#include "core/bytes.h"

#include <hansa/dtype.h>

typedef struct small_float {
    uint32_t bits, mantissa_bits, bias, largest_code;
} small_float;

/* All zero for any other type. */
ALWAYS_INLINE small_float small_float_of(hansa_dtype dtype) {
    return dtype == HANSA_FLOAT16         ? (small_float){16, 10, 15, 0x7BFF}
           : dtype == HANSA_BFLOAT16      ? (small_float){16, 7, 127, 0x7F7F}
           : dtype == HANSA_FLOAT8_E4M3FN ? (small_float){8, 3, 7, 0x7E}
           : dtype == HANSA_FLOAT8_E5M2   ? (small_float){8, 2, 15, 0x7B}
           : dtype == HANSA_FLOAT6_E3M2FN ? (small_float){6, 2, 3, 0x1F}
           : dtype == HANSA_FLOAT6_E2M3FN ? (small_float){6, 3, 1, 0x1F}
           : dtype == HANSA_FLOAT4_E2M1FN ? (small_float){4, 1, 1, 7}
           : dtype == HANSA_FLOAT4_E1M2   ? (small_float){4, 2, 1, 7}
                                          : (small_float){0, 0, 0, 0};
}

ALWAYS_INLINE uint32_t bits_of_single(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

ALWAYS_INLINE float single_of_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The float32 whose last bit is worth as much as the type's smallest subnormal. */
ALWAYS_INLINE uint32_t subnormal_carrier(small_float type) {
    return (127 + 24 - type.bias - type.mantissa_bits) << 23;
}

/* To the nearest finite value, with ties to the even code. `value` is not NaN. */
ALWAYS_INLINE uint32_t code_of(float value, small_float type) {
    uint32_t shift = 23 - type.mantissa_bits;
    uint32_t rebias = (127 - type.bias) << 23;
    uint32_t largest = (type.largest_code << shift) + rebias;
    uint32_t size = bits_of_single(value) & 0x7FFFFFFF;
    size = size < largest ? size : largest;
    uint32_t normal = (size - rebias + (1U << (shift - 1)) - 1 + (size >> shift & 1)) >> shift;
    uint32_t carrier = subnormal_carrier(type);
    uint32_t subnormal = bits_of_single(single_of_bits(size) + single_of_bits(carrier)) - carrier;
    return (size < rebias + (1U << 23) ? subnormal : normal) | bits_of_single(value) >> 31 << (type.bits - 1);
}

/* The top exponent counts as any other. For bfloat16 the code must be finite. */
ALWAYS_INLINE float value_of(uint32_t code, small_float type) {
    uint32_t size = code & ((1U << (type.bits - 1)) - 1);
    uint32_t normal = (size << (23 - type.mantissa_bits)) + ((127 - type.bias) << 23);
    uint32_t carrier = subnormal_carrier(type);
    uint32_t subnormal = bits_of_single(single_of_bits(carrier + size) - single_of_bits(carrier));
    return single_of_bits((size >> type.mantissa_bits ? normal : subnormal) | code >> (type.bits - 1) << 31);
}

#endif
