/* Vector operations on AVX2. With AVX-512 they have twice the registers, and the compiler merges their logic.
 */
#ifndef HANSA_SIMD_AVX2_H
#define HANSA_SIMD_AVX2_H

#include "core/bytes.h"
#include "simd/lane_tables.h"

#include <immintrin.h>

#ifdef HANSA_TARGET_AVX512
#define ISA_NAME(name) name##_avx512
#else
#define ISA_NAME(name) name##_avx2
#endif

typedef __m256i vec;
enum { VEC_BYTES = 32 };

ALWAYS_INLINE vec vec_load(const uint8_t *from) {
    return _mm256_loadu_si256((const vec *)from);
}

ALWAYS_INLINE void vec_store(uint8_t *to, vec value) {
    _mm256_storeu_si256((vec *)to, value);
}

/* Stores past the cache, to an address aligned to VEC_BYTES. stream_fence() must follow the last one. */
ALWAYS_INLINE void vec_stream(uint8_t *to, vec value) {
    _mm256_stream_si256((vec *)to, value);
}

/* As vec_stream(), to an address aligned only as malloc aligns. */
enum { VEC_STREAM_ALIGNMENT = 16 };
ALWAYS_INLINE void vec_stream_loosely(uint8_t *to, vec value) {
    _mm_stream_si128((__m128i *)to, _mm256_castsi256_si128(value));
    _mm_stream_si128((__m128i *)to + 1, _mm256_extracti128_si256(value, 1));
}

ALWAYS_INLINE vec vec_zero(void) {
    return _mm256_setzero_si256();
}

/* Changes nothing, but keeps the compiler from regrouping a long chain so that it runs out of registers. */
ALWAYS_INLINE vec vec_settle(vec value) {
    __asm__("" : "+v"(value));
    return value;
}

ALWAYS_INLINE bool vec_is_zero(vec value) {
    return _mm256_testz_si256(value, value);
}

ALWAYS_INLINE vec vec_splat_u8(unsigned value) {
    return _mm256_set1_epi8((char)value);
}

ALWAYS_INLINE vec vec_and(vec a, vec b) {
    return _mm256_and_si256(a, b);
}

/* a & ~b */
ALWAYS_INLINE vec vec_and_not(vec a, vec b) {
    return _mm256_andnot_si256(b, a);
}

ALWAYS_INLINE vec vec_or(vec a, vec b) {
    return _mm256_or_si256(a, b);
}

ALWAYS_INLINE vec vec_xor(vec a, vec b) {
    return _mm256_xor_si256(a, b);
}

ALWAYS_INLINE vec vec_add_u8(vec a, vec b) {
    return _mm256_add_epi8(a, b);
}

ALWAYS_INLINE vec vec_sub_u8(vec a, vec b) {
    return _mm256_sub_epi8(a, b);
}

ALWAYS_INLINE vec vec_add_saturated_u8(vec a, vec b) {
    return _mm256_adds_epu8(a, b);
}

ALWAYS_INLINE vec vec_sub_saturated_u8(vec a, vec b) {
    return _mm256_subs_epu8(a, b);
}

ALWAYS_INLINE vec vec_absolute_i8(vec value) {
    return _mm256_abs_epi8(value);
}

/* All ones where a > b. */
ALWAYS_INLINE vec vec_greater_i8(vec a, vec b) {
    return _mm256_cmpgt_epi8(a, b);
}

ALWAYS_INLINE vec vec_max_u8(vec a, vec b) {
    return _mm256_max_epu8(a, b);
}

ALWAYS_INLINE vec vec_min_u8(vec a, vec b) {
    return _mm256_min_epu8(a, b);
}

/* (a + b + 1) / 2, without overflow. */
ALWAYS_INLINE vec vec_average_u8(vec a, vec b) {
    return _mm256_avg_epu8(a, b);
}

ALWAYS_INLINE vec vec_shift_left_u16(vec value, unsigned bits) {
    return _mm256_slli_epi16(value, (int)bits);
}

ALWAYS_INLINE vec vec_shift_right_u16(vec value, unsigned bits) {
    return _mm256_srli_epi16(value, (int)bits);
}

ALWAYS_INLINE vec vec_splat_u64(uint64_t value) {
    return _mm256_set1_epi64x((long long)value);
}

ALWAYS_INLINE vec vec_splat_u16(unsigned value) {
    return _mm256_set1_epi16((short)value);
}

ALWAYS_INLINE vec vec_add_u16(vec a, vec b) {
    return _mm256_add_epi16(a, b);
}

ALWAYS_INLINE vec vec_sub_u16(vec a, vec b) {
    return _mm256_sub_epi16(a, b);
}

ALWAYS_INLINE vec vec_sub_saturated_u16(vec a, vec b) {
    return _mm256_subs_epu16(a, b);
}

ALWAYS_INLINE vec vec_max_u16(vec a, vec b) {
    return _mm256_max_epu16(a, b);
}

ALWAYS_INLINE vec vec_min_u16(vec a, vec b) {
    return _mm256_min_epu16(a, b);
}

ALWAYS_INLINE vec vec_average_u16(vec a, vec b) {
    return _mm256_avg_epu16(a, b);
}

ALWAYS_INLINE vec vec_greater_i16(vec a, vec b) {
    return _mm256_cmpgt_epi16(a, b);
}

/* (a * b + 2^14) >> 15, unless both are -2^15. */
ALWAYS_INLINE vec vec_multiply_rounded_i16(vec a, vec b) {
    return _mm256_mulhrs_epi16(a, b);
}

ALWAYS_INLINE vec vec_multiply_low_u16(vec a, vec b) {
    return _mm256_mullo_epi16(a, b);
}

ALWAYS_INLINE vec vec_multiply_high_u16(vec a, vec b) {
    return _mm256_mulhi_epu16(a, b);
}

/* Multiplies, because shifts would compete with shuffles for the same ports. `bits` is 0 to 15. */
ALWAYS_INLINE vec vec_rotate_left_u16(vec value, unsigned bits) {
    vec factor = vec_splat_u16(1U << bits);
    return vec_or(vec_multiply_low_u16(value, factor), vec_multiply_high_u16(value, factor));
}

ALWAYS_INLINE vec vec_splat_u32(uint32_t value) {
    return _mm256_set1_epi32((int)value);
}

ALWAYS_INLINE vec vec_add_u32(vec a, vec b) {
    return _mm256_add_epi32(a, b);
}

ALWAYS_INLINE vec vec_shift_right_u32(vec value, unsigned bits) {
    return _mm256_srli_epi32(value, (int)bits);
}

ALWAYS_INLINE vec vec_add_u64(vec a, vec b) {
    return _mm256_add_epi64(a, b);
}

ALWAYS_INLINE vec vec_shift_right_u64(vec value, unsigned bits) {
    return _mm256_srli_epi64(value, (int)bits);
}

/* Each lane's low 32 bits times its high ones. */
ALWAYS_INLINE vec vec_multiply_halves_u64(vec value) {
    return _mm256_mul_epu32(value, vec_shift_right_u64(value, 32));
}

/* Modulo 2^64. */
ALWAYS_INLINE vec vec_scale_u64(vec value, uint32_t factor) {
    vec high = _mm256_mul_epu32(vec_shift_right_u64(value, 32), vec_splat_u32(factor));
    return vec_add_u64(_mm256_mul_epu32(value, vec_splat_u32(factor)), _mm256_slli_epi64(high, 32));
}

/* Lanes 0 and 1 change places, and so do 2 and 3. */
ALWAYS_INLINE vec vec_swap_pairs_u64(vec value) {
    return _mm256_shuffle_epi32(value, 0x4E);
}

/* All ones in the lanes of `width` bytes that are equal. */
ALWAYS_INLINE vec vec_equal(vec a, vec b, size_t width) {
    return width == 1   ? _mm256_cmpeq_epi8(a, b)
           : width == 2 ? _mm256_cmpeq_epi16(a, b)
           : width == 4 ? _mm256_cmpeq_epi32(a, b)
                        : _mm256_cmpeq_epi64(a, b);
}

/* Fills the lanes of `width` bytes with integers of `narrow` bytes, and reads no more than those. */
ALWAYS_INLINE vec vec_load_widened(const uint8_t *from, size_t narrow, size_t width, bool is_signed) {
    if (narrow == width)
        return vec_load(from);
    __m128i part = width == 2 * narrow   ? _mm_loadu_si128((const __m128i *)from)
                   : width == 4 * narrow ? _mm_loadl_epi64((const __m128i *)from)
                                         : _mm_cvtsi32_si128((int)load_le(from, 4));
    if (width == 2)
        return is_signed ? _mm256_cvtepi8_epi16(part) : _mm256_cvtepu8_epi16(part);
    if (width == 4 && narrow == 1)
        return is_signed ? _mm256_cvtepi8_epi32(part) : _mm256_cvtepu8_epi32(part);
    if (width == 4)
        return is_signed ? _mm256_cvtepi16_epi32(part) : _mm256_cvtepu16_epi32(part);
    if (narrow == 1)
        return is_signed ? _mm256_cvtepi8_epi64(part) : _mm256_cvtepu8_epi64(part);
    if (narrow == 2)
        return is_signed ? _mm256_cvtepi16_epi64(part) : _mm256_cvtepu16_epi64(part);
    return is_signed ? _mm256_cvtepi32_epi64(part) : _mm256_cvtepu32_epi64(part);
}

/* The signed lanes of 2 or 4 bytes of both, clamped to half that width. They come in the order that
 * vec_unzip() gives, which vec_order_packed() mends after one round of packing or two. */
ALWAYS_INLINE vec vec_pack_signed(vec first, vec second, size_t width) {
    return width == 2 ? _mm256_packs_epi16(first, second) : _mm256_packs_epi32(first, second);
}

/* The same, clamped to 0 to 255. */
ALWAYS_INLINE vec vec_pack_unsigned_i16(vec first, vec second) {
    return _mm256_packus_epi16(first, second);
}

/* The same for lanes of 4 bytes, clamped to 0 to 65535. */
ALWAYS_INLINE vec vec_pack_unsigned_i32(vec first, vec second) {
    return _mm256_packus_epi32(first, second);
}

ALWAYS_INLINE vec vec_order_packed(vec value, unsigned rounds) {
    return rounds == 1 ? _mm256_permute4x64_epi64(value, 0xD8)
                       : _mm256_permutevar8x32_epi32(value, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* The inverse: after this, one round of vec_zip() or two leave the lanes in order. */
ALWAYS_INLINE vec vec_order_for_zips(vec value, unsigned rounds) {
    return rounds == 1 ? _mm256_permute4x64_epi64(value, 0xD8)
                       : _mm256_permutevar8x32_epi32(value, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}

ALWAYS_INLINE vec vec_narrow_signed(vec first, vec second, size_t width) {
    return vec_order_packed(vec_pack_signed(first, second, width), 1);
}

/* The lanes of both, which must be under 256, as bytes in order. */
ALWAYS_INLINE vec vec_narrow_u16(vec first, vec second) {
    return vec_order_packed(vec_pack_unsigned_i16(first, second), 1);
}

/* The bytes of both, which must be under 16, in order and in pairs, each with the first in its low nibble. */
ALWAYS_INLINE vec vec_join_nibbles(vec first, vec second) {
    vec weights = vec_splat_u16(0x1001);
    return vec_narrow_u16(_mm256_maddubs_epi16(first, weights), _mm256_maddubs_epi16(second, weights));
}

ALWAYS_INLINE uint32_t vec_sum_u8(vec value) {
    vec sums = _mm256_sad_epu8(value, vec_zero());
    __m128i pair = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(pair, _mm_unpackhi_epi64(pair, pair)));
}

/* Byte i is the OR of all the bytes of vector i. */
ALWAYS_INLINE uint32_t vec_or_of_each(const vec four[4]) {
    vec first = vec_or(_mm256_unpacklo_epi8(four[0], four[1]), _mm256_unpackhi_epi8(four[0], four[1]));
    vec second = vec_or(_mm256_unpacklo_epi8(four[2], four[3]), _mm256_unpackhi_epi8(four[2], four[3]));
    vec all = vec_or(_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second));
    __m128i half = _mm_or_si128(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    uint64_t quarter = (uint64_t)_mm_cvtsi128_si64(_mm_or_si128(half, _mm_unpackhi_epi64(half, half)));
    return (uint32_t)(quarter | quarter >> 32);
}

/* Bit i is the top bit of byte i. */
ALWAYS_INLINE uint32_t vec_top_bits(vec value) {
    return (uint32_t)_mm256_movemask_epi8(value);
}

ALWAYS_INLINE bool vec_any_top_bit(vec value) {
    return vec_top_bits(value);
}

/* Byte by byte, `set` where the selector's top bit is set, else `clear`. */
ALWAYS_INLINE vec vec_select_by_top_bit(vec selector, vec clear, vec set) {
    /* GCC 12 puts a needless comparison before _mm256_blendv_epi8(). */
    __asm__("vpblendvb %3, %2, %1, %0" : "=x"(clear) : "x"(clear), "x"(set), "x"(selector));
    return clear;
}

/* For vec_lookup(): a table of 16 bytes. */
ALWAYS_INLINE vec vec_load_table(const uint8_t *table) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

/* table[index & 15], or zero where the index's top bit is set. */
ALWAYS_INLINE vec vec_lookup(vec table, vec index) {
    return _mm256_shuffle_epi8(table, index);
}

ALWAYS_INLINE vec vec_load_halves(const uint8_t *low, const uint8_t *high) {
    return _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
}

ALWAYS_INLINE void vec_store_halves(uint8_t *low, uint8_t *high, vec value) {
    _mm256_storeu2_m128i((__m128i *)high, (__m128i *)low, value);
}

ALWAYS_INLINE void vec_store_low_half(uint8_t *to, vec value) {
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(value));
}

/* Byte by byte, the sum of this and all earlier bytes of the same half. */
ALWAYS_INLINE vec running_sums(vec value) {
    vec ones = vec_splat_u8(1);
    /* Hides the constant, which compilers would turn into four shifts and adds. */
    __asm__("" : "+x"(ones));
    vec sums = _mm256_mullo_epi32(value, ones);
    __m128i fourth = _mm_setr_epi8(-1, -1, -1, -1, 3, 3, 3, 3, -1, -1, -1, -1, 11, 11, 11, 11);
    __m128i eighth = _mm_setr_epi8(-1, -1, -1, -1, -1, -1, -1, -1, 7, 7, 7, 7, 7, 7, 7, 7);
    sums = vec_add_u8(sums, vec_lookup(sums, _mm256_broadcastsi128_si256(fourth)));
    return vec_add_u8(sums, vec_lookup(sums, _mm256_broadcastsi128_si256(eighth)));
}

/* Deals the bytes at *from to the lanes whose flag is 1, zeroes those where it is 0, and advances *from.
 * Reads up to VEC_BYTES bytes. On Zen 3 the sums are 1.6 times as fast as looking the shuffle up in tables.
 */
ALWAYS_INLINE vec vec_expand_flagged(const uint8_t **from, vec flags) {
    /* Sets the top bit of a lane without a flag, and takes its own flag from the sum of one with it. */
    vec change = vec_lookup(vec_splat_u16(0xFF80), flags);
    vec places = vec_add_u8(running_sums(flags), change);
    uint32_t bits = ~vec_top_bits(places);
    vec bytes = vec_load_halves(*from, *from + _mm_popcnt_u32(bits << 16));
    *from += _mm_popcnt_u32(bits);
    return vec_lookup(bytes, places);
}

/* Appends at `to` the bytes of `from` whose bits are set in `masks`, one for each of `n` vectors, and returns
 * the new end. Writes up to VEC_BYTES bytes past it. */
ALWAYS_INLINE uint8_t *vec_compress_store(uint8_t *to, const uint8_t *from, const uint32_t *masks, size_t n) {
    const uint8_t *low_rows = (const uint8_t *)hansa_lane_tables.gather_low;
    const uint8_t *high_rows = (const uint8_t *)hansa_lane_tables.gather_high;
    /* Integer work bounds this loop. The empty statements stop GCC 12 from adding to it, as it does when it
     * merges the two tables' addresses, or shifts by 4 where an add and a scaled index will do. */
    __asm__("" : "+r"(low_rows), "+r"(high_rows));
    UNROLLED
    for (size_t half = 0; half < 2 * n; half++) {
        size_t mask = load_le((const uint8_t *)masks + 2 * half, 2);
        size_t low = 2 * (mask & 255);
        size_t high = mask >> 8;
        high += high;
        __asm__("" : "+r"(low), "+r"(high));
        __m128i bytes = _mm_loadu_si128((const __m128i *)from + half);
        bytes = _mm_shuffle_epi8(bytes, _mm_load_si128((const __m128i *)(high_rows + 8 * high)));
        bytes = _mm_shuffle_epi8(bytes, _mm_load_si128((const __m128i *)(low_rows + 8 * low)));
        _mm_storeu_si128((__m128i *)to, bytes);
        to += _mm_popcnt_u64(mask);
    }
    return to;
}

/* Moving between elements and byte planes.
 *
 * AVX2 shuffles stay within 16-byte halves, so zip and unzip do too. vec_load_run() and vec_store_run() make
 * up for that: of a run of n vectors they put the first n * 16 bytes in the low halves and the rest in the
 * high halves, and planes then come out in their natural order. */
ALWAYS_INLINE void vec_load_run(const uint8_t *from, vec *run, size_t n) {
    UNROLLED
    for (size_t i = 0; i < n; i++)
        run[i] = vec_load_halves(from + 16 * i, from + 16 * (n + i));
}

/* `n` is even. */
ALWAYS_INLINE void vec_store_run(uint8_t *to, const vec *run, size_t n) {
    UNROLLED
    for (size_t i = 0; i < n; i += 2)
        vec_store(to + 16 * i, _mm256_permute2x128_si256(run[i], run[i + 1], 0x20));
    UNROLLED
    for (size_t i = 0; i < n; i += 2)
        vec_store(to + 16 * (n + i), _mm256_permute2x128_si256(run[i], run[i + 1], 0x31));
}

/* Takes units of 1, 2, 4 or 8 bytes from a and b in turn. */
ALWAYS_INLINE void vec_zip(vec a, vec b, size_t unit, vec *first, vec *second) {
    *first = unit == 1   ? _mm256_unpacklo_epi8(a, b)
             : unit == 2 ? _mm256_unpacklo_epi16(a, b)
             : unit == 4 ? _mm256_unpacklo_epi32(a, b)
                         : _mm256_unpacklo_epi64(a, b);
    *second = unit == 1   ? _mm256_unpackhi_epi8(a, b)
              : unit == 2 ? _mm256_unpackhi_epi16(a, b)
              : unit == 4 ? _mm256_unpackhi_epi32(a, b)
                          : _mm256_unpackhi_epi64(a, b);
}

/* The inverse of vec_zip(), for units of 1, 2 or 4 bytes. */
ALWAYS_INLINE void vec_unzip(vec first, vec second, size_t unit, vec *a, vec *b) {
    __m128i order = unit == 1   ? _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15)
                    : unit == 2 ? _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15)
                                : _mm_setr_epi8(0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15);
    first = _mm256_shuffle_epi8(first, _mm256_broadcastsi128_si256(order));
    second = _mm256_shuffle_epi8(second, _mm256_broadcastsi128_si256(order));
    *a = _mm256_unpacklo_epi64(first, second);
    *b = _mm256_unpackhi_epi64(first, second);
}

/* Loads VEC_BYTES elements of 2 or 4 bytes. Returns their top bytes, and gives the rest of each, back to
 * back, in width - 1 vectors. */
ALWAYS_INLINE vec vec_load_apart(const uint8_t *from, size_t width, vec *rest) {
    vec v[4];
    vec tops;
    if (width == 2) {
        vec_load_run(from, v, 2);
        vec_unzip(v[0], v[1], 1, &rest[0], &tops);
        return tops;
    }
    /* Each half becomes three words of rests and one of tops. Each vector's six words of rests then turn to
     * where they belong in the output, and its tops fill the two places left over. */
    __m128i order = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 3, 7, 11, 15);
    const vec turns[4] = {
        _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7), _mm256_setr_epi32(2, 4, 5, 6, 3, 7, 0, 1),
        _mm256_setr_epi32(5, 6, 3, 7, 0, 1, 2, 4), _mm256_setr_epi32(3, 7, 0, 1, 2, 4, 5, 6)};
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        v[i] = _mm256_permutevar8x32_epi32(
            vec_lookup(vec_load(from + i * VEC_BYTES), _mm256_broadcastsi128_si256(order)), turns[i]);
    rest[0] = _mm256_blend_epi32(v[0], v[1], 0xC0);
    rest[1] = _mm256_blend_epi32(v[1], v[2], 0xF0);
    rest[2] = _mm256_blend_epi32(v[2], v[3], 0xFC);
    tops =
        _mm256_blend_epi32(_mm256_blend_epi32(v[3], v[2], 0x0C), _mm256_blend_epi32(v[1], v[0], 0xC0), 0xF0);
    return _mm256_permute4x64_epi64(tops, 0x1B);
}

/* The inverse, from memory to `width` vectors. */
ALWAYS_INLINE void vec_load_together(const uint8_t *rest, const uint8_t *tops, size_t width, vec *elements) {
    if (width == 2) {
        vec_zip(_mm256_permute4x64_epi64(vec_load(rest), 0xD8),
                _mm256_permute4x64_epi64(vec_load(tops), 0xD8), 1, &elements[0], &elements[1]);
        return;
    }
    /* The high half is loaded four bytes early, so that the last load ends with the data. */
    vec order = _mm256_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1, 4, 5, 6, -1, 7, 8, 9,
                                 -1, 10, 11, 12, -1, 13, 14, 15, -1);
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        vec top =
            _mm256_slli_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(tops + 8 * i))), 24);
        elements[i] = vec_or(top, vec_lookup(vec_load_halves(rest + 24 * i, rest + 24 * i + 8), order));
    }
}

#endif
