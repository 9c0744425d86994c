/* The top byte of a float changes little from one element to the next, and the others look random. So bytes
 * are dealt to eight lanes by their offset, and each lane's roughness tells what it holds. */
#include "codec/guess.h"

#include "core/bytes.h"

enum {
    LANES = 8,
    BLOCK_SIZE = 2048,
    PAIRS = 32, /* of each lane, from a block's start */
    /* A run starts or ends only where so many blocks agree, since one may mislead. */
    BLOCKS_TO_AGREE = 3,
    /* Roughness is the mean distance of neighbours without their top bits, in sixteenths. It is 15 for the
     * top byte of bfloat16 or float32 weights, 100 for float16's, 450 for text and 680 for noise. */
    ROUGHEST_BFLOAT16 = 56,
    ROUGHEST_TOP = 256,
    SMOOTHEST_NOISE = 512
};

_Static_assert(BLOCKS_TO_AGREE *BLOCK_SIZE - 2 * LANES >= SHORTEST_RUN, "a run could be too short");

typedef enum lane_kind { LANE_EMPTY, LANE_SMOOTH, LANE_ROUGH } lane_kind;

typedef struct lane {
    lane_kind kind;
    unsigned roughness;
    unsigned level; /* the mean, in sixteenths */
} lane;

typedef struct verdict {
    bool is_blank;  /* zeros, which suit any run */
    unsigned width; /* 1 for anything but numbers */
    unsigned phase; /* the offset of an element, modulo the width */
    bool is_float;
    lane top;
} verdict;

/* Zeros are left out, so that pruned weights look like the others. */
static void measure_lanes(const uint8_t *block, lane lanes[LANES]) {
    enum { SIDE_BY_SIDE = 4 * LANES };
    uint16_t pairs[SIDE_BY_SIDE] = {0};
    uint16_t distances[SIDE_BY_SIDE] = {0};
    uint16_t levels[SIDE_BY_SIDE] = {0};
    for (const uint8_t *row = block; row < block + (size_t)PAIRS * LANES; row += SIDE_BY_SIDE) {
        for (size_t i = 0; i < SIDE_BY_SIDE; i++) {
            uint8_t counts = (row[i] != 0) & (row[i + LANES] != 0);
            uint8_t a = row[i] & 0x7F & (uint8_t)-counts;
            uint8_t b = row[i + LANES] & 0x7F & (uint8_t)-counts;
            pairs[i] += counts;
            distances[i] += (uint8_t)((a > b ? a : b) - (a > b ? b : a));
            levels[i] += a;
        }
    }
    for (size_t i = 0; i < LANES; i++) {
        unsigned count = 0;
        lane sum = {0};
        for (size_t part = i; part < SIDE_BY_SIDE; part += LANES) {
            count += pairs[part];
            sum.roughness += 16U * distances[part];
            sum.level += 16U * levels[part];
        }
        lanes[i] = count < 3 ? (lane){.kind = LANE_EMPTY}
                             : (lane){sum.roughness < ROUGHEST_TOP * count ? LANE_SMOOTH : LANE_ROUGH,
                                      sum.roughness / count, sum.level / count};
    }
}

static unsigned period_of(const lane lanes[LANES]) {
    unsigned period = 1;
    for (unsigned i = 0; i < LANES; i++)
        while (lanes[i].kind != lanes[i % period].kind)
            period *= 2;
    return period;
}

static verdict judge(const uint8_t *block) {
    lane lanes[LANES];
    measure_lanes(block, lanes);
    verdict found = {.width = period_of(lanes), .top.roughness = UINT16_MAX};
    found.is_blank = found.width == 1 && lanes[0].kind == LANE_EMPTY;
    unsigned filled = 0;
    bool has_noise = false;
    for (unsigned i = 0; i < found.width; i++) {
        const lane *next = &lanes[(i + 1) % LANES];
        filled += lanes[i].kind != LANE_EMPTY;
        has_noise |= lanes[i].roughness >= SMOOTHEST_NOISE;
        bool is_top = lanes[i].kind == LANE_SMOOTH && next->kind != LANE_SMOOTH &&
                      lanes[i].roughness < found.top.roughness;
        if (is_top || (!found.is_float && lanes[i].kind == LANE_EMPTY && next->kind != LANE_EMPTY))
            found.phase = (i + 1) % found.width;
        if (is_top)
            found.top = lanes[i];
        found.is_float |= is_top;
    }
    if (found.width == 1 || (!has_noise && filled == found.width))
        return (verdict){.is_blank = found.is_blank, .width = 1};
    /* Small integers in eight bytes. Their planes are the same wherever they are taken to start. */
    if (found.width == LANES && filled <= LANES / 2)
        return (verdict){.width = LANES};
    return found;
}

/* Tensors some three octaves apart, as an optimizer's two moments are, do better in runs of their own. */
static bool agree(const verdict *a, const verdict *b) {
    unsigned distance =
        a->top.level > b->top.level ? a->top.level - b->top.level : b->top.level - a->top.level;
    return b->is_blank || (a->width == b->width && a->phase == b->phase && a->is_float == b->is_float &&
                           distance <= 4 + 3 * (a->top.roughness + b->top.roughness) / 4);
}

static hansa_dtype type_of(const verdict *found) {
    if (found->width == 2 && found->is_float)
        return found->top.roughness <= ROUGHEST_BFLOAT16 ? HANSA_BFLOAT16 : HANSA_FLOAT16;
    if (found->is_float)
        return found->width == 4 ? HANSA_FLOAT32 : HANSA_FLOAT64;
    return found->width == 2 ? HANSA_UINT16 : found->width == 4 ? HANSA_UINT32 : HANSA_UINT64;
}

/* Moves *block to the first one that begins a run. */
static bool find_start(const uint8_t *data, size_t blocks, size_t *block, verdict *first) {
    size_t agreeing = 0;
    for (size_t at = *block; at < blocks; at++) {
        verdict next = judge(data + at * BLOCK_SIZE);
        if (agreeing && agree(first, &next)) {
            agreeing++;
        } else {
            *first = next;
            *block = at;
            agreeing = next.width > 1;
        }
        if (agreeing == BLOCKS_TO_AGREE)
            return true;
    }
    return false;
}

bool hansa_guess_run(const uint8_t *data, size_t size, size_t from, guessed_run *run) {
    size_t blocks = size / BLOCK_SIZE;
    size_t start = divide_up(from, BLOCK_SIZE);
    verdict first = {0};
    if (!find_start(data, blocks, &start, &first))
        return false;
    size_t end = start + BLOCKS_TO_AGREE;
    size_t at = end;
    for (; at < blocks && at - end < BLOCKS_TO_AGREE; at++) {
        verdict next = judge(data + at * BLOCK_SIZE);
        end = agree(&first, &next) ? at + 1 : end;
    }
    size_t limit = at - end < BLOCKS_TO_AGREE ? size : end * BLOCK_SIZE;
    run->start = start * BLOCK_SIZE + first.phase;
    run->end = limit - (limit - run->start) % first.width;
    run->dtype = type_of(&first);
    return true;
}
