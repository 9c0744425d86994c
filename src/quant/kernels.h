/* The inner loops of the scaled formats. They need the default floating-point environment. A maximum is the
 * bits of a float32 magnitude, which order as integers do. */
#ifndef HANSA_QUANT_KERNELS_H
#define HANSA_QUANT_KERNELS_H

#include "cast/steps.h"
#include "quant/scheme.h"

enum { QUANT_BATCH = 32, BLOCKS_MULTIPLE = 1024, F32_INFINITY = 0x7F800000 };

typedef struct wide_values {
    const uint8_t *data;
    size_t count;
    wide_float type;
} wide_values;

typedef struct quant_kernels {
    /* For float32 scales. The count and `group` are multiples of QUANT_BATCH, and the last group may be
     * short. Maxima and divisors may lie anywhere. The first raises each group's maximum to that of its
     * finite values. The second fetches what lies `ahead` bytes on, so that the next band is in cache when it
     * is measured. */
    void (*raise_maxima)(wide_values in, size_t group, uint8_t *maxima);
    void (*encode_divided)(wide_values in, size_t ahead, size_t group, const uint8_t *divisors,
                           const number_encoding *to, uint8_t *out);

    /* For blocks of 16, 32 or 64. The count is a multiple of BLOCKS_MULTIPLE. The codes of a block that is
     * not finite are of no use. */
    void (*block_maxima)(wide_values in, size_t block, uint32_t *maxima);
    void (*encode_multiplied)(wide_values in, size_t block, const float *factors, const number_encoding *to,
                              uint8_t *out);
    /* Takes each block's r, and its S in the first of its four scale bytes, and fills in the other three. */
    void (*encode_hifloat4)(wide_values in, const float *reciprocals, uint8_t *scales, uint8_t *out);
} quant_kernels;

DECLARE_KERNELS(const quant_kernels, hansa_quant_kernels);

static inline const quant_kernels *quant_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_quant_kernels);
}

/* Each turns maxima into scales and the factors that elements are multiplied by, and returns the largest. */
typedef uint32_t scale_rule(const uint32_t *maxima, size_t count, float setting, uint8_t *scales,
                            float *factors);

typedef struct scale_loops {
    scale_rule *mx_floor, *mx_ceil; /* the setting is the element's largest value */
    scale_rule *nvfp4;              /* the global scale */
    scale_rule *hifloat4;
    /* The last group may be short. */
    void (*multiply)(float *values, size_t count, size_t group, const float *factors);
} scale_loops;

DECLARE_KERNELS(const scale_loops, hansa_scale_loops);

static inline const scale_loops *scale_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_scale_loops);
}

static inline uint32_t bits_of_float(float value) {
    return (union {
               float value;
               uint32_t bits;
           }){.value = value}
        .bits;
}

static inline float float_of_bits(uint32_t bits) {
    return (union {
               float value;
               uint32_t bits;
           }){.bits = bits}
        .value;
}

#endif
