/* The operations of "simd/widest.h" in 64 bytes. The AVX2 headers say what each does. */
#ifndef HANSA_SIMD_AVX512_WIDEST_H
#define HANSA_SIMD_AVX512_WIDEST_H

#include "core/bytes.h"

#include <assert.h>
#include <immintrin.h>

#define ISA_NAME(name) name##_avx512

typedef __m512i vec;
enum { VEC_BYTES = 64, VEC_STREAM_ALIGNMENT = 16 };

#define LANEWISE(name, operation)                                                                            \
    ALWAYS_INLINE vec name(vec a, vec b) {                                                                   \
        return _mm512_##operation(a, b);                                                                     \
    }
#define ON_SINGLES(name, operation)                                                                          \
    ALWAYS_INLINE vec name(vec a, vec b) {                                                                   \
        return _mm512_castps_si512(_mm512_##operation(_mm512_castsi512_ps(a), _mm512_castsi512_ps(b)));      \
    }
/* Compilers differ in the type of the count, but not in what they make of the operators. */
#define SHIFT(name, lane, shift)                                                                             \
    ALWAYS_INLINE vec name(vec value, unsigned bits) {                                                       \
        typedef lane lanes __attribute__((vector_size(VEC_BYTES)));                                          \
        return (vec)((lanes)value shift(lane) bits);                                                         \
    }

LANEWISE(vec_and, and_si512)
LANEWISE(vec_or, or_si512)
LANEWISE(vec_xor, xor_si512)
LANEWISE(vec_add_u8, add_epi8)
LANEWISE(vec_sub_u8, sub_epi8)
LANEWISE(vec_add_saturated_u8, adds_epu8)
LANEWISE(vec_sub_saturated_u8, subs_epu8)
LANEWISE(vec_max_u8, max_epu8)
LANEWISE(vec_min_u8, min_epu8)
LANEWISE(vec_average_u8, avg_epu8)
LANEWISE(vec_lookup, shuffle_epi8)
LANEWISE(vec_add_u16, add_epi16)
LANEWISE(vec_sub_u16, sub_epi16)
LANEWISE(vec_sub_saturated_u16, subs_epu16)
LANEWISE(vec_max_u16, max_epu16)
LANEWISE(vec_min_u16, min_epu16)
LANEWISE(vec_multiply_rounded_i16, mulhrs_epi16)
LANEWISE(vec_multiply_low_u16, mullo_epi16)
LANEWISE(vec_pack_unsigned_i16, packus_epi16)
LANEWISE(vec_add_u32, add_epi32)
LANEWISE(vec_sub_u32, sub_epi32)
LANEWISE(vec_max_u32, max_epu32)
ON_SINGLES(vec_plus_f32, add_ps)
ON_SINGLES(vec_multiply_f32, mul_ps)
ON_SINGLES(vec_divide_f32, div_ps)
SHIFT(vec_shift_left_u16, uint16_t, <<)
SHIFT(vec_shift_right_u16, uint16_t, >>)
SHIFT(vec_shift_left_u32, uint32_t, <<)
SHIFT(vec_shift_right_u32, uint32_t, >>)

ALWAYS_INLINE vec vec_load(const uint8_t *from) {
    return _mm512_loadu_si512(from);
}

ALWAYS_INLINE void vec_store(uint8_t *to, vec value) {
    _mm512_storeu_si512(to, value);
}

ALWAYS_INLINE void stream_half_loosely(uint8_t *to, __m256i half) {
    _mm_stream_si128((__m128i *)to, _mm256_castsi256_si128(half));
    _mm_stream_si128((__m128i *)to + 1, _mm256_extracti128_si256(half, 1));
}

ALWAYS_INLINE void vec_stream_loosely(uint8_t *to, vec value) {
    stream_half_loosely(to, _mm512_castsi512_si256(value));
    stream_half_loosely(to + VEC_BYTES / 2, _mm512_extracti64x4_epi64(value, 1));
}

/* On Zen 5 a pass that only reads is a tenth faster at this distance than at half of it. */
ALWAYS_INLINE void fetch_only_input(const uint8_t *from) {
    fetch_ahead(from, 8192);
}

ALWAYS_INLINE vec vec_zero(void) {
    return _mm512_setzero_si512();
}

ALWAYS_INLINE vec vec_settle(vec value) {
    __asm__("" : "+v"(value));
    return value;
}

ALWAYS_INLINE bool vec_is_zero(vec value) {
    return !_mm512_test_epi64_mask(value, value);
}

ALWAYS_INLINE vec vec_splat_u8(unsigned value) {
    return _mm512_set1_epi8((char)value);
}

ALWAYS_INLINE vec vec_splat_u16(unsigned value) {
    return _mm512_set1_epi16((short)value);
}

ALWAYS_INLINE vec vec_splat_u32(uint32_t value) {
    return _mm512_set1_epi32((int)value);
}

ALWAYS_INLINE vec vec_and_not(vec a, vec b) {
    return _mm512_andnot_si512(b, a);
}

ALWAYS_INLINE vec vec_absolute_i8(vec value) {
    return _mm512_abs_epi8(value);
}

ALWAYS_INLINE vec vec_greater_i16(vec a, vec b) {
    return _mm512_movm_epi16(_mm512_cmpgt_epi16_mask(a, b));
}

ALWAYS_INLINE vec vec_greater_i32(vec a, vec b) {
    return _mm512_movm_epi32(_mm512_cmpgt_epi32_mask(a, b));
}

ALWAYS_INLINE vec vec_equal(vec a, vec b, size_t width) {
    return width == 1   ? _mm512_movm_epi8(_mm512_cmpeq_epi8_mask(a, b))
           : width == 2 ? _mm512_movm_epi16(_mm512_cmpeq_epi16_mask(a, b))
           : width == 4 ? _mm512_movm_epi32(_mm512_cmpeq_epi32_mask(a, b))
                        : _mm512_movm_epi64(_mm512_cmpeq_epi64_mask(a, b));
}

ALWAYS_INLINE vec vec_select_by_top_bit(vec selector, vec clear, vec set) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(selector), clear, set);
}

ALWAYS_INLINE vec vec_load_table(const uint8_t *table) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
}

#define VEC_HAS_LOOKUP_128
ALWAYS_INLINE vec vec_lookup_128(const uint8_t *table, vec index) {
    return _mm512_permutex2var_epi8(vec_load(table), index, vec_load(table + VEC_BYTES));
}

ALWAYS_INLINE vec vec_pack_signed(vec first, vec second, size_t width) {
    return width == 2 ? _mm512_packs_epi16(first, second) : _mm512_packs_epi32(first, second);
}

/* Words of a 4 by 4 matrix, transposed. */
ALWAYS_INLINE vec turn_words(vec value) {
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
                                    value);
}

ALWAYS_INLINE vec vec_order_packed(vec value, unsigned rounds) {
    return rounds == 1 ? _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), value)
                       : turn_words(value);
}

ALWAYS_INLINE vec vec_order_for_zips(vec value, unsigned rounds) {
    return rounds == 1 ? _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), value)
                       : turn_words(value);
}

#define BY_UNIT(operation, unit, a, b)                                                                       \
    ((unit) == 1   ? operation##8(a, b)                                                                      \
     : (unit) == 2 ? operation##16(a, b)                                                                     \
     : (unit) == 4 ? operation##32(a, b)                                                                     \
                   : operation##64(a, b))

ALWAYS_INLINE void vec_zip(vec a, vec b, size_t unit, vec *first, vec *second) {
    *first = BY_UNIT(_mm512_unpacklo_epi, unit, a, b);
    *second = BY_UNIT(_mm512_unpackhi_epi, unit, a, b);
}

ALWAYS_INLINE __m256i load_half(const uint8_t *from) {
    return _mm256_loadu_si256((const __m256i *)from);
}

/* Only from unsigned bytes to lanes of 2. */
ALWAYS_INLINE vec vec_load_widened(const uint8_t *from, size_t narrow, size_t width, bool is_signed) {
    assert(narrow == 1 && width == 2 && !is_signed);
    (void)narrow, (void)width, (void)is_signed;
    return _mm512_cvtepu8_epi16(load_half(from));
}

ALWAYS_INLINE vec vec_load_f16(const uint8_t *from) {
    return _mm512_castps_si512(_mm512_cvtph_ps(load_half(from)));
}

ALWAYS_INLINE vec vec_round_to_f16(vec first, vec second) {
    /* Without optimisation, GCC 12's unmasked form sets off -Wsign-conversion. */
    __m256i low = _mm512_maskz_cvtps_ph(UINT16_MAX, _mm512_castsi512_ps(first), _MM_FROUND_TO_NEAREST_INT);
    __m256i high = _mm512_maskz_cvtps_ph(UINT16_MAX, _mm512_castsi512_ps(second), _MM_FROUND_TO_NEAREST_INT);
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

ALWAYS_INLINE vec vec_add_product_f32(vec sum, vec a, vec b) {
    return _mm512_castps_si512(
        _mm512_fmadd_ps(_mm512_castsi512_ps(a), _mm512_castsi512_ps(b), _mm512_castsi512_ps(sum)));
}

/* Adds to each float32 the two products of the bfloat16 in its lane. Subnormal inputs and results count as
 * zero. Not every CPU of this level has AVX512_BF16, so the compiler is not told of it, and the caller must
 * check. */
#define VEC_HAS_PAIR_PRODUCTS
ALWAYS_INLINE vec vec_add_pair_products_bf16(vec sum, vec a, vec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

ALWAYS_INLINE vec vec_truncate_or_overflow_f32(vec singles) {
    return _mm512_cvttps_epi32(_mm512_castsi512_ps(singles));
}

ALWAYS_INLINE vec vec_weigh_halves(vec value, vec weights, size_t width) {
    return width == 2 ? _mm512_maddubs_epi16(value, weights) : _mm512_madd_epi16(value, weights);
}

ALWAYS_INLINE vec vec_mix_halves_u32(vec low, vec high) {
    return _mm512_mask_blend_epi16(0xAAAAAAAA, low, high);
}

ALWAYS_INLINE vec vec_load_repeated_u32(const uint8_t *from, size_t repeats) {
    if (repeats >= 16)
        return _mm512_castps_si512(_mm512_set1_ps(*(const loose_float *)from));
    vec words = repeats == 2   ? _mm512_castsi256_si512(load_half(from))
                : repeats == 4 ? vec_load_table(from)
                               : _mm512_set1_epi64((long long)load_le(from, 8));
    vec lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_permutexvar_epi32(vec_shift_right_u32(lanes, (unsigned)__builtin_ctzll(repeats)), words);
}

ALWAYS_INLINE void vec_deal_parts(vec first, vec second, vec *even, vec *odd) {
    *even = _mm512_shuffle_i64x2(first, second, 0x88);
    *odd = _mm512_shuffle_i64x2(first, second, 0xDD);
}

ALWAYS_INLINE void vec_zip_parts(vec a, vec b, vec *first, vec *second) {
    *first = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), b);
    *second = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), b);
}

ALWAYS_INLINE vec vec_load_tables(const uint8_t *tables, size_t stride, const uint8_t *picks,
                                  size_t repeats) {
    vec all = vec_load_table(tables + picks[0] * stride);
    size_t count = 4 / repeats;
    UNROLLED
    for (size_t i = 1; i < count; i++)
        all = _mm512_mask_broadcast_i32x4(all, (__mmask16)(0xFFFFU << 4 * i * repeats),
                                          _mm_loadu_si128((const __m128i *)(tables + picks[i] * stride)));
    return all;
}

ALWAYS_INLINE uint32_t vec_largest_u32(vec value) {
    return _mm512_reduce_max_epu32(value);
}

ALWAYS_INLINE uint32_t vec_keep_where_zero(vec *value, vec test, size_t width) {
    if (width == 4) {
        __mmask16 stays = _mm512_testn_epi32_mask(test, test);
        *value = _mm512_maskz_mov_epi32(stays, *value);
        return stays;
    }
    __mmask8 stays = _mm512_testn_epi64_mask(test, test);
    *value = _mm512_maskz_mov_epi64(stays, *value);
    return stays;
}

ALWAYS_INLINE vec vec_load_triples(const uint8_t *from) {
    vec parts = _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11),
                                         _mm512_inserti32x4(_mm512_castsi256_si512(load_half(from)),
                                                            _mm_loadu_si128((const __m128i *)from + 2), 2));
    return vec_lookup(
        parts, _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11)));
}

ALWAYS_INLINE void vec_store_triples(uint8_t *to, vec first, vec second, bool streams) {
    vec order = _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
    second = vec_lookup(second, order);
    vec whole = _mm512_permutex2var_epi32(
        vec_lookup(first, order), _mm512_setr_epi32(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20),
        second);
    __m256i half = _mm512_castsi512_si256(_mm512_permutexvar_epi32(
        _mm512_setr_epi32(5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0, 0, 0, 0, 0), second));
    if (streams) {
        vec_stream_loosely(to, whole);
        stream_half_loosely(to + VEC_BYTES, half);
    } else {
        vec_store(to, whole);
        _mm256_storeu_si256((__m256i *)(to + VEC_BYTES), half);
    }
}

#endif
