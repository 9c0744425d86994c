#include "scale_model/ladder.h"
#include "scale_model/tops.h"
#include "simd/u16_lanes.h"

#include <assert.h>

static void spread(const uint8_t *rows, const uint8_t *restrict columns, size_t row_length, size_t column,
                   size_t count, uint8_t *restrict out) {
    for (size_t done = 0, part = 0; done < count; done += part, column = 0) {
        part = min_u64(row_length - column, count - done);
        uint8_t row = rows ? *rows++ : 0;
        for (size_t at = 0; at < part; at += LADDER_SLACK)
            for (size_t i = 0; i < LADDER_SLACK; i++)
                out[done + at + i] = (uint8_t)(columns[column + at + i] + row);
    }
}

/* A rest has a field from the element's top and, if that has 4 bytes, one from its low half. */
typedef struct rest_fields {
    unsigned top_bits, low_bits;
    uint16_t top_mask, low_mask; /* of what they keep, in place */
} rest_fields;

static uint16_t highest_bits(unsigned count) {
    return (uint16_t)(0xFFFF0000U >> count);
}

static rest_fields fields_of(head_shape shape, rest_shape rests) {
    assert(shape.head_bits >= 3 && rests.dropped <= bits_below_head(shape));
    unsigned kept = bits_below_head(shape) - rests.dropped;
    unsigned in_top = (unsigned)min_u64(kept, 15 - shape.head_bits);
    return (rest_fields){
        in_top + rests.has_sign, kept - in_top,
        (uint16_t)(highest_bits(in_top) >> (shape.head_bits + 1) | (rests.has_sign ? SIGN : 0)),
        highest_bits(kept - in_top)};
}

/* A field has its bits at the high end. Each lane has `place` bits in its stripes before it, and so it may
 * straddle two of them. */
typedef struct field_spot {
    size_t offset; /* of the first stripe */
    unsigned shift;
    bool straddles;
} field_spot;

ALWAYS_INLINE field_spot spot_at(size_t place, unsigned bits) {
    return (field_spot){place / 16 * REST_STRIPE_SIZE, place % 16, place % 16 + bits > 16};
}

enum { VECTORS = 4, RUN = VECTORS * U16_LANES };

ALWAYS_INLINE void put_fields(uint8_t *stripes, size_t lane, field_spot spot,
                              const u16_lanes fields[VECTORS]) {
    uint8_t *to = stripes + spot.offset + 2 * lane;
    if (!spot.shift) {
        FOR_EACH_VECTOR(v) {
            lanes_store(to + v * sizeof *fields, fields[v]);
        }
        return;
    }
    FOR_EACH_VECTOR(v) {
        lanes_store(to + v * sizeof *fields, lanes_load(to + v * sizeof *fields) | fields[v] >> spot.shift);
    }
    if (spot.straddles) {
        FOR_EACH_VECTOR(v) {
            lanes_store(to + REST_STRIPE_SIZE + v * sizeof *fields, fields[v] << (16 - spot.shift));
        }
    }
}

/* What lies below the fields' bits is of no use. */
ALWAYS_INLINE void take_fields(const uint8_t *stripes, size_t lane, field_spot spot, unsigned bits,
                               u16_lanes fields[VECTORS]) {
    u16_lanes factor = lanes_splat(power_of_two(spot.shift));
    FOR_EACH_VECTOR(v) {
        fields[v] = bits ? lanes_load(stripes + spot.offset + 2 * lane + v * sizeof *fields) * factor
                         : (u16_lanes){0};
    }
    if (spot.straddles) {
        FOR_EACH_VECTOR(v) {
            fields[v] |=
                lanes_load(stripes + spot.offset + REST_STRIPE_SIZE + 2 * lane + v * sizeof *fields) >>
                (16 - spot.shift);
        }
    }
}

ALWAYS_INLINE void store_bytes(uint8_t *to, const u16_lanes values[VECTORS]) {
    lanes_store_bytes(to, values);
    lanes_store_bytes(to + RUN / 2, values + 2);
}

/* The heads that level 0 would stand for. */
ALWAYS_INLINE u16_lanes lowest_heads(const ladder_block *block, size_t at, uint16_t origin) {
    return (lanes_load_bytes(block->scales + at) & (256 - QUARTERS)) + origin;
}

ALWAYS_INLINE uint32_t split_as(const uint8_t *elements, size_t count, head_shape shape, rest_shape rests,
                                ladder_block *block, uint8_t *stripes, unsigned width) {
    rest_fields kept = fields_of(shape, rests);
    uint16_t field_factor = power_of_two(shape.head_bits + !rests.has_sign);
    uint16_t dropped_of_top = (uint16_t) ~(highest_bits(shape.head_bits + 1) | kept.top_mask);
    uint32_t losses = 0;
    for (size_t first = 0; first < count; first += RUN) {
        u16_lanes tops[VECTORS];
        u16_lanes lows[VECTORS];
        u16_lanes levels[VECTORS];
        u16_lanes lost = {0};
        FOR_EACH_VECTOR(v) {
            const uint8_t *own = elements + (first + v * U16_LANES) * width;
            tops[v] = width == 1   ? lanes_load_bytes(own) << 8
                      : width == 2 ? lanes_load(own)
                                   : lanes_load_pairs(own, &lows[v]);
            u16_lanes head = (tops[v] & (SIGN - 1)) >> (15 - shape.head_bits);
            u16_lanes level = head - lowest_heads(block, first + v * U16_LANES, shape.origin);
            levels[v] = lanes_where(head, level);
            lost |= lanes_where(head, lanes_excess(level - 1, lanes_splat(ESCAPED_LEVEL - 2)));
        }
        store_bytes(block->levels + first, levels);
        if (shape.codes_signs)
            store_bytes(block->signs + first,
                        (u16_lanes[]){tops[0] >> 8, tops[1] >> 8, tops[2] >> 8, tops[3] >> 8});
        lost |= (tops[0] | tops[1] | tops[2] | tops[3]) & dropped_of_top;
        if (width == 4)
            lost |= (lows[0] | lows[1] | lows[2] | lows[3]) & (uint16_t)~kept.low_mask;
        if (lanes_any(lost))
            losses |= 1U << first / LADDER_LANES;
        size_t place = first / LADDER_LANES * (kept.top_bits + kept.low_bits);
        FOR_EACH_VECTOR(v) {
            tops[v] &= kept.top_mask;
            tops[v] = tops[v] * field_factor | (tops[v] & SIGN);
            if (width == 4)
                lows[v] &= kept.low_mask;
        }
        if (kept.top_bits)
            put_fields(stripes, first % LADDER_LANES, spot_at(place, kept.top_bits), tops);
        if (width == 4 && kept.low_bits)
            put_fields(stripes, first % LADDER_LANES, spot_at(place + kept.top_bits, kept.low_bits), lows);
    }
    return losses;
}

static uint32_t split(const uint8_t *elements, size_t count, head_shape shape, rest_shape rests,
                      ladder_block *block, uint8_t *stripes) {
    assert(count % LADDER_LANES == 0 && count <= LADDER_BLOCK && shape.head_bits < 15);
    return WITH_FLOAT_WIDTH(shape.width, split_as, elements, count, shape, rests, block, stripes);
}

ALWAYS_INLINE void join_as(const ladder_block *block, const uint8_t *stripes, size_t count, head_shape shape,
                           rest_shape rests, uint8_t *elements, unsigned width) {
    rest_fields kept = fields_of(shape, rests);
    uint16_t head_factor = power_of_two(15 - shape.head_bits);
    /* A signed shift takes the low bits to their place, and leaves the sign in its own. */
    unsigned field_shift = (unsigned)min_u64(shape.head_bits + !rests.has_sign, 15);
    for (size_t first = 0; first < count; first += RUN) {
        size_t place = first / LADDER_LANES * (kept.top_bits + kept.low_bits);
        u16_lanes tops[VECTORS];
        take_fields(stripes, first % LADDER_LANES, spot_at(place, kept.top_bits), kept.top_bits, tops);
        FOR_EACH_VECTOR(v) {
            u16_lanes level = lanes_load_bytes(block->levels + first + v * U16_LANES);
            u16_lanes head =
                lanes_where(level, level + lowest_heads(block, first + v * U16_LANES, shape.origin));
            tops[v] = (head * head_factor & (SIGN - 1)) |
                      ((u16_lanes)((i16_lanes)tops[v] >> field_shift) & kept.top_mask);
        }
        if (shape.codes_signs) {
            FOR_EACH_VECTOR(v) {
                tops[v] |= lanes_load_bytes(block->signs + first + v * U16_LANES) << 8;
            }
        }
        u16_lanes lows[VECTORS];
        take_fields(stripes, first % LADDER_LANES,
                    spot_at(place + kept.top_bits, width == 4 ? kept.low_bits : 0),
                    width == 4 ? kept.low_bits : 0, lows);
        FOR_EACH_VECTOR(v) {
            uint8_t *own = elements + (first + v * U16_LANES) * width;
            if (width == 2)
                lanes_store(own, tops[v]);
            if (width == 4)
                lanes_store_pairs(own, lows[v] & kept.low_mask, tops[v]);
        }
        if (width == 1)
            store_bytes(elements + first,
                        (u16_lanes[]){tops[0] >> 8, tops[1] >> 8, tops[2] >> 8, tops[3] >> 8});
    }
}

static void join(const ladder_block *block, const uint8_t *stripes, size_t count, head_shape shape,
                 rest_shape rests, uint8_t *elements) {
    assert(count % LADDER_LANES == 0 && count <= LADDER_BLOCK);
    WITH_FLOAT_WIDTH(shape.width, join_as, block, stripes, count, shape, rests, elements);
}

static void find(const rung *restrict table, const uint8_t *restrict levels, size_t count,
                 uint8_t *restrict symbols) {
    for (size_t i = 0; i < count; i++) {
        uint8_t found = RUNG_ESCAPE;
        UNROLLED
        for (size_t symbol = 0; symbol < RUNG_ESCAPE; symbol++)
            found = levels[i] == table->levels[symbol] ? (uint8_t)symbol : found;
        symbols[i] = found;
    }
}

const ladder_loops ISA_NAME(hansa_ladder_loops) = {spread, split, join, find};
