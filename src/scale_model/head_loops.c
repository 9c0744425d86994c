#include "scale_model/heads.h"
#include "scale_model/tops.h"

#include <assert.h>

static void contexts(const uint16_t *columns, size_t count, unsigned row_scale, uint16_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (uint16_t)(columns[i] + (row_scale << CONTEXT_SCALE_SHIFT));
}

/* The scales' sum without the quarters, which choose the table. */
ALWAYS_INLINE uint16_t whole_octaves(uint16_t context) {
    return context >> CONTEXT_SCALE_SHIFT & 0x1FC;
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
#define DEFINE_JOIN(bits)                                                                                    \
    static void join##bits(const uint16_t *tops, size_t count, uint##bits##_t low, uint##bits##_t sign,      \
                           lane##bits *restrict rests) {                                                     \
        for (size_t i = 0; i < count; i++) {                                                                 \
            uint##bits##_t top = (uint##bits##_t)((uint32_t)tops[i] << 16 >> (32 - (bits)));                 \
            rests[i] = (uint##bits##_t)(top | (rests[i] & low) | (rests[i] & sign ? 1U << ((bits)-1) : 0));  \
        }                                                                                                    \
    }

DEFINE_JOIN(8)
DEFINE_JOIN(16)
DEFINE_JOIN(32)

static void join_rests(const uint16_t *tops, size_t count, head_shape shape, uint8_t *rests) {
    assert(is_word_width(shape.width) && shape.width <= 4 && shape.head_bits < 8 * shape.width);
    uint32_t above = 1U << bits_below_head(shape);
    uint32_t sign = shape.codes_signs ? 0 : above;
    if (shape.width == 1)
        join8(tops, count, (uint8_t)(above - 1), (uint8_t)sign, rests);
    else if (shape.width == 2)
        join16(tops, count, (uint16_t)(above - 1), (uint16_t)sign, (lane16 *)rests);
    else
        join32(tops, count, above - 1, sign, (lane32 *)rests);
}

const head_loops ISA_NAME(hansa_head_loops) = {contexts, tops_of_symbols, join_rests};
