/* The stored form of a chunk, as far as the CPU's and the GPU's decoders share it. docs/format.md defines
 * it. */
#ifndef HANSA_CODEC_PAYLOAD_H
#define HANSA_CODEC_PAYLOAD_H

#include "core/cursor.h"

/* These numbers are stored. */
typedef enum chunk_codec {
    CODEC_STORED,
    CODEC_CONSTANT,
    CODEC_ZSTD,
    CODEC_PLANES,
    CODEC_MODELLED,
    CODEC_DUPLICATE,
    CODEC_UNCHANGED,
    CODEC_SPARSE,
    CODEC_DIFFERENCE,
    CODEC_BLOCKS,
    CODEC_COLUMNS,
    CODEC_RESIDUAL,
    CODEC_LADDER,
    CODEC_SCALED,
    CODEC_NARROWED,
    CODEC_COUNT
} chunk_codec;

/* These numbers are stored. */
typedef enum plane_mode {
    PLANE_RAW,
    PLANE_CONSTANT,
    PLANE_CASCADE,
    PLANE_CASCADE_WITH_CONTEXT,
    PLANE_ZSTD
} plane_mode;

enum {
    GROUP_LANES = 32,
    GROUP_DIGITS = 8 * GROUP_LANES,
    /* So many elements of a scaled chunk share a row's offset. */
    STRETCH = 64,
    MAX_TIERS = 32,
    TIER_COUNT_BYTES = 3,
    /* Two tables with their lengths, the tier count, and the tiers. */
    MAX_CASCADE_DESCRIPTION = 2 * 257 + 1 + 4 * MAX_TIERS
};

/* One step of a cascade. The kernels keep digits in place, shifted left by `scale`, so that a rank is simply
 * the sum of its digits over all tiers. */
typedef struct tier {
    uint8_t bits;        /* per digit; bits + scale <= 8, and bits <= 7 unless it is last */
    uint8_t scale;       /* the escape bits of all earlier tiers */
    uint8_t escape_bits; /* the top 2^escape_bits digits escape; less than `bits` */
    bool last;           /* nothing escapes */
} tier;

/* The lowest scaled digit that escapes. */
EVERYWHERE unsigned tier_stop(tier step) {
    return ((1U << step.bits) - (1U << step.escape_bits)) << step.scale;
}

/* The bits of a rank that an escaping digit holds. */
EVERYWHERE unsigned tier_carried_mask(tier step) {
    return ((1U << step.escape_bits) - 1) << step.scale;
}

typedef struct cascade {
    unsigned contexts;       /* 1, or 2 to rank by the top bit of the plane below */
    uint8_t symbols[2][256]; /* by context and rank */
    unsigned listed[2];      /* the ranks after so many are implied */
    unsigned tier_count;     /* with none, every rank is 0 */
    tier tiers[MAX_TIERS];
    uint32_t counts[MAX_TIERS]; /* digits in each tier */
} cascade;

EVERYWHERE size_t tier_size(size_t count, unsigned bits) {
    return divide_up(count, 8) * bits;
}

EVERYWHERE size_t cascade_size(const cascade *code) {
    size_t size = 0;
    for (unsigned i = 0; i < code->tier_count; i++)
        size += tier_size(code->counts[i], code->tiers[i].bits);
    return size;
}

/* For a plane of `count` bytes. False if they are invalid. */
EVERYWHERE bool read_tiers(cursor *from, size_t count, cascade *code) {
    code->tier_count = (unsigned)cursor_number(from, 1);
    if (code->tier_count > MAX_TIERS)
        return false;
    uint8_t scale = 0;
    for (unsigned i = 0; i < code->tier_count; i++) {
        uint8_t shape = (uint8_t)cursor_number(from, 1);
        tier step = {(uint8_t)(shape & 15), scale, (uint8_t)(shape >> 4), i + 1 == code->tier_count};
        if (step.escape_bits >= step.bits || step.bits + scale > 8 ||
            (step.last ? step.escape_bits : step.bits == 8))
            return false;
        code->tiers[i] = step;
        code->counts[i] = (uint32_t)count;
        scale += step.escape_bits;
        if (!step.last) {
            count = cursor_number(from, TIER_COUNT_BYTES);
            if (!count || count > code->counts[i])
                return false;
        }
    }
    return !from->overrun;
}

/* The scales of a chunk's rows, or of its columns. */
typedef struct scale_list {
    unsigned step;
    const uint8_t *digits;
    cascade code; /* only its tiers */
} scale_list;

/* How the tail of a scaled chunk begins. */
typedef struct stored_scales {
    uint32_t row_length, first_column;
    uint8_t origin;
    scale_list rows, columns;
} stored_scales;

/* The rows in which the stretches of `count` elements begin. */
EVERYWHERE size_t scaled_row_count(size_t row_length, size_t first_column, size_t count) {
    return (first_column + (count - 1) / STRETCH * STRETCH) / row_length + 1;
}

/* Ranks stand for 0, 1, -1, 2, -2 and so on. */
EVERYWHERE uint16_t offset_of_rank(uint8_t rank, uint16_t step) {
    uint16_t size = (uint16_t)((rank + 1) / 2 * step);
    return rank % 2 ? size : (uint16_t)-size;
}

EVERYWHERE bool read_scale_list(cursor *from, size_t count, scale_list *list) {
    list->step = (unsigned)cursor_number(from, 1);
    if (!read_tiers(from, count, &list->code))
        return false;
    list->digits = cursor_take(from, cascade_size(&list->code));
    return !from->overrun;
}

/* For a chunk of `count` elements. False if they are invalid. */
EVERYWHERE bool read_stored_scales(cursor *from, size_t count, stored_scales *scales) {
    uint32_t length = scales->row_length = (uint32_t)cursor_number(from, TIER_COUNT_BYTES);
    scales->first_column = (uint32_t)cursor_number(from, TIER_COUNT_BYTES);
    scales->origin = (uint8_t)cursor_number(from, 1);
    return count && length >= STRETCH && scales->first_column < length &&
           read_scale_list(from, scaled_row_count(length, scales->first_column, count), &scales->rows) &&
           read_scale_list(from, length, &scales->columns) &&
           (length <= count || !scales->columns.code.tier_count);
}

#endif
