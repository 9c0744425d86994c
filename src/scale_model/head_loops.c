#include "scale_model/kernels.h"

#include "simd/loops.h"

#include <assert.h>

enum { SIGN = 0x8000 };

/* Shifts by a variable are written as multiplications, which compilers keep in 16-bit lanes. The factors go
 * through memory, or they would be turned back. */
static uint16_t power_of_two(unsigned exponent) {
    static const uint16_t powers[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                      256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    return powers[exponent];
}

/* A top's bits below the sign, shifted right by 15 - log2(factor). */
ALWAYS_INLINE uint16_t below_sign(uint16_t top, uint16_t factor) {
    return (uint16_t)((uint32_t)(uint16_t)(top << 1) * factor >> 16);
}

/* Whether that is not 0. GCC 12 would take the plain test for one of overflow, and not vectorise it. */
ALWAYS_INLINE bool has_bits(uint16_t top, unsigned shift) {
    return (int16_t)(top & (SIGN - 1)) >= (int16_t)(1 << shift);
}

static void tops(const uint8_t *elements, size_t count, unsigned width, uint16_t *restrict out) {
    assert(is_word_width(width) && width <= 4);
    const lane32 *wide = (const lane32 *)elements;
    if (width == 2)
        memcpy(out, elements, 2 * count);
    for (size_t i = 0; width == 1 && i < count; i++)
        out[i] = (uint16_t)(elements[i] << 8);
    for (size_t i = 0; width == 4 && i < count; i++)
        out[i] = (uint16_t)(wide[i] >> 16);
}

ALWAYS_INLINE int16_t miss_of(uint16_t magnitude, int16_t row, int16_t column, miss_limits limits) {
    int16_t miss = (int16_t)(magnitude - (uint16_t)row - (uint16_t)column);
    miss = (int16_t)(miss < limits.low ? limits.low : miss);
    miss = (int16_t)(miss > limits.high ? limits.high : miss);
    return miss;
}

static miss_sum row_misses(const uint16_t *tops, size_t count, unsigned shift, int16_t row,
                           const int16_t *columns, miss_limits limits) {
    assert(shift < 16);
    uint16_t factor = power_of_two(15 - shift);
    miss_sum total = {0};
    for (size_t i = 0; i < count; i++) {
        int16_t counts = has_bits(tops[i], shift);
        total.sum += (int16_t)(miss_of(below_sign(tops[i], factor), row, columns[i], limits) & -counts);
        total.count += counts;
    }
    return total;
}

static void add_column_misses(const uint16_t *tops, size_t count, unsigned shift, int16_t row,
                              const int16_t *columns, miss_limits limits, int32_t *restrict sums) {
    assert(shift < 16);
    uint16_t factor = power_of_two(15 - shift);
    for (size_t i = 0; i < count; i++)
        sums[i] += (int16_t)(miss_of(below_sign(tops[i], factor), row, columns[i], limits) &
                             -has_bits(tops[i], shift));
}

static void count_signs(const uint16_t *tops, size_t count, unsigned shift, int32_t *restrict nonzero,
                        int32_t *restrict negative) {
    assert(shift < 16);
    for (size_t i = 0; i < count; i++) {
        uint16_t counts = has_bits(tops[i], shift);
        nonzero[i] += counts;
        negative[i] += counts & tops[i] >> 15;
    }
}

static void contexts(const uint16_t *columns, size_t count, unsigned row_scale, uint16_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (uint16_t)(columns[i] + (row_scale << CONTEXT_SCALE_SHIFT));
}

/* The scales' sum without the quarters, which choose the table. */
ALWAYS_INLINE uint16_t whole_octaves(uint16_t context) {
    return context >> CONTEXT_SCALE_SHIFT & 0x1FC;
}

static void keys(const uint16_t *tops, const uint16_t *contexts, size_t count, head_shape shape,
                 uint16_t *restrict out) {
    assert(shape.head_bits >= 1 && shape.head_bits <= 15);
    uint16_t factor = power_of_two(shape.head_bits);
    uint16_t sign_mask = shape.codes_signs ? SIGN : 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t head = below_sign(tops[i], factor);
        uint16_t level = (uint16_t)(head + shape.origin - whole_octaves(contexts[i]));
        level = (uint16_t)(level - LEVEL_ZERO - 1) < LEVEL_MASK - LEVEL_ZERO ? level : LEVEL_ESCAPE;
        level = has_bits(tops[i], 15 - shape.head_bits) ? level : LEVEL_ZERO;
        uint16_t sign = (tops[i] ^ contexts[i]) & sign_mask;
        out[i] = (uint16_t)(contexts[i] % TABLE_COUNT << 8 | sign >> 8 | level);
    }
}

static void tops_of_symbols(const uint8_t *symbols, const uint16_t *contexts, size_t count, head_shape shape,
                            uint16_t *restrict out, uint8_t *restrict escapes) {
    assert(shape.head_bits >= 1 && shape.head_bits <= 15);
    uint16_t factor = power_of_two(15 - shape.head_bits);
    uint16_t sign_mask = shape.codes_signs ? SIGN : 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t level = symbols[i] & LEVEL_MASK;
        uint16_t head = (uint16_t)(level + whole_octaves(contexts[i]) - shape.origin);
        uint16_t shifted = (uint16_t)((uint32_t)head * factor) & (SIGN - 1);
        out[i] =
            (uint16_t)((level > LEVEL_ZERO ? shifted : 0) | ((symbols[i] << 8 ^ contexts[i]) & sign_mask));
        escapes[i] = (symbols[i] & LEVEL_MASK) == LEVEL_ESCAPE;
    }
}

/* `sign` is where a rest has it, or 0. */
#define DEFINE_RESTS(bits)                                                                                   \
    static void split##bits(const lane##bits *elements, size_t count, uint##bits##_t low,                    \
                            uint##bits##_t sign, lane##bits *restrict rests) {                               \
        for (size_t i = 0; i < count; i++)                                                                   \
            rests[i] = (elements[i] & low) | (elements[i] >> ((bits)-1) ? sign : 0);                         \
    }                                                                                                        \
    static void join##bits(const uint16_t *tops, size_t count, uint##bits##_t low, uint##bits##_t sign,      \
                           lane##bits *restrict rests) {                                                     \
        for (size_t i = 0; i < count; i++) {                                                                 \
            uint##bits##_t top = (uint##bits##_t)((uint32_t)tops[i] << 16 >> (32 - (bits)));                 \
            rests[i] = (uint##bits##_t)(top | (rests[i] & low) | (rests[i] & sign ? 1U << ((bits)-1) : 0));  \
        }                                                                                                    \
    }

DEFINE_RESTS(8)
DEFINE_RESTS(16)
DEFINE_RESTS(32)

#define BY_SHAPE(shape, name, from, count, rests)                                                            \
    do {                                                                                                     \
        uint32_t above = 1U << (8 * (shape).width - 1 - (shape).head_bits);                                  \
        uint32_t sign = (shape).codes_signs ? 0 : above;                                                     \
        if ((shape).width == 1)                                                                              \
            name##8((const void *)(from), count, (uint8_t)(above - 1), (uint8_t)sign, rests);                \
        else if ((shape).width == 2)                                                                         \
            name##16((const void *)(from), count, (uint16_t)(above - 1), (uint16_t)sign, (void *)(rests));   \
        else                                                                                                 \
            name##32((const void *)(from), count, above - 1, sign, (void *)(rests));                         \
    } while (0)

static void split_rests(const uint8_t *elements, size_t count, head_shape shape, uint8_t *rests) {
    assert(is_word_width(shape.width) && shape.width <= 4 && shape.head_bits < 8 * shape.width);
    BY_SHAPE(shape, split, elements, count, rests);
}

static void join_rests(const uint16_t *tops, size_t count, head_shape shape, uint8_t *rests) {
    assert(is_word_width(shape.width) && shape.width <= 4 && shape.head_bits < 8 * shape.width);
    BY_SHAPE(shape, join, tops, count, rests);
}

const head_loops ISA_NAME(hansa_head_loops) = {tops,      row_misses, add_column_misses, count_signs,
                                               contexts,  keys,       tops_of_symbols,   split_rests,
                                               join_rests};
