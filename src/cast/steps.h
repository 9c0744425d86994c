/* The kernels from which a cast's route is put together. Their scalar twin is the reference. */
#ifndef HANSA_CAST_STEPS_H
#define HANSA_CAST_STEPS_H

#include "cast/code_tables.h"
#include "cast/reference.h"
#include "core/bytes.h"
#include "runtime/isa.h"

enum { STEP_MULTIPLE = 64 };

/* What differs among the steps of one route. */
typedef struct step_mode {
    bool saturates;        /* of the step that makes the target type, and no earlier one */
    bool streams;          /* as for a span_kernel */
    bool fetches;          /* the input is long, and comes from memory */
    bool fetches_straight; /* as reads_best_straight() */
    bool fetches_output;   /* the output is long, and goes through the cache */
} step_mode;

/* What the steps of one route need to know. */
typedef struct step_settings {
    cast_pair pair;
    const code_table *table;
    int64_t lowest; /* with `highest`, the range to clamp integers to */
    uint64_t highest;
    double float_range[2]; /* the same for float64; as constants, GCC 12 would clamp with slow blends */
    step_mode mode;
} step_settings;

/* `count` is a multiple of STEP_MULTIPLE. `out` may be `in` if the widths are equal. */
typedef void cast_step(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings);

typedef enum wide_float { WIDE_F32, WIDE_BF16, WIDE_F16, WIDE_FLOATS } wide_float;

ALWAYS_INLINE size_t wide_size(wide_float type) {
    return type == WIDE_F32 ? 4 : 2;
}

typedef struct wide_steps {
    cast_step *between[WIDE_FLOATS][WIDE_FLOATS]; /* NULL from a type to itself */
    cast_step *to_int8[WIDE_FLOATS], *to_int32[WIDE_FLOATS];
    cast_step *from_int8[WIDE_FLOATS], *from_int32[WIDE_FLOATS];
} wide_steps;

/* Narrow floats have 8 bits or fewer, and here a byte each. */
typedef struct encode_steps {
    cast_step *to_narrow[WIDE_FLOATS]; /* but not from float16 to a FNUZ type */
    cast_step *to_packed_e2m1[WIDE_FLOATS];
    cast_step *pack_nibbles;
} encode_steps;

typedef struct decode_steps {
    cast_step *from_narrow[WIDE_FLOATS];
    cast_step *e5m2_to_f16, *e5m2_to_f32;
    cast_step *unpack_nibbles;
} decode_steps;

typedef struct hifloat8_steps {
    cast_step *from_wide[WIDE_FLOATS];
    cast_step *to_wide[WIDE_FLOATS]; /* NULL where from_narrow is faster */
} hifloat8_steps;

/* Widths are indexed by log2 of their bytes, and integer types by that and by whether they are signed. */
enum { WIDTHS = 4 };

typedef struct plain_steps {
    cast_step *resize[WIDTHS][2][WIDTHS]; /* keeps the low bits; NULL where nothing changes */
    cast_step *clamp[WIDTHS][2];
    cast_step *to_f32[WIDTHS][2], *to_f64[WIDTHS][2];
    cast_step *f32_to_f64, *f64_to_f32, *f32_to_u32, *f64_to_i32, *f64_to_u32, *f64_to_64_bits[2];
    /* These drop low bits but set the lowest kept one if any was set, so that the next step is exact, and one
     * later rounding to 14 bits or fewer is as from the true value. */
    cast_step *jam_integer[2], *jam_f64_to_f32;
    cast_step *tidy_float[WIDTHS]; /* to its own type: makes NaN quiet, and saturates */
    cast_step *f32_to_e8m0, *e8m0_to_f32;
    cast_step *integer_to_bool[WIDTHS], *float_to_bool[WIDTHS], *complex_to_bool[WIDTHS];
    cast_step *take_real[WIDTHS], *add_imaginary[WIDTHS];
    /* Between the pair's sub-byte types and bytes. */
    cast_step *unpack, *extend, *cut, *pack;
} plain_steps;

typedef struct cast_kernels {
    const wide_steps *wide;
    const encode_steps *encode;
    const decode_steps *decode;
    const hifloat8_steps *hifloat8;
    const plain_steps *plain;
    /* The steps need the default floating-point environment. The first sets it and returns the caller's. */
    uint64_t (*enter_default_mode)(void);
    void (*restore_mode)(uint64_t mode);
} cast_kernels;

/* The scalar table is empty. */
DECLARE_KERNELS(const cast_kernels, hansa_cast_kernels);

static inline const cast_kernels *cast_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_cast_kernels);
}

#endif
