#include "codec/cascade.h"

#include <assert.h>

/* The inverse of encode_short_group(). False if the padding is not zero. */
static bool decode_short_group(const codec_kernels *kernels, const uint8_t *packed, size_t count, tier step,
                               const uint8_t **rest, uint8_t *ranks) {
    static const uint8_t zeros[8];
    uint8_t rows[8][GROUP_LANES] = {{0}};
    uint8_t group[8][GROUP_LANES];
    uint8_t in_order[GROUP_DIGITS];
    size_t lanes = divide_up(count, 8);
    for (size_t row = 0; row < step.bits; row++)
        memcpy(rows[row], packed + row * lanes, lanes);
    *rest += kernels->decode_tier((uint8_t *)rows, 1, step, *rest, (uint8_t *)group);
    for (size_t slot = 0; slot < 8; slot++)
        memcpy(in_order + slot * lanes, group[slot], GROUP_LANES);
    memcpy(ranks, in_order, count);
    return memcmp(in_order + count, zeros, 8 * lanes - count) == 0;
}

/* Damaged digits may take more from *rest than it holds, but never more than one byte each. That stays inside
 * a buffer sized for the whole plane, so the callers compare totals afterwards and the loops check nothing.
 */
static bool decode_tier(const codec_kernels *kernels, const uint8_t *packed, size_t count, tier step,
                        const uint8_t **rest, uint8_t *ranks) {
    size_t whole = count - count % GROUP_DIGITS;
    *rest += kernels->decode_tier(packed, whole / GROUP_DIGITS, step, *rest, ranks);
    return whole == count || decode_short_group(kernels, packed + tier_size(whole, step.bits), count - whole,
                                                step, rest, ranks + whole);
}

/* Guesses how many ranks are `limit` or more. Each tier's count says how many lie beyond its start, and they
 * are taken to be even within it, except in a thin tail, which falls off quickly. */
static uint32_t ranks_beyond(const cascade *code, unsigned limit) {
    for (unsigned i = 0; i < code->tier_count; i++) {
        tier step = code->tiers[i];
        unsigned span = step.last ? 1U << (step.bits + step.scale) : tier_stop(step);
        if (limit >= span) {
            limit -= span;
            continue;
        }
        bool thin_tail = step.last && code->counts[i] < code->counts[0] / 128;
        if (thin_tail)
            return code->counts[i] >> min_u64(limit >> step.scale, 3);
        uint32_t escapes = step.last ? 0 : code->counts[i + 1];
        return escapes + (code->counts[i] - escapes) * (span - limit) / span;
    }
    return 0;
}

static unsigned sections_needed(const cascade *code) {
    unsigned sections = 1;
    while (code->tier_count && sections < MAX_SECTIONS &&
           ranks_beyond(code, sections * SECTION_SIZE) > code->counts[0] / STRAY_COST)
        sections++;
    return sections;
}

bool hansa_cascade_decode(const codec_kernels *kernels, const cascade *code, unsigned first,
                          const uint8_t *packed, uint8_t *kept, uint8_t *scratch) {
    uint8_t *const values[2] = {kept, scratch};
    size_t available = 0;
    packed += cascade_size(code);
    for (unsigned i = code->tier_count; i-- > first;) {
        const uint8_t *deeper = values[(i + 1 - first) % 2];
        const uint8_t *rest = deeper;
        packed -= tier_size(code->counts[i], code->tiers[i].bits);
        if (!decode_tier(kernels, packed, code->counts[i], code->tiers[i], &rest, values[(i - first) % 2]) ||
            rest != deeper + available)
            return false;
        available = code->counts[i];
    }
    return true;
}

bool hansa_cascade_open(const codec_kernels *kernels, const cascade *code, const uint8_t *packed,
                        uint8_t *kept, uint8_t *scratch, cascade_reader *reader) {
    assert((code->contexts == 1 || code->contexts == 2) && code->tier_count <= MAX_TIERS);
    for (unsigned context = 0; context < 2; context++)
        memcpy(reader->symbols.table[context], code->symbols[context % code->contexts], 256);
    hansa_byte_map_focus(&reader->symbols, 0, sections_needed(code));
    reader->first_tier = code->tier_count ? code->tiers[0] : (tier){0};
    reader->packed = packed;
    reader->rest = kept;
    reader->rest_end = kept + (code->tier_count > 1 ? code->counts[1] : 0);

    /* The deeper tiers are read last to first, which the hardware would not foresee. */
    size_t first_size = code->tier_count ? tier_size(code->counts[0], code->tiers[0].bits) : 0;
    fetch_lines(packed + first_size, cascade_size(code) - first_size);
    fetch_lines(packed, min_u64(first_size, 2048));
    return hansa_cascade_decode(kernels, code, 1, packed, kept, scratch);
}

bool hansa_cascade_read(const codec_kernels *kernels, cascade_reader *reader, size_t count, uint8_t *ranks) {
    const uint8_t *packed = reader->packed;
    reader->packed += tier_size(count, reader->first_tier.bits);
    if (reader->first_tier.bits)
        return decode_tier(kernels, packed, count, reader->first_tier, &reader->rest, ranks);
    memset(ranks, 0, count);
    return true;
}
