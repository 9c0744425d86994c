/* The plain twins: they define what the SIMD kernels must do, and serve CPUs that have none. */
#include "codec/kernels.h"

#include "core/bytes.h"

#include <assert.h>

static unsigned rotate_left_16(unsigned value, unsigned bits) {
    return (value << bits | value >> (16 - bits)) & 0xFFFF;
}

/* For each element in turn. */
static unsigned next_offset(offset_walk *walk, size_t element) {
    if (!walk)
        return 0;
    unsigned offset = (unsigned)*walk->row + walk->columns[element % STRETCH];
    if (element % STRETCH == STRETCH - 1)
        pass_stretch(walk);
    return offset;
}

static void split(const uint8_t *elements, size_t count, plane_layout layout, const byte_map *map,
                  offset_walk *walk, uint8_t *const *planes) {
    assert(is_word_width(layout.width) && layout.rotation < 8);
    size_t width = layout.width;
    for (size_t plane = 0; plane + 2 < width; plane++) {
        uint8_t *out = planes[plane];
        for (size_t i = 0; i < count; i++)
            out[i] = elements[i * width + plane];
    }
    uint8_t *high = planes[width - 1];
    uint8_t *low = width > 1 ? planes[width - 2] : NULL;
    if (!low)
        memcpy(high, elements, count);
    for (size_t i = 0; low && i < count; i++) {
        uint16_t word = (uint16_t)(load_le(elements + i * width + width - 2, 2) - next_offset(walk, i));
        unsigned top = rotate_left_16(word, layout.rotation);
        low[i] = (uint8_t)top;
        high[i] = (uint8_t)(top >> 8);
    }
    if (map)
        hansa_translate_scalar(map, high, low, count, high);
}

static void join(const uint8_t *const *planes, size_t count, plane_layout layout, const byte_map *map,
                 offset_walk *walk, uint8_t *elements, side_copy copy) {
    assert(is_word_width(layout.width) && layout.rotation < 8);
    assert(!copy.to || count % GROUP_DIGITS == 0);
    size_t width = layout.width;
    if (copy.to)
        memcpy(copy.to, copy.from, count * width);
    for (size_t plane = 0; plane + 2 < width; plane++) {
        const uint8_t *in = planes[plane];
        for (size_t i = 0; i < count; i++)
            elements[i * width + plane] = in[i];
    }
    const uint8_t *high = planes[width - 1];
    const uint8_t *low = width > 1 ? planes[width - 2] : NULL;
    for (size_t i = 0; !low && i < count; i++)
        elements[i] = map ? map->table[0][high[i]] : high[i];
    for (size_t i = 0; low && i < count; i++) {
        unsigned symbol = map ? map->table[low[i] >> 7][high[i]] : high[i];
        store_le(elements + i * width + width - 2,
                 rotate_left_16(symbol << 8 | low[i], 16 - layout.rotation) + next_offset(walk, i), 2);
    }
}

/* Both tier loops avoid a branch on whether a digit escapes, which no predictor can guess. */
static size_t encode_tier(const uint8_t *ranks, size_t groups, tier step, uint8_t *packed, uint8_t *rest,
                          side_fetch fetch) {
    assert(tier_is_valid(step));
    (void)fetch;
    unsigned stop = step.last ? 256 : tier_stop(step);
    unsigned carried = tier_carried_mask(step);
    size_t escapes = 0;
    for (size_t group = 0; group < groups; group++) {
        uint64_t lanes[GROUP_LANES] = {0};
        for (unsigned slot = 0; slot < 8; slot++) {
            for (size_t lane = 0; lane < GROUP_LANES; lane++) {
                unsigned rank = *ranks++;
                uint64_t digit = min_u64(rank, stop | (rank & carried));
                lanes[lane] |= digit >> step.scale << (slot * step.bits);
                rest[escapes] = (uint8_t)(rank - digit);
                escapes += rank >= stop;
            }
        }
        for (unsigned row = 0; row < step.bits; row++)
            for (size_t lane = 0; lane < GROUP_LANES; lane++)
                *packed++ = (uint8_t)(lanes[lane] >> (8 * row));
    }
    return escapes;
}

static size_t decode_tier(const uint8_t *packed, size_t groups, tier step, const uint8_t *rest,
                          uint8_t *ranks) {
    assert(tier_is_valid(step));
    unsigned stop = step.last ? 256 : tier_stop(step);
    size_t escapes = 0;
    for (size_t group = 0; group < groups; group++) {
        uint64_t lanes[GROUP_LANES] = {0};
        for (unsigned row = 0; row < step.bits; row++)
            for (size_t lane = 0; lane < GROUP_LANES; lane++)
                lanes[lane] |= (uint64_t)*packed++ << (8 * row);
        for (unsigned slot = 0; slot < 8; slot++) {
            for (size_t lane = 0; lane < GROUP_LANES; lane++) {
                unsigned digit = ((unsigned)(lanes[lane] >> (slot * step.bits)) & ((1U << step.bits) - 1))
                                 << step.scale;
                unsigned escaped = digit >= stop;
                *ranks++ = (uint8_t)(digit + (rest[escapes] & -escaped));
                escapes += escaped;
            }
        }
    }
    return escapes;
}

static void encode_usual(usual_encoder *encoder, const uint8_t *elements, size_t count) {
    assert(2 * count % HASH_BLOCK_SIZE == 0);
    uint8_t ranks[GROUP_DIGITS];
    hansa_hash_kernels_scalar.add_blocks(encoder->hash, elements, 2 * count);
    for (size_t at = 0; at < count; at += GROUP_DIGITS) {
        split(elements + 2 * at, GROUP_DIGITS, USUAL_LAYOUT, encoder->map, encoder->walk,
              (uint8_t *[]){encoder->raw, ranks});
        encoder->rest += encode_tier(ranks, 1, USUAL_TIER, encoder->packed, encoder->rest, NO_FETCH);
        encoder->packed += tier_size(GROUP_DIGITS, USUAL_TIER.bits);
        encoder->raw += GROUP_DIGITS;
    }
}

static void decode_usual(usual_decoder *decoder, size_t count, uint8_t *elements, side_copy copy) {
    assert(2 * count % HASH_BLOCK_SIZE == 0);
    uint8_t ranks[GROUP_DIGITS];
    if (copy.to)
        memcpy(copy.to, copy.from, 2 * count);
    for (size_t at = 0; at < count; at += GROUP_DIGITS) {
        decoder->rest += decode_tier(decoder->packed, 1, USUAL_TIER, decoder->rest, ranks);
        join((const uint8_t *[]){decoder->raw, ranks}, GROUP_DIGITS, USUAL_LAYOUT, decoder->map,
             decoder->walk, elements + 2 * at, NO_COPY);
        decoder->packed += tier_size(GROUP_DIGITS, USUAL_TIER.bits);
        decoder->raw += GROUP_DIGITS;
    }
    hansa_hash_kernels_scalar.add_blocks(decoder->hash, elements, 2 * count);
}

static void copy_past_cache(uint8_t *to, const uint8_t *from, size_t size) {
    memcpy(to, from, size);
}

const codec_kernels hansa_codec_kernels_scalar = {
    split,       join,         hansa_translate_scalar, encode_tier,
    decode_tier, encode_usual, decode_usual,           copy_past_cache,
};
