/* The inner loops of the scaled formats. They need the default floating-point environment. A maximum is the
 * bits of a float32 magnitude, which order as integers do. */
#ifndef HANSA_QUANT_KERNELS_H
#define HANSA_QUANT_KERNELS_H

#include "cast/steps.h"
#include "quant/code_maps.h"
#include "quant/scheme.h"

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7F800000 };
enum { MEASURED_BATCH = 32, LONGEST_BATCH = 64, BLOCKS_MULTIPLE = 1024, LONGEST_BLOCKS = 4096 };

/* What stores past the cache need of their address. */
enum { STREAM_ALIGNMENT = 16 };

typedef struct wide_values {
    const uint8_t *data;
    size_t count;
    wide_float type;
} wide_values;

/* The kernels take their structs by address, since a copy of one that was just filled waits for all earlier
 * stores. */
#define WITH_CONSTANT_TYPE(in, function, ...)                                                                \
    ((in)->type == WIDE_F32    ? function(*(in), __VA_ARGS__, WIDE_F32)                                      \
     : (in)->type == WIDE_BF16 ? function(*(in), __VA_ARGS__, WIDE_BF16)                                     \
                               : function(*(in), __VA_ARGS__, WIDE_F16))

typedef struct measure_kernels {
    /* Raises each group's maximum to that of its finite values. The count and `group` are multiples of
     * MEASURED_BATCH, and the last group may be short. The maxima may lie anywhere. It `fetches` where no
     * encoder has done that for it. */
    void (*raise_maxima)(const wide_values *in, size_t group, bool fetches, uint8_t *maxima);
    /* For blocks of 16, 32 or 64. The count is a multiple of BLOCKS_MULTIPLE. */
    void (*block_maxima)(const wide_values *in, size_t block, uint32_t *maxima);
} measure_kernels;

typedef struct code_results {
    uint8_t *data;
    const number_encoding *codes;
    bool streams;
    int64_t ahead; /* how many bytes on to fetch the input, so that it is in cache when it is measured */
} code_results;

/* With one scale, bfloat16 has only 128 mantissas to divide, and at most one in each 8 of them is the first
 * of a code. So where the code is a normal number, it is the value's bits, plus an addend that the top 4 of
 * the mantissa choose, less an origin, shifted right. It comes out threshold_offset() too high, and is 0 for
 * what rounds to zero. */
typedef struct code_thresholds {
    uint8_t addends[16];
    uint16_t origin[2]; /* twice the same; it takes away 256 times the first addend too */
} code_thresholds;

static inline unsigned threshold_offset(unsigned mantissa_bits) {
    return (mantissa_bits << mantissa_bits) + 1;
}

/* Float32 scales that bring each group's finite values to about `largest` at most. They may lie anywhere. */
typedef struct group_divisors {
    const uint8_t *scales;
    const code_thresholds *thresholds; /* of each, or NULL */
    size_t group;
    float largest;
} group_divisors;

typedef struct divide_kernels {
    size_t batch;
    /* The count and the group are multiples of the batch, and the last group may be short. */
    void (*encode)(const wide_values *in, const group_divisors *by, const code_results *out);
} divide_kernels;

/* The count is a multiple of BLOCKS_MULTIPLE, up to LONGEST_BLOCKS, and the factors are a scale_rule's. The
 * codes of a block that is not finite are of no use. */
typedef struct multiply_kernels {
    void (*encode)(const wide_values *in, size_t block, const float *factors, const code_results *out);
    /* Takes each block's S in the first of its four scale bytes, and fills in the other three. From float32
     * it needs rounding towards zero, which keeps the whole part of a product. Other products are exact. */
    void (*hifloat4)(const wide_values *in, const float *factors, uint8_t *scales, const code_results *out);
} multiply_kernels;

/* For bfloat16 and a type with IEEE's layout. False if a scale is so far from 1 that thresholds would not do.
 */
bool hansa_find_thresholds(const uint8_t *scales, size_t count, const number_encoding *codes,
                           code_thresholds *thresholds);

/* What is known of all the factors of some codes. */
typedef enum factor_class {
    FACTORS_NOT_FINITE,
    FACTORS_FINITE,
    FACTORS_MODERATE, /* and positive; no product leaves the normal range */
    FACTORS_EXACT     /* bfloat16 holds every product that does not overflow */
} factor_class;

typedef struct coded_values {
    const uint8_t *codes;
    size_t count;
    const code_map *map;
    const uint8_t *factors; /* float32, which may lie anywhere */
    size_t group;
    factor_class factors_are;
} coded_values;

typedef struct wide_results {
    uint8_t *data;
    wide_float type;
    bool streams;
} wide_results;

/* By a scale's byte: the low bytes, and the high ones. */
typedef struct scaled_models {
    _Alignas(2 * CODE_MODELS) uint8_t planes[256][2][CODE_MODELS];
} scaled_models;

typedef struct decode_kernels {
    size_t batch;
    /* The factors are finite, and the count is a multiple of the batch. So is the group, unless it is the
     * format's own. The last group may be short. If a code is not finite, it returns false, and the results
     * are of no use. */
    bool (*decode)(const coded_values *in, const wide_results *out);
    /* The same for MX or NVFP4 and a type of 16 bits. In place of factors, it takes the scales, and the
     * results for each one's models. Codes of more than 4 bits need bfloat16, and scales that are
     * FACTORS_EXACT. Its twin is the scalar decode(). */
    bool (*look_up)(const coded_values *in, const scaled_models *models, const wide_results *out);
} decode_kernels;

DECLARE_KERNELS(const measure_kernels, hansa_measure_kernels);
DECLARE_KERNELS(const divide_kernels, hansa_divide_kernels);
DECLARE_KERNELS(const multiply_kernels, hansa_multiply_kernels);
DECLARE_KERNELS(const decode_kernels, hansa_decode_kernels);

static inline const measure_kernels *measure_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_measure_kernels);
}

static inline const divide_kernels *divide_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_divide_kernels);
}

static inline const multiply_kernels *multiply_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_multiply_kernels);
}

static inline const decode_kernels *decode_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_decode_kernels);
}

/* Only AVX-512 has the longest batch. AVX2 does better where that would leave half of one over. */
static inline isa_level level_for_runs_of(uint64_t length) {
    isa_level level = hansa_isa_level();
    return level == ISA_AVX512 && length % LONGEST_BATCH ? ISA_AVX2 : level;
}

/* Each turns maxima into scales and the factors that elements are multiplied by, and returns the largest. */
typedef uint32_t scale_rule(const uint32_t *maxima, size_t count, float setting, uint8_t *scales,
                            float *factors);

/* Some files hold the reciprocal of NVFP4's global scale, and dividing by that rounds otherwise. */
typedef struct global_factor {
    float value;
    bool divides;
} global_factor;

typedef struct scale_loops {
    scale_rule *mx_floor, *mx_ceil; /* the setting is the element's largest value */
    scale_rule *nvfp4;              /* the global scale */
    scale_rule *hifloat4;           /* its factors are 8 r */
    /* From the scales of so many blocks to the factors that decode them. HiFloat4 has one for each
     * HIFLOAT4_GROUP. */
    factor_class (*mx_factors)(const uint8_t *scales, size_t count, float *factors);
    factor_class (*nvfp4_factors)(const uint8_t *scales, size_t count, global_factor global, float *factors);
    factor_class (*hifloat4_factors)(const uint8_t *scales, size_t count, float *factors);
    factor_class (*classify)(const uint8_t *factors, size_t count);
    bool (*mx_scales_are_exact)(const uint8_t *scales, size_t count);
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
