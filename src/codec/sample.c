#include "codec/sample.h"

#include <assert.h>

const uint8_t *hansa_sample_take(const uint8_t *data, size_t size, size_t sample_size, uint8_t *room,
                                 uint32_t places[SAMPLE_RUNS]) {
    assert(sample_size <= size && sample_size <= MAX_SAMPLE_SIZE);
    enum { SHORTEST_SAMPLED_RUN = 32 };
    if (size == sample_size)
        return data;
    assert(sample_size / SAMPLE_RUNS % SHORTEST_SAMPLED_RUN == 0);
    /* Each run lies at a random place in its share of the chunk. Even spacing would see the same few columns
     * of every row. */
    size_t run_size = sample_size / SAMPLE_RUNS;
    size_t slots = size / run_size;
    uint32_t random = 1;
    for (size_t run = 0; run < SAMPLE_RUNS; run++) {
        size_t first = run * slots / SAMPLE_RUNS;
        size_t share = (run + 1) * slots / SAMPLE_RUNS - first;
        random = random * 1664525U + 1013904223U;
        places[run] = (uint32_t)((first + (random * (uint64_t)share >> 32)) * run_size);
        __builtin_prefetch(data + places[run]);
        __builtin_prefetch(data + places[run] + run_size - 1);
    }
    for (size_t run = 0; run < SAMPLE_RUNS; run++)
        for (size_t at = 0; at < run_size; at += SHORTEST_SAMPLED_RUN)
            memcpy(room + run * run_size + at, data + places[run] + at, SHORTEST_SAMPLED_RUN);
    return room;
}

static bool starts_run_of_zeros(const uint8_t *bytes, size_t size) {
    static const uint8_t zeros[32];
    return size >= sizeof zeros && memcmp(bytes, zeros, sizeof zeros) == 0;
}

bool hansa_sample_repeats(const uint8_t *sample, size_t size, repeat_probe probe) {
    assert((probe.word_size == 4 || probe.word_size == 8) && probe.stride > 0);
    enum { SLOT_BITS = 10, SEEN_TWICE = 1, IN_USE = 2 };
    uint32_t slots[1 << SLOT_BITS] = {0};
    uint64_t word_mask = UINT64_MAX >> (64 - 8 * probe.word_size);
    size_t element_bits = 8 * min_u64(probe.width, probe.word_size);
    uint64_t lowest_bits = word_mask / (UINT64_MAX >> (64 - element_bits));
    size_t repeats = 0;
    size_t repeats_with_zeros = 0;
    for (size_t at = 0; at + 8 <= size; at += probe.stride) {
        uint64_t word = load_le(sample + at, 8) & word_mask;
        uint64_t mixed = (word ^ word >> 29) * 0x9E3779B97F4A7C15U;
        uint32_t *slot = &slots[mixed >> (64 - SLOT_BITS)];
        uint32_t seen = *slot;
        *slot = (uint32_t)(mixed >> 20) | IN_USE | SEEN_TWICE;
        if ((seen | SEEN_TWICE) != *slot) {
            *slot ^= SEEN_TWICE;
            /* A word of one byte over and over is a run, even if it comes only once. */
            repeats += probe.width == 1 && word && word == (word & 255) * lowest_bits;
            continue;
        }
        /* The scattered zeros of pruned weights make words repeat, but planes code them better than zstd
         * does. */
        bool has_zero = (word - lowest_bits) & ~word & lowest_bits << (element_bits - 1);
        if (has_zero && !starts_run_of_zeros(sample + at, size - at))
            repeats_with_zeros++;
        else /* A word that occurs just twice is noticed only if both are in the sample, so it stands for
                many. */
            repeats += seen & SEEN_TWICE || has_zero ? 1 : probe.weight;
    }
    size_t words = size / probe.stride;
    return repeats * probe.odds > words || repeats_with_zeros > words / 2;
}

/* Counts equal pairs among 512 bytes. Random bytes give 511, give or take 23, and real mantissas 530. A
 * quarter more than random is where coding begins to save 0.2 bit. */
bool hansa_sample_is_noise(const uint8_t *plane, size_t count) {
    enum { PROBES = 512, MOST_PAIRS = 640 };
    if (count < PROBES)
        return false;
    uint32_t seen[256] = {0};
    size_t stride = count / PROBES;
    size_t pairs = 0;
    for (size_t i = 0; i < PROBES && pairs <= MOST_PAIRS; i++)
        pairs += seen[plane[i * stride + (i & (stride - 1))]]++;
    return pairs <= MOST_PAIRS;
}

void hansa_sample_count(const uint8_t *plane, const uint8_t *context, size_t count,
                        plane_histogram *histogram) {
    assert(count <= MAX_SAMPLE_SIZE);
    /* Several tables, so that runs of one symbol do not queue on one counter. */
    enum { TABLES = 4 };
    uint16_t counts[TABLES][512] = {{0}};
    /* A loop of its own, which the compiler turns into vectors. */
    uint16_t keys[MAX_SAMPLE_SIZE];
    const uint8_t *bits = context ? context : plane;
    unsigned bit = context ? 0x80 : 0;
    for (size_t i = 0; i < count; i++)
        keys[i] = (uint16_t)(plane[i] | (bits[i] & bit) << 1);
    size_t i = 0;
    for (; i + TABLES <= count; i += TABLES)
        for (size_t table = 0; table < TABLES; table++)
            counts[table][keys[i + table]]++;
    for (; i < count; i++)
        counts[0][keys[i]]++;
    for (size_t side = 0; side < 2; side++)
        for (size_t symbol = 0, key = 256 * side; symbol < 256; symbol++, key++)
            histogram->counts[side][symbol] =
                (uint16_t)(counts[0][key] + counts[1][key] + counts[2][key] + counts[3][key]);
    histogram->total = (uint32_t)count;
}
