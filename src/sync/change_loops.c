#include "sync/kernels.h"

#include "simd/loops.h"

#include <assert.h>

/* So many gaps go into one word, which has room for them beside what is left of a byte. */
ALWAYS_INLINE void pack_lows(const uint32_t *gaps, size_t count, unsigned low_bits, uint8_t *lows,
                             size_t group) {
    uint64_t word = 0;
    size_t used = 0;
    for (size_t i = 0; i < count; i += group) {
        uint64_t joined = 0;
        UNROLLED
        for (size_t j = group; j--;)
            joined = joined << low_bits | (gaps[i + j] & ((1U << low_bits) - 1));
        word |= joined << used;
        used += group * low_bits;
        store_le(lows, word, 8);
        lows += used / 8;
        word >>= used & ~(size_t)7;
        used %= 8;
    }
}

static void code_lows(const uint32_t *gaps, size_t count, unsigned low_bits, uint8_t *lows) {
    if (low_bits <= 7)
        pack_lows(gaps, count, low_bits, lows, 8);
    else
        pack_lows(gaps, count, low_bits, lows, 2);
}

static void find_gaps(const uint32_t *places, size_t count, uint32_t *restrict gaps) {
    gaps[0] = places[0];
    for (size_t i = 1; i < count; i++)
        gaps[i] = places[i] - places[i - 1] - 1;
}

static size_t spell_highs(const uint32_t *gaps, size_t count, unsigned low_bits, uint8_t *restrict bits) {
    size_t zeros = 0;
    for (size_t i = 0; i < count; i++) {
        zeros += gaps[i] >> low_bits;
        bits[zeros + i] = 1;
    }
    return zeros + count;
}

/* The product gathers the low bit of each byte in its top byte. */
static void pack_bits(const uint8_t *bits, size_t size, uint8_t *restrict out) {
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(load_le(bits + 8 * i, 8) * 0x0102040810204080 >> 56);
}

/* One byte for each bit first, since setting bits in a word makes a long chain. */
static size_t code_places(const uint32_t *places, size_t count, unsigned low_bits, uint8_t *work,
                          uint8_t *out) {
    uint32_t *gaps = (uint32_t *)work;
    uint8_t *bits = (uint8_t *)(gaps + count + RICE_GROUP);
    find_gaps(places, count, gaps);
    memset(gaps + count, 0, RICE_GROUP * sizeof *gaps + most_high_bits(places, count, low_bits));
    size_t high_size = divide_up(spell_highs(gaps, count, low_bits, bits), 8);
    pack_bits(bits, high_size, out);
    code_lows(gaps, count, low_bits, out + high_size);
    return high_size;
}

static size_t count_ones(const uint64_t *words, size_t count) {
    size_t ones = 0;
    for (size_t i = 0; i < count; i++)
        ones += (size_t)__builtin_popcountll(words[i]);
    return ones;
}

ALWAYS_INLINE void join_groups(uint32_t *places, size_t count, unsigned low_bits, const uint8_t *lows,
                               uint64_t *low_sum, size_t group) {
    uint32_t mask = (1U << low_bits) - 1;
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        places[i] = ((places[i] - (uint32_t)i) << low_bits) + (uint32_t)i;
    for (size_t i = 0, bit = 0; i < count; i += group, bit += group * low_bits) {
        uint64_t word = load_le(lows + bit / 8, 8) >> bit % 8;
        UNROLLED
        for (size_t j = 0; j < group; j++, word >>= low_bits) {
            sum += word & mask;
            places[i + j] += (uint32_t)sum;
        }
    }
    *low_sum = sum;
}

static uint64_t join_places(uint32_t *places, size_t count, unsigned low_bits, const uint8_t *lows) {
    uint64_t high_sum = places[count - 1] - (count - 1);
    uint64_t low_sum = 0;
    memset(places + count, 0, RICE_GROUP * sizeof *places);
    if (low_bits <= 7)
        join_groups(places, count, low_bits, lows, &low_sum, 8);
    else
        join_groups(places, count, low_bits, lows, &low_sum, 2);
    return (high_sum << low_bits) + low_sum + count - 1;
}

ALWAYS_INLINE void pick_with(change_cursor *to, size_t count, size_t first, const uint8_t *given,
                             uint8_t *held, size_t width) {
    change_cursor next = *to;
    for (size_t i = 0; i < count; i++) {
        size_t at = *next.places * width;
        *next.places++ += (uint32_t)first;
        uint64_t value = load_le(given + at, width);
        next.old_values = store_le(next.old_values, load_le(held + at, width), width);
        next.values = store_le(next.values, value, width);
        store_le(held + at, value, width);
    }
    *to = next;
}

static void pick(change_cursor *to, size_t count, size_t first, const uint8_t *given, uint8_t *held,
                 size_t width) {
    assert(is_word_width(width));
    WITH_CONSTANT_WIDTH(width, pick_with, to, count, first, given, held);
}

ALWAYS_INLINE void patch_with(change_cursor *from, size_t first, size_t end, uint8_t *block, bool adds,
                              size_t width) {
    change_cursor next = *from;
    for (size_t place; (place = *next.places) < end; next.places++, next.values += width) {
        uint8_t *element = block + (place - first) * width;
        uint64_t old = load_le(element, width);
        next.old_values = store_le(next.old_values, old, width);
        store_le(element, load_le(next.values, width) + (adds ? old : 0), width);
    }
    *from = next;
}

static void patch(change_cursor *from, size_t first, size_t end, uint8_t *block, bool adds, size_t width) {
    assert(is_word_width(width));
    if (adds)
        WITH_CONSTANT_WIDTH(width, patch_with, from, first, end, block, true);
    else
        WITH_CONSTANT_WIDTH(width, patch_with, from, first, end, block, false);
}

const sync_loops ISA_NAME(hansa_sync_loops) = {code_places, count_ones, join_places, pick, patch};
