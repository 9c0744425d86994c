/* Vector operations on NEON. A `vec` is two registers, which stand for the halves of an AVX2 one. */
#ifndef HANSA_SIMD_NEON_H
#define HANSA_SIMD_NEON_H

#include "core/bytes.h"
#include "simd/lane_tables.h"

#include <arm_neon.h>

#define ISA_NAME(name) name##_neon

typedef uint8x16_t half_vec;
typedef struct vec {
    half_vec low, high;
} vec;
enum { VEC_BYTES = 32, VEC_STREAM_ALIGNMENT = 16 };

/* A function or an operator on each half, with the lanes taken as `type`. */
#define ON_HALVES(function, type, a)                                                                         \
    ((vec){(half_vec)function((type)(a).low), (half_vec)function((type)(a).high)})
#define ON_BOTH(function, type, a, b)                                                                        \
    ((vec){(half_vec)function((type)(a).low, (type)(b).low),                                                 \
           (half_vec)function((type)(a).high, (type)(b).high)})
#define SHIFTED(type, a, shift, bits)                                                                        \
    ((vec){(half_vec)((type)(a).low shift(bits)), (half_vec)((type)(a).high shift(bits))})

#define LANEWISE(name, type, function)                                                                       \
    ALWAYS_INLINE vec name(vec a, vec b) {                                                                   \
        return ON_BOTH(function, type, a, b);                                                                \
    }

ALWAYS_INLINE vec twice(half_vec half) {
    return (vec){half, half};
}

ALWAYS_INLINE vec vec_load_halves(const uint8_t *low, const uint8_t *high) {
    return (vec){vld1q_u8(low), vld1q_u8(high)};
}

ALWAYS_INLINE void vec_store_halves(uint8_t *low, uint8_t *high, vec value) {
    vst1q_u8(low, value.low);
    vst1q_u8(high, value.high);
}

ALWAYS_INLINE void vec_store_low_half(uint8_t *to, vec value) {
    vst1q_u8(to, value.low);
}

ALWAYS_INLINE vec vec_load(const uint8_t *from) {
    return vec_load_halves(from, from + 16);
}

ALWAYS_INLINE void vec_store(uint8_t *to, vec value) {
    vec_store_halves(to, to + 16, value);
}

/* Arm's cores notice runs of whole lines themselves, and then write them past the cache. */
#define vec_stream vec_store
#define vec_stream_loosely vec_store

ALWAYS_INLINE vec vec_load_table(const uint8_t *table) {
    return twice(vld1q_u8(table));
}

ALWAYS_INLINE vec vec_splat_u8(unsigned value) {
    return twice(vdupq_n_u8((uint8_t)value));
}

ALWAYS_INLINE vec vec_splat_u16(unsigned value) {
    return twice((half_vec)vdupq_n_u16((uint16_t)value));
}

ALWAYS_INLINE vec vec_splat_u32(uint32_t value) {
    return twice((half_vec)vdupq_n_u32(value));
}

ALWAYS_INLINE vec vec_splat_u64(uint64_t value) {
    return twice((half_vec)vdupq_n_u64(value));
}

ALWAYS_INLINE vec vec_zero(void) {
    return vec_splat_u8(0);
}

ALWAYS_INLINE vec vec_settle(vec value) {
    __asm__("" : "+w"(value.low), "+w"(value.high));
    return value;
}

ALWAYS_INLINE uint16x8_t multiply_high(uint16x8_t a, uint16x8_t b) {
    return vuzp2q_u16((uint16x8_t)vmull_u16(vget_low_u16(a), vget_low_u16(b)),
                      (uint16x8_t)vmull_high_u16(a, b));
}

ALWAYS_INLINE half_vec look_up_half(half_vec table, half_vec index) {
    return vqtbl1q_u8(table, vandq_u8(index, vdupq_n_u8(0x8F)));
}

LANEWISE(vec_and, uint8x16_t, vandq_u8)
LANEWISE(vec_and_not, uint8x16_t, vbicq_u8)
LANEWISE(vec_or, uint8x16_t, vorrq_u8)
LANEWISE(vec_xor, uint8x16_t, veorq_u8)
LANEWISE(vec_add_u8, uint8x16_t, vaddq_u8)
LANEWISE(vec_sub_u8, uint8x16_t, vsubq_u8)
LANEWISE(vec_add_saturated_u8, uint8x16_t, vqaddq_u8)
LANEWISE(vec_sub_saturated_u8, uint8x16_t, vqsubq_u8)
LANEWISE(vec_greater_i8, int8x16_t, vcgtq_s8)
LANEWISE(vec_max_u8, uint8x16_t, vmaxq_u8)
LANEWISE(vec_min_u8, uint8x16_t, vminq_u8)
LANEWISE(vec_average_u8, uint8x16_t, vrhaddq_u8)
LANEWISE(vec_lookup, uint8x16_t, look_up_half)
LANEWISE(vec_add_u16, uint16x8_t, vaddq_u16)
LANEWISE(vec_sub_u16, uint16x8_t, vsubq_u16)
LANEWISE(vec_sub_saturated_u16, uint16x8_t, vqsubq_u16)
LANEWISE(vec_max_u16, uint16x8_t, vmaxq_u16)
LANEWISE(vec_min_u16, uint16x8_t, vminq_u16)
LANEWISE(vec_average_u16, uint16x8_t, vrhaddq_u16)
LANEWISE(vec_greater_i16, int16x8_t, vcgtq_s16)
LANEWISE(vec_multiply_rounded_i16, int16x8_t, vqrdmulhq_s16)
LANEWISE(vec_multiply_low_u16, uint16x8_t, vmulq_u16)
LANEWISE(vec_multiply_high_u16, uint16x8_t, multiply_high)
LANEWISE(vec_add_u32, uint32x4_t, vaddq_u32)

ALWAYS_INLINE vec vec_absolute_i8(vec value) {
    return ON_HALVES(vabsq_s8, int8x16_t, value);
}

ALWAYS_INLINE vec vec_shift_left_u16(vec value, unsigned bits) {
    return SHIFTED(uint16x8_t, value, <<, (uint16_t)bits);
}

ALWAYS_INLINE vec vec_shift_right_u16(vec value, unsigned bits) {
    return SHIFTED(uint16x8_t, value, >>, (uint16_t)bits);
}

ALWAYS_INLINE vec vec_shift_right_u32(vec value, unsigned bits) {
    return SHIFTED(uint32x4_t, value, >>, bits);
}

ALWAYS_INLINE vec vec_rotate_left_u16(vec value, unsigned bits) {
    return vec_or(vec_shift_left_u16(value, bits), vec_shift_right_u16(value, -bits % 16));
}

LANEWISE(vec_add_u64, uint64x2_t, vaddq_u64)

ALWAYS_INLINE vec vec_shift_right_u64(vec value, unsigned bits) {
    return SHIFTED(uint64x2_t, value, >>, bits);
}

ALWAYS_INLINE vec vec_multiply_halves_u64(vec value) {
    uint32x4_t lows = vuzp1q_u32((uint32x4_t)value.low, (uint32x4_t)value.high);
    uint32x4_t highs = vuzp2q_u32((uint32x4_t)value.low, (uint32x4_t)value.high);
    return (vec){(half_vec)vmull_u32(vget_low_u32(lows), vget_low_u32(highs)),
                 (half_vec)vmull_high_u32(lows, highs)};
}

ALWAYS_INLINE half_vec scale_half(uint64x2_t value, uint32_t factor) {
    uint64x2_t high = vshlq_n_u64(vmull_n_u32(vshrn_n_u64(value, 32), factor), 32);
    return (half_vec)vmlal_n_u32(high, vmovn_u64(value), factor);
}

ALWAYS_INLINE vec vec_scale_u64(vec value, uint32_t factor) {
    return (vec){scale_half((uint64x2_t)value.low, factor), scale_half((uint64x2_t)value.high, factor)};
}

ALWAYS_INLINE vec vec_swap_pairs_u64(vec value) {
    return (vec){vextq_u8(value.low, value.low, 8), vextq_u8(value.high, value.high, 8)};
}

ALWAYS_INLINE vec vec_equal(vec a, vec b, size_t width) {
    return width == 1   ? ON_BOTH(vceqq_u8, uint8x16_t, a, b)
           : width == 2 ? ON_BOTH(vceqq_u16, uint16x8_t, a, b)
           : width == 4 ? ON_BOTH(vceqq_u32, uint32x4_t, a, b)
                        : ON_BOTH(vceqq_u64, uint64x2_t, a, b);
}

ALWAYS_INLINE vec vec_select_by_top_bit(vec selector, vec clear, vec set) {
    vec mask = ON_HALVES(vcltzq_s8, int8x16_t, selector);
    return (vec){vbslq_u8(mask.low, set.low, clear.low), vbslq_u8(mask.high, set.high, clear.high)};
}

/* One pairwise step brings all the bytes into a word, sooner than a reduction across the register would. */
ALWAYS_INLINE uint64_t largest_bytes(vec value) {
    half_vec either = vorrq_u8(value.low, value.high);
    return vgetq_lane_u64((uint64x2_t)vpmaxq_u8(either, either), 0);
}

ALWAYS_INLINE bool vec_is_zero(vec value) {
    return !largest_bytes(value);
}

ALWAYS_INLINE bool vec_any_top_bit(vec value) {
    return largest_bytes(value) & 0x8080808080808080U;
}

ALWAYS_INLINE uint32_t vec_top_bits(vec value) {
    vec bits = vec_and(ON_HALVES(vcltzq_s8, int8x16_t, value), vec_splat_u64(0x8040201008040201U));
    half_vec sums = vpaddq_u8(bits.low, bits.high);
    sums = vpaddq_u8(sums, sums);
    return vgetq_lane_u32((uint32x4_t)vpaddq_u8(sums, sums), 0);
}

ALWAYS_INLINE uint32_t vec_sum_u8(vec value) {
    return vaddvq_u16(vpadalq_u8(vpaddlq_u8(value.low), value.high));
}

/* Doubles the width of the lanes in the low 8 bytes. */
ALWAYS_INLINE half_vec widen(uint8x8_t lanes, size_t width, bool is_signed) {
    if (width == 1)
        return is_signed ? (half_vec)vmovl_s8((int8x8_t)lanes) : (half_vec)vmovl_u8(lanes);
    if (width == 2)
        return is_signed ? (half_vec)vmovl_s16((int16x4_t)lanes) : (half_vec)vmovl_u16((uint16x4_t)lanes);
    return is_signed ? (half_vec)vmovl_s32((int32x2_t)lanes) : (half_vec)vmovl_u32((uint32x2_t)lanes);
}

ALWAYS_INLINE vec vec_load_widened(const uint8_t *from, size_t narrow, size_t width, bool is_signed) {
    if (narrow == width)
        return vec_load(from);
    half_vec lanes = width == 2 * narrow
                         ? vld1q_u8(from)
                         : widen(vcreate_u8(load_le(from, VEC_BYTES * narrow / width)), narrow, is_signed);
    if (width == 8 * narrow)
        lanes = widen(vget_low_u8(lanes), 2, is_signed);
    return (vec){widen(vget_low_u8(lanes), width / 2, is_signed),
                 widen(vget_high_u8(lanes), width / 2, is_signed)};
}

ALWAYS_INLINE half_vec pack_i16(int16x8_t a, int16x8_t b) {
    return (half_vec)vqmovn_high_s16(vqmovn_s16(a), b);
}

ALWAYS_INLINE half_vec pack_i32(int32x4_t a, int32x4_t b) {
    return (half_vec)vqmovn_high_s32(vqmovn_s32(a), b);
}

ALWAYS_INLINE half_vec pack_unsigned(int16x8_t a, int16x8_t b) {
    return vqmovun_high_s16(vqmovun_s16(a), b);
}

LANEWISE(vec_pack_unsigned_i16, int16x8_t, pack_unsigned)

ALWAYS_INLINE vec vec_pack_signed(vec first, vec second, size_t width) {
    return width == 2 ? ON_BOTH(pack_i16, int16x8_t, first, second)
                      : ON_BOTH(pack_i32, int32x4_t, first, second);
}

ALWAYS_INLINE uint16x8_t pack_unsigned_i32(int32x4_t first, int32x4_t second) {
    return vqmovun_high_s32(vqmovun_s32(first), second);
}

LANEWISE(vec_pack_unsigned_i32, int32x4_t, pack_unsigned_i32)

#define BY_UNIT(function, unit, a, b)                                                                        \
    ((unit) == 1   ? ON_BOTH(function##_u8, uint8x16_t, a, b)                                                \
     : (unit) == 2 ? ON_BOTH(function##_u16, uint16x8_t, a, b)                                               \
     : (unit) == 4 ? ON_BOTH(function##_u32, uint32x4_t, a, b)                                               \
                   : ON_BOTH(function##_u64, uint64x2_t, a, b))

ALWAYS_INLINE void vec_zip(vec a, vec b, size_t unit, vec *first, vec *second) {
    *first = BY_UNIT(vzip1q, unit, a, b);
    *second = BY_UNIT(vzip2q, unit, a, b);
}

ALWAYS_INLINE void vec_unzip(vec first, vec second, size_t unit, vec *a, vec *b) {
    *a = BY_UNIT(vuzp1q, unit, first, second);
    *b = BY_UNIT(vuzp2q, unit, first, second);
}

/* Which register is which half costs nothing, so operations that give their lanes in order start from these.
 */
ALWAYS_INLINE vec low_halves_of(vec a, vec b) {
    return (vec){a.low, b.low};
}

ALWAYS_INLINE vec high_halves_of(vec a, vec b) {
    return (vec){a.high, b.high};
}

ALWAYS_INLINE vec vec_order_packed(vec value, unsigned rounds) {
    vec zipped[2];
    vec_zip(twice(value.low), twice(value.high), 8 / rounds, &zipped[0], &zipped[1]);
    return low_halves_of(zipped[0], zipped[1]);
}

ALWAYS_INLINE vec vec_order_for_zips(vec value, unsigned rounds) {
    vec parted[2];
    vec_unzip(twice(value.low), twice(value.high), 8 / rounds, &parted[0], &parted[1]);
    return low_halves_of(parted[0], parted[1]);
}

ALWAYS_INLINE vec vec_narrow_signed(vec first, vec second, size_t width) {
    return vec_pack_signed(low_halves_of(first, second), high_halves_of(first, second), width);
}

/* The even bytes of both, in order, and the odd ones. */
ALWAYS_INLINE vec part_bytes(vec first, vec second, vec *odd) {
    vec even;
    vec_unzip(low_halves_of(first, second), high_halves_of(first, second), 1, &even, odd);
    return even;
}

ALWAYS_INLINE vec vec_narrow_u16(vec first, vec second) {
    vec unused;
    return part_bytes(first, second, &unused);
}

ALWAYS_INLINE vec vec_join_nibbles(vec first, vec second) {
    vec odd;
    vec even = part_bytes(first, second, &odd);
    return (vec){vsliq_n_u8(even.low, odd.low, 4), vsliq_n_u8(even.high, odd.high, 4)};
}

ALWAYS_INLINE half_vec or_of_pairs(half_vec a, half_vec b) {
    return vorrq_u8(vuzp1q_u8(a, b), vuzp2q_u8(a, b));
}

ALWAYS_INLINE uint32_t vec_or_of_each(const vec four[4]) {
    half_vec halves[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        halves[i] = vorrq_u8(four[i].low, four[i].high);
    half_vec all = or_of_pairs(or_of_pairs(halves[0], halves[1]), or_of_pairs(halves[2], halves[3]));
    all = or_of_pairs(all, all);
    return vgetq_lane_u32((uint32x4_t)or_of_pairs(all, all), 0);
}

/* The running sums give both the places and the count, so no mask has to leave the vector unit. */
ALWAYS_INLINE half_vec expand_half(const uint8_t **from, half_vec mask) {
    static const uint8_t carried[2][16] = {{16, 16, 16, 16, 3, 3, 3, 3, 16, 16, 16, 16, 11, 11, 11, 11},
                                           {16, 16, 16, 16, 16, 16, 16, 16, 7, 7, 7, 7, 7, 7, 7, 7}};
    half_vec sums = (half_vec)vmulq_n_u32((uint32x4_t)vshrq_n_u8(mask, 7), 0x01010101);
    sums = vaddq_u8(sums, vqtbl1q_u8(sums, vld1q_u8(carried[0])));
    sums = vaddq_u8(sums, vqtbl1q_u8(sums, vld1q_u8(carried[1])));
    half_vec bytes = vld1q_u8(*from);
    *from += vgetq_lane_u8(sums, 15);
    return vqtbl1q_u8(bytes, vornq_u8(vaddq_u8(sums, mask), mask));
}

ALWAYS_INLINE vec vec_expand_flagged(const uint8_t **from, vec flags) {
    half_vec low = expand_half(from, vtstq_u8(flags.low, flags.low));
    return (vec){low, expand_half(from, vtstq_u8(flags.high, flags.high))};
}

ALWAYS_INLINE uint8_t *vec_compress_store(uint8_t *to, const uint8_t *from, const uint32_t *masks, size_t n) {
    UNROLLED
    for (size_t half = 0; half < 2 * n; half++) {
        size_t mask = load_le((const uint8_t *)masks + 2 * half, 2);
        half_vec bytes =
            vqtbl1q_u8(vld1q_u8(from + 16 * half), vld1q_u8(hansa_lane_tables.gather_high[mask >> 8]));
        vst1q_u8(to, vqtbl1q_u8(bytes, vld1q_u8(hansa_lane_tables.gather_low[mask & 255])));
        to += __builtin_popcountll(mask);
    }
    return to;
}

ALWAYS_INLINE void vec_load_run(const uint8_t *from, vec *run, size_t n) {
    UNROLLED
    for (size_t i = 0; i < n; i++)
        run[i] = vec_load_halves(from + 16 * i, from + 16 * (n + i));
}

ALWAYS_INLINE void vec_store_run(uint8_t *to, const vec *run, size_t n) {
    UNROLLED
    for (size_t i = 0; i < 2 * n; i++)
        vst1q_u8(to + 16 * i, i < n ? run[i].low : run[i - n].high);
}

ALWAYS_INLINE vec vec_load_apart(const uint8_t *from, size_t width, vec *rest) {
    vec tops;
    if (width == 2) {
        rest[0] = part_bytes(vec_load(from), vec_load(from + VEC_BYTES), &tops);
        return tops;
    }
    /* Each 16 bytes of rests lie within 32 of the input. */
    static const uint8_t picks[3][16] = {{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20},
                                         {5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20, 21, 22, 24, 25},
                                         {10, 12, 13, 14, 16, 17, 18, 20, 21, 22, 24, 25, 26, 28, 29, 30}};
    half_vec rests[6];
    UNROLLED
    for (size_t i = 0; i < 6; i++)
        rests[i] = vqtbl2q_u8(vld1q_u8_x2(from + 16 * (i + i / 3)), vld1q_u8(picks[i % 3]));
    UNROLLED
    for (size_t i = 0; i < 3; i++)
        rest[i] = (vec){rests[2 * i], rests[2 * i + 1]};
    return (vec){vld4q_u8(from).val[3], vld4q_u8(from + 64).val[3]};
}

ALWAYS_INLINE void vec_load_together(const uint8_t *rest, const uint8_t *tops, size_t width, vec *elements) {
    vec v[4];
    if (width == 2) {
        vec_zip(vec_load(rest), vec_load(tops), 1, &v[0], &v[1]);
    } else {
        uint8x16x3_t low = vld3q_u8(rest);
        uint8x16x3_t high = vld3q_u8(rest + 48);
        vec pairs[4];
        vec_zip((vec){low.val[0], high.val[0]}, (vec){low.val[1], high.val[1]}, 1, &pairs[0], &pairs[1]);
        vec_zip((vec){low.val[2], high.val[2]}, vec_load(tops), 1, &pairs[2], &pairs[3]);
        vec_zip(pairs[0], pairs[2], 2, &v[0], &v[1]);
        vec_zip(pairs[1], pairs[3], 2, &v[2], &v[3]);
    }
    UNROLLED
    for (size_t i = 0; i < width / 2; i++) {
        elements[i] = low_halves_of(v[2 * i], v[2 * i + 1]);
        elements[width / 2 + i] = high_halves_of(v[2 * i], v[2 * i + 1]);
    }
}

#endif
