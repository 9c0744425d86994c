#include "delta/residual_kernels.h"

#include "delta/residual.h"
#include "simd/loops.h"

#include <assert.h>

enum { MANTISSA_BITS = 23, HIDDEN_BIT = 1 << MANTISSA_BITS, FARTHEST_DEVIATION = 24 };

/* In integers, since a float product would depend on the caller's rounding and flushing. */
static void predict(const uint8_t *base, size_t count, uint32_t factor, uint8_t *predicted) {
    const lane32 *restrict from = (const void *)base;
    lane32 *restrict to = (void *)predicted;
    uint32_t multiplier = (factor % HIDDEN_BIT | HIDDEN_BIT) << 8;
    uint32_t shift = (factor >> MANTISSA_BITS) - 127;
    for (size_t i = 0; i < count; i++) {
        uint32_t product = (uint32_t)((uint64_t)(from[i] << 8 | 1U << 31) * multiplier >> 32);
        uint32_t carry = product >> 31;
        uint32_t old_exponent = from[i] << 1 >> 24;
        uint32_t exponent = old_exponent + shift + carry;
        uint32_t magnitude = exponent << MANTISSA_BITS | (product >> (7 + carry)) % HIDDEN_BIT;
        to[i] = (from[i] & 1U << 31) | (magnitude & -(uint32_t)((old_exponent != 0) & (exponent - 1 < 254)));
    }
}

ALWAYS_INLINE uint32_t sign_mask(uint32_t value) {
    return -(value >> 31);
}

/* Clearing the bit below the top one keeps the conversion from rounding up to the next power. */
ALWAYS_INLINE uint32_t low_bits_of_magnitude(uint32_t magnitude) {
    float converted = (float)(int32_t)((magnitude & ~(magnitude >> 1)) | 4);
    uint32_t bits = 0;
    memcpy(&bits, &converted, sizeof bits);
    return (bits >> MANTISSA_BITS) - 129;
}

ALWAYS_INLINE uint32_t explained(uint32_t predicted, uint32_t exponent_mask) {
    return predicted >> (MANTISSA_BITS - 2) & 0x3FC & exponent_mask;
}

static level_sums measure(const uint8_t *data, const level_context *context, size_t count,
                          int16_t *restrict heights) {
    const lane32 *values = (const void *)data;
    const lane32 *predicted = (const void *)context->predicted;
    uint32_t mask = context->exponent_mask;
    uint32_t levels = 0;
    uint32_t height_sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t residual = values[i] - predicted[i];
        uint32_t magnitude = residual ^ sign_mask(residual);
        uint32_t width = low_bits_of_magnitude(magnitude);
        uint32_t level = 4 * width + (magnitude >> width);
        uint32_t height = level + explained(predicted[i], mask);
        heights[i] = (int16_t)height;
        levels += level;
        height_sum += height;
    }
    return (level_sums){levels, height_sum};
}

static uint32_t add_deviations(const int16_t *heights, size_t count, int32_t mean, int32_t *restrict sums) {
    uint32_t squares = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t deviation = heights[i] - mean;
        deviation = deviation < -FARTHEST_DEVIATION ? -FARTHEST_DEVIATION : deviation;
        deviation = deviation > FARTHEST_DEVIATION ? FARTHEST_DEVIATION : deviation;
        sums[i] += deviation;
        squares += (uint32_t)(deviation * deviation);
    }
    return squares;
}

/* Two elements' low bits fit one word at any position, so they are moved in pairs. Level 0 is always class 0,
 * since no change is as likely in any context; the level that would have been class 0 takes the class that
 * this frees. */
static uint64_t split(const uint8_t *data, const level_context *context, size_t count,
                      uint8_t *restrict symbols, uint8_t *bits, uint64_t position) {
    assert(count <= RESIDUAL_PIECE);
    const lane32 *values = (const void *)data;
    const lane32 *predicted = (const void *)context->predicted;
    const level_context own = *context;
    uint32_t widths[RESIDUAL_PIECE + 1];
    uint32_t lows[RESIDUAL_PIECE + 1];
    for (size_t i = 0; i < count; i++) {
        uint32_t residual = values[i] - predicted[i];
        uint32_t magnitude = residual ^ sign_mask(residual);
        uint32_t width = low_bits_of_magnitude(magnitude);
        uint32_t level = 4 * width + (magnitude >> width);
        uint32_t offset = own.row + own.columns[i] - explained(predicted[i], own.exponent_mask);
        uint32_t class = (level - offset) % 128;
        class = class ? class : -offset % 128;
        symbols[i] = (uint8_t)((level ? class : 0) | (residual >> 31) << 7);
        widths[i] = width;
        lows[i] = magnitude - (magnitude >> width << width);
    }
    widths[count] = lows[count] = 0;
    uint8_t *next = bits + position / 8;
    uint64_t filled = position % 8;
    uint64_t pending = filled ? *next : 0;
    for (size_t i = 0; i < count; i += 2) {
        pending |= (lows[i] | (uint64_t)lows[i + 1] << widths[i]) << filled;
        memcpy(next, &pending, sizeof pending);
        filled += widths[i] + widths[i + 1];
        next += filled / 8;
        pending >>= filled & 56;
        filled %= 8;
    }
    return (uint64_t)(next - bits) * 8 + filled;
}

static bool join(const uint8_t *symbols, const level_context *context, size_t count, const uint8_t *bits,
                 uint64_t *position, uint64_t end, uint8_t *out) {
    assert(count <= RESIDUAL_PIECE);
    const lane32 *predicted = (const void *)context->predicted;
    const level_context own = *context;
    _Alignas(CACHE_LINE) uint32_t widths[RESIDUAL_PIECE + 1];
    _Alignas(CACHE_LINE) uint32_t tops[RESIDUAL_PIECE];
    _Alignas(CACHE_LINE) uint64_t pairs[RESIDUAL_PIECE / 2];
    uint32_t total = 0;
    uint32_t excess = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t symbol = symbols[i];
        uint32_t offset = own.row + own.columns[i] - explained(predicted[i], own.exponent_mask);
        uint32_t level = (symbol + offset) % 128;
        level = (level | (offset % 128 & -(uint32_t)!level)) & -(uint32_t)(symbol % 128 != 0);
        uint32_t width = level / 4 - (level >= 4);
        tops[i] = (level - 4 * width) << width ^ -(symbol >> 7);
        widths[i] = width;
        total += width;
        excess |= level + (128 - LEVEL_COUNT);
    }
    if (excess >= 128 || total > end - *position)
        return false;
    widths[count] = 0;
    size_t pair_count = (count + 1) / 2;
    uint64_t at = *position;
#pragma GCC unroll 4
    for (size_t i = 0; i < pair_count; i++) {
        pairs[i] = load_le(bits + at / 8, 8) >> at % 8;
        at += widths[2 * i] + widths[2 * i + 1];
    }
    *position = at;
    const lane64 *paired_widths = (const void *)widths;
    for (size_t i = 0; i < pair_count; i++)
        pairs[i] = (pairs[i] & UINT32_MAX) | pairs[i] >> (paired_widths[i] & UINT32_MAX) << 32;
    const lane32 *lows = (const void *)pairs;
    for (size_t i = 0; i < count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the pairs cover all. */
        tops[i] = predicted[i] + (tops[i] ^ lows[i] ^ (lows[i] >> widths[i] << widths[i]));
    memcpy(out, tops, count * sizeof *tops);
    return true;
}

const residual_loops ISA_NAME(hansa_residual_loops) = {predict, measure, add_deviations, split, join};
