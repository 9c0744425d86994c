/* The largest magnitudes of groups and blocks. */
#include "quant/kernels.h"

#include "simd/vector.h"

#include <assert.h>

enum { HALF_VECTOR = VEC_BYTES / 2, SINGLES = VEC_BYTES / 4 };

ALWAYS_INLINE vec magnitudes_of(vec values, size_t width) {
    return vec_and(values, width == 2 ? vec_splat_u16(INT16_MAX) : vec_splat_u32(INT32_MAX));
}

ALWAYS_INLINE vec larger(vec a, vec b, size_t width) {
    return width == 2 ? vec_max_u16(a, b) : vec_max_u32(a, b);
}

ALWAYS_INLINE vec load_as_singles(const uint8_t *from, wide_float type) {
    return type == WIDE_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

ALWAYS_INLINE uint32_t infinity_of(wide_float type) {
    return type == WIDE_F32 ? F32_INFINITY : type == WIDE_BF16 ? 0x7F80 : 0x7C00;
}

/* In the type's own bits. */
ALWAYS_INLINE uint32_t largest_magnitude(const uint8_t *values, size_t count, bool only_finite,
                                         wide_float type) {
    size_t width = wide_size(type);
    vec most[2] = {vec_zero(), vec_zero()};
    for (const uint8_t *end = values + count * width; values < end; values += CACHE_LINE) {
        fetch_only_input(values);
        UNROLLED
        for (size_t i = 0; i < 2; i++) {
            vec magnitudes = magnitudes_of(vec_load(values + i * VEC_BYTES), width);
            vec is_finite = width == 2 ? vec_greater_i16(vec_splat_u16(infinity_of(type)), magnitudes)
                                       : vec_greater_i32(vec_splat_u32(infinity_of(type)), magnitudes);
            most[i] = larger(most[i], only_finite ? vec_and(magnitudes, is_finite) : magnitudes, width);
        }
    }
    vec both = larger(most[0], most[1], width);
    return width == 4 ? vec_largest_u32(both)
                      : vec_largest_u32(vec_max_u16(both, vec_shift_left_u32(both, 16))) >> 16;
}

ALWAYS_INLINE void raise_groups(wide_values in, size_t group, uint8_t *maxima, wide_float type) {
    for (size_t i = 0, count = 0; i < in.count; i += count, maxima += 4) {
        count = min_u64(group, in.count - i);
        uint32_t most = largest_magnitude(in.data + i * wide_size(type), count, false, type);
        if (most >= infinity_of(type))
            most = largest_magnitude(in.data + i * wide_size(type), count, true, type);
        if (type == WIDE_F16) {
            vec halves = vec_splat_u16(most);
            vec singles = vec_load_f16((const uint8_t *)&halves);
            memcpy(&most, &singles, sizeof most);
        }
        store_le(maxima, max_u64(load_le(maxima, 4), type == WIDE_BF16 ? most << 16 : most), 4);
    }
}

static void raise_maxima(wide_values in, size_t group, uint8_t *maxima) {
    assert(in.count % MEASURED_BATCH == 0 && group > 0 && group % MEASURED_BATCH == 0);
    WITH_CONSTANT_TYPE(in, raise_groups, group, maxima);
}

/* Each half of a vector starts with the lanes of one block. Rounds of zips then fold as many vectors as a
 * half has lanes into one, with a lane for each block. */
ALWAYS_INLINE void fold_blocks(wide_values in, size_t block, uint32_t *maxima, wide_float type) {
    size_t width = wide_size(type);
    size_t lanes = HALF_VECTOR / width;
    for (size_t first = 0; first < in.count / block; first += 2 * lanes) {
        vec most[HALF_VECTOR / 2];
        UNROLLED
        for (size_t i = 0; i < lanes; i++) {
            const uint8_t *low = in.data + (first + i) * block * width;
            most[i] = vec_zero();
            UNROLLED
            for (size_t at = 0; at < block * width; at += HALF_VECTOR)
                most[i] = larger(
                    most[i],
                    magnitudes_of(vec_load_halves(low + at, low + lanes * block * width + at), width), width);
        }
        UNROLLED
        for (size_t round = 0; round < 4 - width / 2; round++) {
            UNROLLED
            for (size_t i = 0; i < lanes >> (round + 1); i++) {
                vec zipped[2];
                vec_zip(most[2 * i], most[2 * i + 1], width << round, &zipped[0], &zipped[1]);
                most[i] = larger(zipped[0], zipped[1], width);
            }
        }
        UNROLLED
        for (size_t i = 0; i < 4 / width; i++)
            vec_store((uint8_t *)(maxima + first + i * SINGLES),
                      width == 4 ? most[0] : load_as_singles((const uint8_t *)most + i * HALF_VECTOR, type));
    }
}

static void block_maxima(wide_values in, size_t block, uint32_t *maxima) {
    assert(in.count % BLOCKS_MULTIPLE == 0);
    assert(block == NVFP4_BLOCK || block == MX_BLOCK || block == HIFLOAT4_BLOCK);
    if (block == NVFP4_BLOCK)
        WITH_CONSTANT_TYPE(in, fold_blocks, NVFP4_BLOCK, maxima);
    else if (block == MX_BLOCK)
        WITH_CONSTANT_TYPE(in, fold_blocks, MX_BLOCK, maxima);
    else
        WITH_CONSTANT_TYPE(in, fold_blocks, HIFLOAT4_BLOCK, maxima);
}

const measure_kernels ISA_NAME(hansa_measure_kernels) = {raise_maxima, block_maxima};
