#include "codec/cascade.h"

#include <assert.h>

/* The sample shows little of the tail, so the forecast for it is often off. A fresh plan takes a tenth as
 * long as the whole chunk, so a thin tail is mended by rule of thumb: it halves with each rank, as exponents
 * do. */
enum { THIN_TAIL = 4096, TOO_FEW_FOR_A_PLAN = 512, TOO_FEW_FOR_A_TIER = 32 };

/* The last group has fewer lanes. It goes through the kernel as a whole one whose other lanes hold zeros,
 * which never escape. */
static size_t encode_short_group(const codec_kernels *kernels, const uint8_t *ranks, size_t count, tier step,
                                 uint8_t *packed, uint8_t *rest) {
    uint8_t group[8][GROUP_LANES] = {{0}};
    uint8_t rows[8][GROUP_LANES];
    size_t lanes = divide_up(count, 8);
    for (size_t slot = 0; slot * lanes < count; slot++)
        memcpy(group[slot], ranks + slot * lanes, min_u64(lanes, count - slot * lanes));
    size_t escapes = kernels->encode_tier((uint8_t *)group, 1, step, (uint8_t *)rows, rest, NO_FETCH);
    for (size_t row = 0; row < step.bits; row++)
        memcpy(packed + row * lanes, rows[row], lanes);
    return escapes;
}

size_t hansa_cascade_encode_tier(const codec_kernels *kernels, const uint8_t *ranks, size_t count, tier step,
                                 uint8_t *packed, uint8_t *rest, side_fetch fetch) {
    size_t whole = count - count % GROUP_DIGITS;
    size_t escapes = kernels->encode_tier(ranks, whole / GROUP_DIGITS, step, packed, rest, fetch);
    if (whole < count)
        escapes += encode_short_group(kernels, ranks + whole, count - whole, step,
                                      packed + tier_size(whole, step.bits), rest + escapes);
    return escapes;
}

static unsigned bits_needed(const uint8_t *ranks, size_t count, unsigned scale) {
    uint8_t any = 0;
    for (size_t i = 0; i < count; i++)
        any |= ranks[i];
    return bit_length((uint32_t)any >> scale);
}

/* Makes sure that the tier at `index`, if it is to be the last, can hold the ranks that really came. */
static void correct_forecast(cascade *code, unsigned index, const uint8_t *ranks, size_t count) {
    tier planned = index < code->tier_count ? code->tiers[index] : (tier){.last = true};
    if (!planned.last && count > TOO_FEW_FOR_A_TIER)
        return;
    unsigned bits = bits_needed(ranks, count, planned.scale);
    bool thins_out = index && index < MAX_TIERS - 1 && count > TOO_FEW_FOR_A_TIER &&
                     count <= min_u64(THIN_TAIL, code->counts[index - 1] * 3 / 4);
    if (!bits) {
        code->tier_count = index;
        if (index)
            code->tiers[index - 1].last = true;
    } else if (bits > planned.bits && thins_out) {
        code->tier_count = index + 2;
        code->tiers[index] = (tier){.bits = 1, .scale = planned.scale};
        code->tiers[index + 1] = (tier){.bits = 1, .scale = planned.scale, .last = true};
    } else if (bits <= planned.bits || count <= TOO_FEW_FOR_A_PLAN) {
        code->tier_count = index + 1;
        code->tiers[index] = (tier){.bits = (uint8_t)bits, .scale = planned.scale, .last = true};
    } else {
        uint32_t rank_counts[256] = {0};
        for (size_t i = 0; i < count; i++)
            rank_counts[ranks[i] >> planned.scale]++;
        hansa_cascade_plan_tiers(rank_counts, 1U << bits, index, code);
    }
}

bool hansa_cascade_encode(const codec_kernels *kernels, cascade *code, unsigned first, size_t count,
                          uint8_t *const scratch[2], uint8_t *out, size_t capacity) {
    assert(scratch[0] != scratch[1]);
    for (unsigned index = first;; index++) {
        const uint8_t *ranks = scratch[index % 2];
        correct_forecast(code, index, ranks, count);
        if (index == code->tier_count)
            return true;
        tier step = code->tiers[index];
        size_t size = tier_size(count, step.bits);
        if (size > capacity)
            return false;
        code->counts[index] = (uint32_t)count;
        count = hansa_cascade_encode_tier(kernels, ranks, count, step, out, scratch[1 - index % 2], NO_FETCH);
        if (step.last)
            return true;
        out += size;
        capacity -= size;
    }
}
