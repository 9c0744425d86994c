/* Between blocks and the arrays of their scales, and from those to contexts. */
#include "blocks/kernels.h"

#include "simd/loops.h"

/* The sub-scales of a block, and after them its sub-minimums, on their way in or out. */
typedef struct sub_scale_move {
    uint8_t bytes[16];
    uint8_t values[32];
    bool packs;
} sub_scale_move;

/* `count` bytes from `byte` on each hold, from `shift` up, `bits` bits of a value, which belong at `place`.
 */
ALWAYS_INLINE void move_run(sub_scale_move *move, size_t byte, unsigned shift, size_t value, unsigned place,
                            unsigned bits, size_t count) {
    uint64_t mask = ((1U << bits) - 1) * (UINT64_MAX / 255);
    uint8_t *to = move->packs ? move->bytes + byte : move->values + value;
    uint64_t moved = move->packs ? (load_le(move->values + value, count) >> place & mask) << shift
                                 : (load_le(move->bytes + byte, count) >> shift & mask) << place;
    store_le(to, load_le(to, count) | moved, count);
}

ALWAYS_INLINE void move_all(sub_scale_move *move, sub_scale_packing packing) {
    UNROLLED
    for (unsigned i = 0; i < 8; i++) {
        size_t low = i % 2;
        size_t high = i / 2;
        if (packing == SUB_SCALES_Q2_K && i < 4)
            move_run(move, 8 * low, 4 * (i / 2), 8 * (size_t)i, 0, 4, 8);
        if (packing == SUB_SCALES_Q3_K && i < 4) {
            move_run(move, 4 * low, 4 * (i / 2), 4 * (size_t)i, 0, 4, 4);
            move_run(move, 8, 2 * i, 4 * (size_t)i, 4, 2, 4);
        }
        if (packing == SUB_SCALES_Q4_K && i < 2) {
            move_run(move, 4 * low, 0, 8 * low, 0, 6, 4);
            move_run(move, 8, 4 * i, 8 * low + 4, 0, 4, 4);
            move_run(move, 4 * low, 6, 8 * low + 4, 4, 2, 4);
        }
        if (packing == SUB_SCALES_Q6_K && i < 2)
            move_run(move, 8 * low, 0, 8 * low, 0, 8, 8);
        if (packing == SUB_SCALES_IQ4_XS) {
            move_run(move, 2 + high, 4 * (i % 2), i, 0, 4, 1);
            move_run(move, high / 2, 2 * (i % 4), i, 4, 2, 1);
        }
        if (packing == SUB_SCALES_EXPONENT && !i)
            move_run(move, 0, 0, 0, 0, 8, 1);
    }
}

/* The `size` bytes at `offset` in each block hold `subs` sub-scales, and perhaps as many sub-minimums. */
ALWAYS_INLINE void move_packing(uint8_t *blocks, block_row row, block_scales scales, bool packs,
                                sub_scale_packing packing, size_t offset, size_t size, size_t subs) {
    bool has_minimums = packing == SUB_SCALES_Q2_K || packing == SUB_SCALES_Q4_K;
    for (size_t block = 0; block < row.count; block++) {
        sub_scale_move move = {.packs = packs};
        uint8_t *bytes = blocks + block * row.size + offset;
        if (packs) {
            memcpy(move.values, scales.sub_scales + block * subs, subs);
            if (has_minimums)
                memcpy(move.values + subs, scales.sub_minimums + block * subs, subs);
            move_all(&move, packing);
            memcpy(bytes, move.bytes, size);
        } else {
            memcpy(move.bytes, bytes, size);
            move_all(&move, packing);
            memcpy(scales.sub_scales + block * subs, move.values, subs);
            if (has_minimums)
                memcpy(scales.sub_minimums + block * subs, move.values + subs, subs);
        }
    }
}

ALWAYS_INLINE void move_halves(uint8_t *fields, block_row row, uint16_t *values, bool packs) {
    for (size_t block = 0; block < row.count; block++)
        if (packs)
            store_le(fields + block * row.size, values[block], 2);
        else
            values[block] = (uint16_t)load_le(fields + block * row.size, 2);
}

ALWAYS_INLINE void move_scales(const block_type *type, uint8_t *blocks, size_t count, block_scales scales,
                               bool packs) {
    block_row row = {count, type->layout.size, type->layout.length};
    if (scales.scales)
        move_halves(blocks + type->scale_offset, row, scales.scales, packs);
    if (scales.minimums)
        move_halves(blocks + type->minimum_offset, row, scales.minimums, packs);
    if (type->sub_scales == SUB_SCALES_Q2_K)
        move_packing(blocks, row, scales, packs, SUB_SCALES_Q2_K, 0, 16, 16);
    else if (type->sub_scales == SUB_SCALES_Q3_K)
        move_packing(blocks, row, scales, packs, SUB_SCALES_Q3_K, 96, 12, 16);
    else if (type->sub_scales == SUB_SCALES_Q4_K)
        move_packing(blocks, row, scales, packs, SUB_SCALES_Q4_K, 4, 12, 8);
    else if (type->sub_scales == SUB_SCALES_Q6_K)
        move_packing(blocks, row, scales, packs, SUB_SCALES_Q6_K, 192, 16, 16);
    else if (type->sub_scales == SUB_SCALES_IQ4_XS)
        move_packing(blocks, row, scales, packs, SUB_SCALES_IQ4_XS, 2, 6, 8);
    else if (type->sub_scales == SUB_SCALES_EXPONENT)
        move_packing(blocks, row, scales, packs, SUB_SCALES_EXPONENT, 0, 1, 1);
}

static void unpack(const block_type *type, const uint8_t *blocks, size_t count, block_scales scales) {
    move_scales(type, (uint8_t *)blocks, count, scales, false);
}

static void pack(const block_type *type, block_scales scales, size_t count, uint8_t *blocks) {
    move_scales(type, blocks, count, scales, true);
}

/* About 128 times the logarithm of a float16 times a factor, plus a constant. The conversion is exact. */
ALWAYS_INLINE int32_t log_of(int32_t half, int32_t factor) {
    int32_t exponent = half >> 10 & 31;
    float product = (float)(((half & 1023) + (exponent ? 1024 : 0)) * factor + 1);
    int32_t bits = 0;
    memcpy(&bits, &product, sizeof bits);
    return (bits >> 16) + 128 * ((exponent ? exponent : 1) - 127);
}

/* Without minimums, a large scale means an outlier, beside which the other codes are small. With them, what
 * matters is which code stands for zero. */
ALWAYS_INLINE void find_levels(block_scales scales, size_t count, uint8_t zero, uint8_t *restrict levels,
                               size_t subs, bool has_minimums) {
    enum { BATCH = 512 };
    uint16_t spread[2][BATCH];
    for (size_t first = 0; first < count * subs; first += BATCH) {
        size_t size = min_u64(BATCH, count * subs - first);
        for (size_t block = 0; block < size / subs; block++) {
            for (size_t sub = 0; sub < subs; sub++) {
                spread[0][block * subs + sub] = scales.scales[first / subs + block];
                spread[1][block * subs + sub] = has_minimums ? scales.minimums[first / subs + block] : 0;
            }
        }
        for (size_t i = 0; i < size / subs * subs; i++) {
            int32_t factor = subs > 1 ? (int8_t)(scales.sub_scales[first + i] - zero) : 1;
            int32_t scale = log_of(spread[0][i], factor < 0 ? -factor : factor);
            int32_t minimum =
                log_of(spread[1][i], subs > 1 && has_minimums ? scales.sub_minimums[first + i] : 1);
            levels[first + i] = (uint8_t)(has_minimums ? (minimum - scale + 10240) >> 4 : scale >> 5);
        }
    }
}

ALWAYS_INLINE void find_levels_of(const block_type *type, block_scales scales, size_t count, uint8_t *levels,
                                  bool has_minimums) {
    size_t subs = sub_blocks_of(type);
    if (subs == 1)
        find_levels(scales, count, 0, levels, 1, has_minimums);
    else if (subs == 8)
        find_levels(scales, count, type->sub_scale_zero, levels, 8, has_minimums);
    else
        find_levels(scales, count, type->sub_scale_zero, levels, 16, has_minimums);
}

static void give_levels(const block_type *type, block_scales scales, size_t count, uint8_t *levels) {
    if (scales.minimums)
        find_levels_of(type, scales, count, levels, true);
    else if (scales.scales)
        find_levels_of(type, scales, count, levels, false);
    else if (scales.sub_scales)
        memcpy(levels, scales.sub_scales, count);
    else
        memset(levels, 0, count);
}

static void give_contexts(uint8_t *levels, size_t count, uint8_t origin, uint8_t last_context) {
    for (size_t i = 0; i < count; i++) {
        lane8 above = (lane8)((levels[i] > origin ? levels[i] : origin) - origin);
        levels[i] = above < last_context ? above : last_context;
    }
}

const block_scale_loops ISA_NAME(hansa_block_scale_loops) = {unpack, pack, give_levels, give_contexts};
