/* Sixteen lanes to a vector, and words dealt by one instruction. */
#include "scale_model/heads.h"

#include "simd/vector.h"

enum { WIDE_LANES = WIDE_BYTES / 4, WIDE_VECTORS = RANS_LANES / WIDE_LANES };

ALWAYS_INLINE wide_vec low_bits(wide_vec lanes, int count) {
    return _mm512_and_si512(lanes, _mm512_set1_epi32(count - 1));
}

ALWAYS_INLINE wide_vec load_wide_words(const void *words) {
    return _mm512_cvtepu16_epi32(vec_load(words));
}

ALWAYS_INLINE __m128i take_symbols(wide_vec *state, wide_vec contexts, const uint32_t *slots,
                                   const uint8_t **words) {
    wide_vec table = _mm512_slli_epi32(low_bits(contexts, TABLE_COUNT), RANS_BITS);
    wide_vec slot = _mm512_i32gather_epi32(_mm512_or_si512(table, low_bits(*state, RANS_TOTAL)), slots, 4);
    wide_vec high = _mm512_srli_epi32(*state, RANS_BITS);
    wide_vec next =
        _mm512_add_epi32(_mm512_mullo_epi32(high, low_bits(_mm512_srli_epi32(slot, 8), RANS_TOTAL)),
                         _mm512_add_epi32(high, _mm512_srli_epi32(slot, 20)));
    __mmask16 hungry = _mm512_cmplt_epi32_mask(next, _mm512_set1_epi32(RANS_LOWEST_STATE));
    *state = _mm512_or_si512(_mm512_mask_slli_epi32(next, hungry, next, 16),
                             _mm512_maskz_expand_epi32(hungry, load_wide_words(*words)));
    *words += 2 * (size_t)_mm_popcnt_u32(hungry);
    return _mm512_cvtepi32_epi8(low_bits(slot, SYMBOL_COUNT));
}

static const uint8_t *decode(const uint8_t *words, const uint16_t *contexts, size_t count,
                             const uint32_t *slots, uint32_t states[RANS_LANES], uint8_t *symbols) {
    size_t done = 0;
    wide_vec lanes[WIDE_VECTORS] = {_mm512_loadu_si512(states), _mm512_loadu_si512(states + WIDE_LANES)};
    while (count - done >= RANS_LANES) {
        UNROLLED
        for (size_t v = 0; v < WIDE_VECTORS; v++, done += WIDE_LANES)
            _mm_storeu_si128((__m128i *)(symbols + done),
                             take_symbols(&lanes[v], load_wide_words(contexts + done), slots, &words));
    }
    _mm512_storeu_si512(states, lanes[0]);
    _mm512_storeu_si512(states + WIDE_LANES, lanes[1]);
    return hansa_rans_kernels_scalar.decode(words, contexts + done, count - done, slots, states,
                                            symbols + done);
}

const rans_kernels ISA_NAME(hansa_rans_kernels) = {decode};
