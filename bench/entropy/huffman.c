/* Huffman in four streams. It encodes two symbols with each look-up, and decodes up to six. */
#include "coder.h"

#include "core/bytes.h"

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

typedef struct step {
    uint8_t symbols[MOST_AT_ONCE];
    uint8_t bits;
    uint8_t count;
} step;

static step steps[1 << LONGEST];

/* Fills the entries that begin with `prefix`, and then refines them with each code that still fits. */
/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_AT_ONCE deep. */
static void fill_steps(step so_far, uint32_t prefix) {
    for (uint32_t rest = 0; so_far.count && rest < 1U << (LONGEST - so_far.bits); rest++)
        steps[prefix | rest << so_far.bits] = so_far;
    for (unsigned i = 0; i < code.count && so_far.count < MOST_AT_ONCE && so_far.bits < LONGEST - 1; i++) {
        if (so_far.bits + code.lengths[i] > LONGEST)
            continue;
        step longer = so_far;
        longer.symbols[longer.count++] = code.symbols[i];
        longer.bits += code.lengths[i];
        fill_steps(longer, prefix | code.codes[i] << so_far.bits);
    }
}

static void decode(const exponent_chunk *chunk, const uint8_t *coded, uint8_t *out) {
    enum { STEPS_PER_LOAD = 5, MARGIN = STEPS_PER_LOAD * MOST_AT_ONCE + sizeof(step) };
    (void)chunk;
    fill_steps((step){{0}, 0, 0}, 0);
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
                const step *next = &steps[held[i % STREAMS] % (1 << LONGEST)];
                held[i % STREAMS] >>= next->bits;
                size_t count = next->count;
                memcpy(ends[i % STREAMS], next, sizeof *next);
                ends[i % STREAMS] += count;
            }
            for (size_t s = 0; s < STREAMS; s++)
                positions[s] += (size_t)__builtin_clzll(held[s]);
        }
    }
    for (size_t s = 0; s < STREAMS; s++) {
        for (uint8_t *end = out + (s + 1) * SHARE; ends[s] < end;) {
            const step *next =
                &steps[(load_le(coded + positions[s] / 8, 8) >> positions[s] % 8) % (1 << LONGEST)];
            size_t count = min_u64(next->count, (size_t)(end - ends[s]));
            memcpy(ends[s], next->symbols, count);
            ends[s] += count;
            positions[s] += next->bits;
        }
    }
}

const coder huffman_coder = {"Huffman, 4 streams, up to 6 symbols a look-up", encode, decode};
