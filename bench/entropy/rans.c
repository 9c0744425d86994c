/* rANS in 32 lanes of AVX2: 12-bit probabilities, and states of 31 bits that take 16 at a time. */
#include "coder.h"

#include "core/bytes.h"

#include <immintrin.h>

enum { PRECISION = 12, TOTAL = 1 << PRECISION, LOWEST_STATE = 1 << 15, VECTORS = 4, LANES = 8 * VECTORS };

static uint32_t shares[256]; /* the start of a symbol's range, and in the high half its length */
static uint32_t to_front[256][8];
static uint32_t from_front[256][8];
static size_t coded_start;

static __attribute__((constructor)) void fill_permutations(void) {
    for (unsigned mask = 0; mask < 256; mask++) {
        for (uint32_t lane = 0, count = 0; lane < 8; lane++) {
            if (mask >> lane & 1) {
                /* The encoder writes backwards, so its chosen lanes go to the top. */
                to_front[mask][8 - (unsigned)__builtin_popcount(mask) + count] = lane;
                from_front[mask][lane] = count++;
            }
        }
    }
}

static void find_shares(const exponent_chunk *chunk) {
    uint32_t lengths[256];
    uint32_t sum = 0;
    unsigned commonest = 0;
    for (unsigned symbol = 0; symbol < 256; symbol++) {
        uint32_t count = chunk->counts[0][symbol] + chunk->counts[1][symbol];
        lengths[symbol] = count ? (uint32_t)max_u64((count * TOTAL + SYMBOLS / 2) / SYMBOLS, 1) : 0;
        sum += lengths[symbol];
        commonest = lengths[symbol] > lengths[commonest] ? symbol : commonest;
    }
    lengths[commonest] += TOTAL - sum;
    for (uint32_t symbol = 0, start = 0; symbol < 256; start += lengths[symbol++])
        shares[symbol] = start | lengths[symbol] << 16;
}

ALWAYS_INLINE __m256i permute(__m256i values, const uint32_t *order) {
    return _mm256_permutevar8x32_epi32(values, _mm256_loadu_si256((const __m256i *)order));
}

ALWAYS_INLINE __m256i put_symbols(__m256i state, const uint8_t *symbols, uint8_t **out) {
    __m256i low = _mm256_set1_epi32(0xFFFF);
    __m256i share = _mm256_i32gather_epi32(
        (const int *)shares, _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)symbols)), 4);
    __m256i length = _mm256_srli_epi32(share, 16);
    __m256i fits = _mm256_cmpgt_epi32(length, _mm256_srli_epi32(state, 31 - PRECISION));
    unsigned full = 255 ^ (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(fits));
    __m256i words = permute(_mm256_and_si256(state, low), to_front[full]);
    _mm_storeu_si128((__m128i *)*out - 1,
                     _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
    *out -= 2 * (size_t)__builtin_popcount(full);
    state = _mm256_blendv_epi8(_mm256_srli_epi32(state, 16), state, fits);
    /* The rounded quotient is the true one or one more. */
    __m256i quotient =
        _mm256_cvtps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(state), _mm256_cvtepi32_ps(length)));
    __m256i remainder = _mm256_sub_epi32(state, _mm256_mullo_epi32(quotient, length));
    __m256i over = _mm256_srai_epi32(remainder, 31);
    remainder = _mm256_add_epi32(remainder, _mm256_and_si256(over, length));
    return _mm256_add_epi32(_mm256_slli_epi32(_mm256_add_epi32(quotient, over), PRECISION),
                            _mm256_add_epi32(remainder, _mm256_and_si256(share, low)));
}

static size_t encode(const exponent_chunk *chunk, uint8_t *coded) {
    find_shares(chunk);
    __m256i states[VECTORS];
    for (size_t v = 0; v < VECTORS; v++)
        states[v] = _mm256_set1_epi32(LOWEST_STATE);
    uint8_t *end = coded + CODED_CAPACITY - sizeof(__m128i);
    uint8_t *out = end;
    for (size_t at = SYMBOLS; at; at -= LANES) {
        UNROLLED
        for (size_t v = 1; v <= VECTORS; v++)
            states[VECTORS - v] = put_symbols(states[VECTORS - v], chunk->exponents + at - 8 * v, &out);
    }
    out -= sizeof states;
    memcpy(out, states, sizeof states);
    coded_start = (size_t)(out - coded);
    return (size_t)(end - out);
}

ALWAYS_INLINE __m256i take_symbols(__m256i *state, const uint32_t *slots, const uint8_t **in) {
    __m256i low = _mm256_set1_epi32(TOTAL - 1);
    __m256i slot = _mm256_i32gather_epi32((const int *)slots, _mm256_and_si256(*state, low), 4);
    __m256i length = _mm256_and_si256(_mm256_srli_epi32(slot, 8), low);
    __m256i next = _mm256_add_epi32(_mm256_mullo_epi32(_mm256_srli_epi32(*state, PRECISION), length),
                                    _mm256_srli_epi32(slot, 20));
    __m256i hungry = _mm256_cmpgt_epi32(_mm256_set1_epi32(LOWEST_STATE), next);
    unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(hungry));
    __m256i words = permute(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)*in)), from_front[mask]);
    *in += 2 * (size_t)__builtin_popcount(mask);
    *state = _mm256_blendv_epi8(next, _mm256_or_si256(_mm256_slli_epi32(next, 16), words), hungry);
    return _mm256_and_si256(slot, _mm256_set1_epi32(255));
}

static void decode(const exponent_chunk *chunk, const uint8_t *coded, uint8_t *out) {
    static uint32_t slots[TOTAL];
    (void)chunk;
    for (uint32_t symbol = 0; symbol < 256; symbol++)
        for (uint32_t i = 0, length = shares[symbol] >> 16; i < length; i++)
            slots[(shares[symbol] & 0xFFFF) + i] = symbol | length << 8 | i << 20;
    __m256i states[VECTORS];
    memcpy(states, coded + coded_start, sizeof states);
    const uint8_t *in = coded + coded_start + sizeof states;
    for (size_t at = 0; at < SYMBOLS; at += LANES) {
        __m256i symbols[VECTORS];
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            symbols[v] = take_symbols(&states[v], slots, &in);
        __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(symbols[0], symbols[1]),
                                            _mm256_packus_epi32(symbols[2], symbols[3]));
        _mm256_storeu_si256((__m256i *)(out + at),
                            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
}

const coder rans_coder = {"rANS, 32 lanes of AVX2", encode, decode};
