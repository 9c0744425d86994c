/* The largest magnitudes of groups and blocks. They are compared in the type's own bits. */
#include "quant/kernels.h"

#include "simd/widest.h"

#include <assert.h>

/* The float32 in a vector, and its 16-byte parts. */
enum { SINGLES = VEC_BYTES / 4, PARTS = VEC_BYTES / 16 };

enum { F16_INFINITY = 0x7C00 };

ALWAYS_INLINE vec load_magnitudes(const uint8_t *from, wide_float type) {
    return vec_and(vec_load(from), type == WIDE_F32 ? vec_splat_u32(INT32_MAX) : vec_splat_u16(INT16_MAX));
}

ALWAYS_INLINE vec larger(vec a, vec b, wide_float type) {
    return type == WIDE_F32 ? vec_max_u32(a, b) : vec_max_u16(a, b);
}

/* The largest in each lane of 4 bytes, as float32. */
ALWAYS_INLINE vec as_singles(vec most, wide_float type) {
    if (type == WIDE_F32)
        return most;
    most = vec_max_u32(vec_mix_halves_u32(vec_zero(), most), vec_shift_left_u32(most, 16));
    if (type == WIDE_BF16)
        return most;
    /* float16's bits, in float32's places, are 2^112 times too small; subnormals too. */
    return vec_or(
        vec_multiply_f32(vec_shift_right_u32(most, 3), vec_splat_u32(bits_of_float(0x1p112F))),
        vec_and(vec_greater_i32(most, vec_splat_u32((F16_INFINITY << 16) - 1)), vec_splat_u32(F32_INFINITY)));
}

/* From vectors that hold SINGLES groups in order, with at least a part for each, to their maxima. */
ALWAYS_INLINE vec fold_groups(vec *most, size_t count, wide_float type) {
    UNROLLED
    for (size_t round = 0; round < PARTS / 2; round++) {
        size_t pairs = count >> round > 4 ? count >> round >> 1 : 0;
        UNROLLED
        for (size_t i = 0; i < pairs; i++) {
            vec parts[2];
            vec_deal_parts(most[2 * i], most[2 * i + 1], &parts[0], &parts[1]);
            most[i] = larger(parts[0], parts[1], type);
        }
    }
    /* Four are left, with a part for each group. */
    UNROLLED
    for (size_t i = 0; i < 3; i++) {
        vec zipped[2];
        vec_zip(most[2 * i % 4], most[2 * i % 4 + 1], i < 2 ? 4 : 8, &zipped[0], &zipped[1]);
        most[i % 2] = larger(zipped[0], zipped[1], type);
    }
    return as_singles(vec_order_packed(most[0], 2), type);
}

ALWAYS_INLINE void measure_blocks(wide_values in, size_t block, uint32_t *maxima, wide_float type) {
    size_t size = block * wide_size(type);
    size_t vectors = size < VEC_BYTES ? SINGLES / 2 : SINGLES;
    for (size_t first = 0; first < in.count / block; first += SINGLES) {
        vec most[SINGLES];
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            const uint8_t *values = in.data + first * size + i * max_u64(size, VEC_BYTES);
            most[i] = load_magnitudes(values, type);
            UNROLLED
            for (size_t at = VEC_BYTES; at < size; at += VEC_BYTES)
                most[i] = larger(most[i], load_magnitudes(values + at, type), type);
        }
        vec_store((uint8_t *)(maxima + first), fold_groups(most, vectors, type));
    }
}

static void block_maxima(const wide_values *in, size_t block, uint32_t *maxima) {
    assert(in->count % BLOCKS_MULTIPLE == 0);
    assert(block == NVFP4_BLOCK || block == MX_BLOCK || block == HIFLOAT4_BLOCK);
    if (block == NVFP4_BLOCK)
        WITH_CONSTANT_TYPE(in, measure_blocks, NVFP4_BLOCK, maxima);
    else if (block == MX_BLOCK)
        WITH_CONSTANT_TYPE(in, measure_blocks, MX_BLOCK, maxima);
    else
        WITH_CONSTANT_TYPE(in, measure_blocks, HIFLOAT4_BLOCK, maxima);
}

ALWAYS_INLINE vec raise_to_finite(vec most, const uint8_t *values, wide_float type) {
    vec magnitudes = load_magnitudes(values, type);
    if (type == WIDE_F32)
        return vec_max_u32(most,
                           vec_and(magnitudes, vec_greater_i32(vec_splat_u32(F32_INFINITY), magnitudes)));
    vec infinity = vec_splat_u16(type == WIDE_F16 ? F16_INFINITY : F32_INFINITY >> 16);
    return vec_max_u16(most, vec_and(magnitudes, vec_greater_i16(infinity, magnitudes)));
}

ALWAYS_INLINE uint32_t group_maximum(const uint8_t *values, size_t size, bool fetches, wide_float type) {
    enum { STRIDE = 4 * CACHE_LINE };
    vec most[4] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
    size_t at = 0;
    for (; at + STRIDE <= size; at += STRIDE) {
        UNROLLED
        for (size_t i = 0; i < STRIDE / VEC_BYTES; i++) {
            if (i * VEC_BYTES % CACHE_LINE == 0 && fetches)
                fetch_only_input(values + at + i * VEC_BYTES);
            most[i % 4] = larger(most[i % 4], load_magnitudes(values + at + i * VEC_BYTES, type), type);
        }
    }
    for (; at < size; at += VEC_BYTES)
        most[0] = larger(most[0], load_magnitudes(values + at, type), type);
    uint32_t maximum = vec_largest_u32(
        as_singles(larger(larger(most[0], most[1], type), larger(most[2], most[3], type), type), type));
    if (maximum < F32_INFINITY)
        return maximum;
    vec finite = vec_zero();
    for (at = 0; at < size; at += VEC_BYTES)
        finite = raise_to_finite(finite, values + at, type);
    return vec_largest_u32(as_singles(finite, type));
}

/* Takes SINGLES groups side by side, which share the cost of folding. It does nothing if a value is not
 * finite. */
ALWAYS_INLINE bool raise_several(const uint8_t *values, size_t size, uint8_t *maxima, wide_float type) {
    vec most[SINGLES];
    UNROLLED
    for (size_t i = 0; i < SINGLES; i++)
        most[i] = vec_zero();
    for (const uint8_t *end = values + size; values < end; values += VEC_BYTES) {
        UNROLLED
        for (size_t i = 0; i < SINGLES; i++)
            most[i] = larger(most[i], load_magnitudes(values + i * size, type), type);
    }
    vec found = fold_groups(most, SINGLES, type);
    if (!vec_is_zero(vec_greater_i32(found, vec_splat_u32(F32_INFINITY - 1))))
        return false;
    vec_store(maxima, vec_max_u32(vec_load(maxima), found));
    return true;
}

ALWAYS_INLINE void raise_groups(wide_values in, size_t group, bool fetches, uint8_t *maxima,
                                wide_float type) {
    size_t width = wide_size(type);
    for (size_t i = 0; i < in.count;) {
        size_t end = i + min_u64(SINGLES * group, in.count - i);
        if (end - i == SINGLES * group && raise_several(in.data + i * width, group * width, maxima, type)) {
            i = end;
            maxima += VEC_BYTES;
        }
        for (; i < end; i += group, maxima += 4)
            store_le(
                maxima,
                max_u64(load_le(maxima, 4),
                        group_maximum(in.data + i * width, min_u64(group, end - i) * width, fetches, type)),
                4);
    }
}

static void raise_maxima(const wide_values *in, size_t group, bool fetches, uint8_t *maxima) {
    assert(in->count % MEASURED_BATCH == 0 && group > 0 && group % MEASURED_BATCH == 0);
    WITH_CONSTANT_TYPE(in, raise_groups, group, fetches, maxima);
}

const measure_kernels ISA_NAME(hansa_measure_kernels) = {raise_maxima, block_maxima};
