#include "packed/edges.h"

#include "packed/kernels.h"
#include "simd/loops.h"

static bool has_subnormals(const uint8_t *bfloat16, size_t count) {
    const lane16 *values = (const lane16 *)bfloat16;
    /* Less one, a magnitude of zero is the largest. */
    uint16_t least = UINT16_MAX;
    for (size_t i = 0; i < count; i++) {
        uint16_t below = (uint16_t)((values[i] & 0x7FFF) - 1);
        least = below < least ? below : least;
    }
    return least < 0x7F;
}

ALWAYS_INLINE void move_values(uint8_t *restrict to, size_t to_width, const uint8_t *restrict from,
                               size_t from_width, size_t count) {
    if (to_width == from_width)
        memcpy(to, from, count * to_width);
    else
        for (size_t i = 0; i < count; i++)
            ((lane32 *)to)[i] = (uint32_t)((const lane16 *)from)[i] << 16;
}

ALWAYS_INLINE void arrange_as(float_rows x, uint8_t *block, size_t from_width, size_t to_width) {
    size_t size = GROUP_COLUMNS * to_width;
    size_t whole = x.columns - x.columns % GROUP_COLUMNS;
    for (size_t column = 0; column < whole; column += GROUP_COLUMNS)
        for (size_t token = 0; token < x.rows; token++, block += size)
            move_values(block, to_width, x.data + token * x.stride + column * from_width, from_width,
                        GROUP_COLUMNS);
    for (size_t token = 0; whole < x.columns && token < x.rows; token++, block += size) {
        memset(block, 0, size);
        move_values(block, to_width, x.data + token * x.stride + whole * from_width, from_width,
                    x.columns - whole);
    }
}

static void arrange(float_rows x, bool is_paired, uint8_t *block) {
    if (is_paired)
        arrange_as(x, block, 2, 2);
    else if (x.width == 2)
        arrange_as(x, block, 2, 4);
    else
        arrange_as(x, block, 4, 4);
}

ALWAYS_INLINE void finish_as(const float *restrict sums, size_t sums_stride, const float *restrict bias,
                             float_rows out, size_t width) {
    for (size_t token = 0; token < out.rows; token++, sums += sums_stride) {
        uint8_t *restrict row = out.data + token * out.stride;
        for (size_t i = 0; i < out.columns; i++) {
            float sum = bias ? sums[i] + bias[i] : sums[i];
            uint32_t bits = 0;
            memcpy(&bits, &sum, sizeof bits);
            /* Arithmetic has made any NaN quiet, so its top half is a NaN too. */
            uint32_t rounded = (bits & 0x7FFFFFFF) > 0x7F800000 ? bits : bits + 0x7FFF + (bits >> 16 & 1);
            if (width == 2)
                ((lane16 *)row)[i] = (uint16_t)(rounded >> 16);
            else
                ((lane32 *)row)[i] = bits;
        }
    }
}

static void finish(const float *sums, size_t sums_stride, const float *bias, float_rows out) {
    if (out.width == 2)
        finish_as(sums, sums_stride, bias, out, 2);
    else
        finish_as(sums, sums_stride, bias, out, 4);
}

const edge_kernels ISA_NAME(hansa_edge_kernels) = {has_subnormals, arrange, finish};
