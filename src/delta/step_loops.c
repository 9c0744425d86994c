#include "delta/kernels.h"

#include "simd/loops.h"

#include <assert.h>

/* flip() turns two's complement into sign and magnitude, and back. The least integer stays as it is. */
#define DEFINE_LOOPS(bits)                                                                                   \
    static uint##bits##_t flip##bits(uint##bits##_t value) {                                                 \
        uint##bits##_t sign = (uint##bits##_t)1 << ((bits)-1);                                               \
        return value & sign ? (uint##bits##_t)(-value | sign) : value;                                       \
    }                                                                                                        \
    static void subtract##bits(const lane##bits *data, const lane##bits *base, size_t count,                 \
                               lane##bits *restrict steps) {                                                 \
        for (size_t i = 0; i < count; i++) {                                                                 \
            uint##bits##_t step = flip##bits((uint##bits##_t)(data[i] - base[i]));                           \
            steps[i] = (uint##bits##_t)(step << 1 | step >> ((bits)-1));                                     \
        }                                                                                                    \
    }                                                                                                        \
    static void unfold##bits(lane##bits *steps, size_t count) {                                              \
        for (size_t i = 0; i < count; i++)                                                                   \
            steps[i] = flip##bits((uint##bits##_t)(steps[i] >> 1 | steps[i] << ((bits)-1)));                 \
    }                                                                                                        \
    static void add##bits(lane##bits *restrict data, const lane##bits *addends, size_t count) {              \
        for (size_t i = 0; i < count; i++)                                                                   \
            data[i] += addends[i];                                                                           \
    }

DEFINE_LOOPS(8)
DEFINE_LOOPS(16)
DEFINE_LOOPS(32)
DEFINE_LOOPS(64)

#define BY_WIDTH(width, name, ...)                                                                           \
    ((width) == 1   ? name##8(__VA_ARGS__)                                                                   \
     : (width) == 2 ? name##16(__VA_ARGS__)                                                                  \
     : (width) == 4 ? name##32(__VA_ARGS__)                                                                  \
                    : name##64(__VA_ARGS__))

static void subtract(const uint8_t *data, const uint8_t *base, size_t count, size_t width, uint8_t *steps) {
    assert(is_word_width(width));
    BY_WIDTH(width, subtract, (const void *)data, (const void *)base, count, (void *)steps);
}

static void unfold(uint8_t *steps, size_t count, size_t width) {
    assert(is_word_width(width));
    BY_WIDTH(width, unfold, (void *)steps, count);
}

static void add(uint8_t *data, const uint8_t *addends, size_t count, size_t width) {
    assert(is_word_width(width));
    BY_WIDTH(width, add, (void *)data, (const void *)addends, count);
}

static void copy(uint8_t *restrict to, const uint8_t *from, size_t size) {
    size_t at = 0;
    for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
        fetch_later_pages(from + at);
        memcpy(to + at, from + at, CACHE_LINE);
    }
    memcpy(to + at, from + at, size - at);
}

/* Four at a time, wanted or not, so that sparse marks leave no branch to mispredict. */
static size_t list_marks(const uint64_t *marks, size_t words, uint32_t *places) {
    size_t count = 0;
    for (size_t word = 0; word < words; word++) {
        uint64_t left = marks[word];
        uint32_t *next = places + count;
        count += (size_t)__builtin_popcountll(left);
        do {
            UNROLLED
            for (size_t i = 0; i < 4; i++, left &= left - 1)
                *next++ = (uint32_t)word * MARKS_PER_WORD + (uint32_t)__builtin_ctzll(left | 1ULL << 63);
        } while (left);
    }
    return count;
}

const step_loops ISA_NAME(hansa_step_loops) = {subtract, unfold, add, copy, list_marks};
