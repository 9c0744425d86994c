/* Huffman in four streams. It encodes two symbols with each look-up, and decodes up to six. */
#include "coder.h"

#include "core/bytes.h"

#include <stdbool.h>

enum {
    LONGEST = 11,
    STREAMS = 4,
    SHARE = SYMBOLS / STREAMS,
    STREAM_ROOM = CODED_CAPACITY / STREAMS,
    MOST_AT_ONCE = 6
};

static struct {
    unsigned count;
    uint8_t symbols[256];
    uint8_t lengths[256];
    uint32_t codes[256]; /* first bit lowest */
} code;

/* Returns the longest length. */
static unsigned find_lengths(const exponent_chunk *chunk, uint32_t least_weight) {
    uint32_t weights[256];
    unsigned trees[256];
    code.count = 0;
    for (unsigned symbol = 0; symbol < 256; symbol++) {
        uint32_t count = chunk->counts[0][symbol] + chunk->counts[1][symbol];
        if (!count)
            continue;
        weights[code.count] = (uint32_t)max_u64(count, least_weight);
        trees[code.count] = code.count;
        code.lengths[code.count] = 0;
        code.codes[code.count] = 0;
        code.symbols[code.count++] = (uint8_t)symbol;
    }
    unsigned longest = 0;
    for (unsigned merges = 1; merges < code.count; merges++) {
        unsigned lightest[2] = {0, 0};
        uint32_t sum = 0;
        for (unsigned side = 0; side < 2; side++) {
            for (unsigned i = 1; i < code.count; i++)
                lightest[side] = weights[i] < weights[lightest[side]] ? i : lightest[side];
            sum += weights[lightest[side]];
            weights[lightest[side]] = UINT32_MAX;
        }
        weights[lightest[0]] = sum;
        for (unsigned i = 0; i < code.count; i++) {
            if (trees[i] != lightest[0] && trees[i] != lightest[1])
                continue;
            code.codes[i] = code.codes[i] << 1 | (trees[i] == lightest[1]);
            longest = (unsigned)max_u64(longest, ++code.lengths[i]);
            trees[i] = lightest[0];
        }
    }
    return longest;
}

static size_t encode(const exponent_chunk *chunk, uint8_t *coded) {
    static uint32_t pairs[1 << 16];
    for (uint32_t least = SYMBOLS >> (LONGEST + 1); find_lengths(chunk, least) > LONGEST;)
        least += least / 4;
    for (unsigned a = 0; a < code.count; a++)
        for (unsigned b = 0; b < code.count; b++)
            pairs[code.symbols[a] | code.symbols[b] << 8] = (code.codes[a] | code.codes[b] << code.lengths[a])
                                                                << 8 |
                                                            (uint32_t)(code.lengths[a] + code.lengths[b]);
    size_t size = 0;
    for (size_t stream = 0; stream < STREAMS; stream++) {
        const uint8_t *in = chunk->exponents + stream * SHARE;
        uint8_t *out = coded + stream * STREAM_ROOM;
        uint64_t held = 0;
        unsigned bits = 0;
        for (size_t i = 0; i < SHARE; i += 4) {
            uint64_t first = pairs[load_le(in + i, 2)];
            uint64_t second = pairs[load_le(in + i + 2, 2)];
            held |= (first >> 8 | second >> 8 << (first & 63)) << bits;
            bits += (uint8_t)(first + second);
            store_le(out, held, 8);
            out += bits / 8;
            held >>= bits & 56;
            bits %= 8;
        }
        size += (size_t)(out - (coded + stream * STREAM_ROOM)) + 1;
    }
    return size;
}

/* An entry holds the bits used in its low byte, then up to six symbols, and their number in its top byte.
 * The table for n bits starts at entry 2^n, and is built from the shorter ones. */
static uint64_t tables[2 << LONGEST];

static void fill_tables(void) {
    for (unsigned bits = 1; bits <= LONGEST; bits++) {
        uint64_t *table = tables + (1U << bits);
        memset(table, 0, sizeof *table << bits);
        for (unsigned i = 0; i < code.count; i++) {
            unsigned length = code.lengths[i];
            uint64_t first = length | (uint64_t)code.symbols[i] << 8 | 1ULL << 56;
            for (size_t rest = 0; length <= bits && rest < 1U << (bits - length); rest++) {
                uint64_t after = tables[(1U << (bits - length)) + rest];
                bool fits = after >> 56 < MOST_AT_ONCE;
                table[code.codes[i] | rest << length] =
                    first + (fits ? (after & 0xFF000000000000FF) + ((after & 0xFFFFFFFFFF00) << 8) : 0);
            }
        }
    }
}

static void decode(const exponent_chunk *chunk, const uint8_t *coded, uint8_t *out) {
    enum { STEPS_PER_LOAD = 5, MARGIN = STEPS_PER_LOAD * MOST_AT_ONCE + 8 };
    (void)chunk;
    fill_tables();
    const uint64_t *steps = tables + (1U << LONGEST);
    size_t positions[STREAMS];
    uint8_t *ends[STREAMS];
    for (size_t s = 0; s < STREAMS; s++) {
        positions[s] = 8 * s * STREAM_ROOM;
        ends[s] = out + s * SHARE;
    }
    for (;;) {
        size_t room = SHARE;
        for (size_t s = 0; s < STREAMS; s++)
            room = min_u64(room, (size_t)(out + (s + 1) * SHARE - ends[s]));
        if (room < MARGIN)
            break;
        for (size_t round = room / MARGIN; round; round--) {
            uint64_t held[STREAMS];
            /* A marker bit above the data tells afterwards how many bits were used. */
            for (size_t s = 0; s < STREAMS; s++)
                held[s] = load_le(coded + positions[s] / 8, 8) >> positions[s] % 8 | 1ULL << 63;
            UNROLLED
            for (size_t i = 0; i < (size_t)STEPS_PER_LOAD * STREAMS; i++) {
                uint64_t step = steps[held[i % STREAMS] % (1 << LONGEST)];
                held[i % STREAMS] >>= step & 63;
                store_le(ends[i % STREAMS], step >> 8, 8);
                ends[i % STREAMS] += step >> 56;
            }
            for (size_t s = 0; s < STREAMS; s++)
                positions[s] += (size_t)__builtin_clzll(held[s]);
        }
    }
    for (size_t s = 0; s < STREAMS; s++) {
        for (uint8_t *end = out + (s + 1) * SHARE; ends[s] < end;) {
            uint64_t step =
                steps[(load_le(coded + positions[s] / 8, 8) >> positions[s] % 8) % (1 << LONGEST)];
            ends[s] = store_le(ends[s], step >> 8, min_u64(step >> 56, (size_t)(end - ends[s])));
            positions[s] += step & 63;
        }
    }
}

const coder huffman_coder = {"Huffman, 4 streams, up to 6 symbols a look-up", encode, decode};
