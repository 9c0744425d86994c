/* Decoding a cascade with one block of a GPU.
 *
 * A thread holds 16 neighbouring digits in a vector, and works on four at a time. The block goes through a
 * tier in steps. In each, a prefix sum of the escapes tells every thread where its values are in the next
 * tier. */
#ifndef HANSA_CODEC_CASCADE_WARP_H
#define HANSA_CODEC_CASCADE_WARP_H

#include "codec/gpu_sizes.h"
#include "gpu/warp.h"

#define EACH_BYTE 0x01010101U

/* What a thread knows of the block's progress. */
typedef struct tier_walk {
    escape_totals *totals;
    unsigned turn;
    bool is_damaged; /* as far as this thread has seen */
} tier_walk;

/* The first element of one of this thread's vectors, in the step that starts at `first`. */
DEVICE uint32_t vector_start(uint32_t first, unsigned vector) {
    return first + warp_number() * WARP_ELEMENTS +
           (vector * WARP_LANES + lane_number()) * (uint32_t)sizeof(vec16);
}

/* For a warp. `used` is room for 256 bits. False if a listed symbol repeats. */
DEVICE bool complete_ranking(const uint8_t *list, unsigned listed, uint32_t used[8], uint8_t symbols[256]) {
    if (lane_number() < 8)
        used[lane_number()] = 0;
    warp_barrier();
    for (unsigned rank = lane_number(); rank < listed; rank += WARP_LANES) {
        symbols[rank] = list[rank];
        atomic_or(&used[list[rank] / 32], 1U << list[rank] % 32);
    }
    warp_barrier();
    unsigned next = listed;
    for (unsigned fallen = 1; fallen <= 256; fallen += WARP_LANES) {
        uint8_t symbol = (uint8_t)(list[listed - 1] - fallen - lane_number());
        bool is_implied = !(used[symbol / 32] >> symbol % 32 & 1);
        uint32_t implied = warp_ballot(is_implied);
        unsigned rank = next + count_ones(implied & low_mask(lane_number()));
        if (is_implied && rank < 256)
            symbols[rank] = symbol;
        next += count_ones(implied);
    }
    warp_barrier();
    return next == 256;
}

/* Digits from `first` on of a group that has only `count`. Those that are padding are given too. */
DEVICE vec16 load_short_group(const uint8_t *rows, unsigned bits, uint32_t count, uint32_t first,
                              tier_walk *walk) {
    uint32_t lanes = (count + 7) / 8;
    uint32_t lane = first % lanes;
    uint32_t bit = first / lanes * bits;
    vec16 digits = {{0}};
    NOT_UNROLLED
    for (uint32_t number = first; number < first + sizeof(vec16); number++) {
        const uint8_t *byte = rows + (size_t)(bit / 8) * lanes + lane;
        uint32_t pair = bit < 8 * bits ? byte[0] : 0;
        pair |= bit < 8 * bits && bit % 8 + bits > 8 ? (uint32_t)byte[lanes] << 8 : 0;
        uint32_t digit = pair >> bit % 8 & low_mask(bits);
        walk->is_damaged |= digit && number >= count;
        digits = shift_in_byte(digits, digit);
        bit += lane + 1 == lanes ? bits : 0;
        lane = lane + 1 == lanes ? 0 : lane + 1;
    }
    return digits;
}

/* Digits past the tier's end are 0, which never escapes. */
DEVICE vec16 load_digits(const tier_reader *reader, uint32_t first, tier_walk *walk) {
    unsigned bits = reader->step.bits;
    uint32_t group_start = first - first % GROUP_DIGITS;
    vec16 digits = {{0}};
    if (group_start + GROUP_DIGITS > reader->count)
        return first < reader->count
                   ? load_short_group(reader->digits + (size_t)group_start / 8 * bits, bits,
                                      reader->count - group_start, first - group_start, walk)
                   : digits;
    unsigned bit = first % GROUP_DIGITS / GROUP_LANES * bits;
    unsigned skew = (unsigned)((uintptr_t)reader->digits % 4);
    const uint8_t *row =
        reader->digits - skew + (group_start / 8 * bits + bit / 8 * GROUP_LANES + first % GROUP_LANES);
    uint32_t own_mask = low_mask(min_u32(bits, 8 - bit % 8)) * EACH_BYTE;
    digits = load16_from_bit(row, 8 * skew + bit % 8);
    UNROLLED
    for (unsigned i = 0; i < 4; i++)
        digits.words[i] &= own_mask;
    if (bit % 8 + bits > 8) {
        vec16 above = load16_from_bit(row + GROUP_LANES, 8 * skew);
        UNROLLED
        for (unsigned i = 0; i < 4; i++)
            digits.words[i] |= above.words[i] << (8 - bit % 8) & (low_mask(bits) * EACH_BYTE - own_mask);
    }
    return digits;
}

/* Modulo 256. */
DEVICE uint32_t add_each_byte(uint32_t a, uint32_t b) {
    const uint32_t low = 0x7F * EACH_BYTE;
    return ((a & low) + (b & low)) ^ ((a ^ b) & ~low);
}

/* Moves the first bytes of `values` to the places whose flag is 1, and makes the others 0. The selector's
 * nibble for a place is the count of flags before it, plus 4 unless its own is set: a sum of the flags with
 * fixed weights. */
DEVICE uint32_t spread_bytes(uint32_t values, uint32_t flags) {
    const uint64_t weights = (uint64_t)(0x10000 - 0x4000) << 48 | (uint64_t)(0x1000 - 0x400) << 32 |
                             (uint64_t)(0x1100 - 0x40) << 16 | (0x1110 - 0x4);
    return permute_bytes(values, 0, add_weighted_bytes_to(0x4444, flags, weights));
}

/* Takes each vector's count of escapes in 16 bits. Gives where its values start in the next tier. */
DEVICE void place_escapes(uint32_t counts, uint32_t *taken, tier_walk *walk,
                          uint32_t starts[THREAD_VECTORS]) {
    uint32_t up_to_here = warp_prefix_sum(counts);
    uint32_t in_warp = warp_shuffle(up_to_here, WARP_LANES - 1);
    uint32_t *totals = walk->totals->by_warp[walk->turn ^= 1];
    if (!lane_number())
        totals[warp_number()] = (in_warp & 0xFFFF) + (in_warp >> 16);
    block_barrier();
    uint32_t total = lane_number() < CHUNK_WARPS ? totals[lane_number()] : 0;
    uint32_t sums = warp_sum(lane_number() < warp_number() ? total * 0x10001 : total);
    starts[0] = *taken + (sums >> 16) + ((up_to_here - counts) & 0xFFFF);
    starts[1] = *taken + (sums >> 16) + (in_warp & 0xFFFF) + ((up_to_here - counts) >> 16);
    *taken += sums & 0xFFFF;
}

/* For the whole block. Values are scaled as on the CPU, so that a rank is the sum of its digits. `taken`
 * counts those used from the next tier. Damage can make that too many, which the caller finds at the end. */
DEVICE void decode_step(const tier_reader *reader, uint32_t first, uint32_t *taken, tier_walk *walk,
                        vec16 values[THREAD_VECTORS]) {
    tier step = reader->step;
    assume_device_memory(reader->digits);
    assume_device_memory(reader->rest);
    uint32_t to_top_bit = (0x80 - (tier_stop(step) >> step.scale)) * EACH_BYTE;
    vec16 flags[THREAD_VECTORS];
    uint32_t counts = 0;
    UNROLLED
    for (unsigned vector = 0; vector < THREAD_VECTORS; vector++) {
        values[vector] = load_digits(reader, vector_start(first, vector), walk);
        uint32_t any = 0;
        UNROLLED
        for (unsigned i = 0; i < 4; i++) {
            any += flags[vector].words[i] = (values[vector].words[i] + to_top_bit) >> 7 & EACH_BYTE;
            values[vector].words[i] <<= step.scale;
        }
        counts += add_bytes_to(0, any) << 16 * vector;
    }
    if (step.last)
        return;
    uint32_t starts[THREAD_VECTORS];
    place_escapes(counts, taken, walk, starts);
    UNROLLED
    for (unsigned vector = 0; vector < THREAD_VECTORS; vector++) {
        if (!(counts >> 16 * vector & 0xFFFF))
            continue;
        uint32_t at = min_u32(starts[vector], reader->rest_count);
        UNROLLED
        for (unsigned i = 0; i < 4; i++) {
            const uint8_t *word = reader->rest + (at & ~3U);
            uint32_t rest = shift_pair_right(load4(word), load4(word + 4), 8 * at);
            values[vector].words[i] =
                add_each_byte(values[vector].words[i], spread_bytes(rest, flags[vector].words[i]));
            at = add_bytes_to(at, flags[vector].words[i]);
        }
    }
}

/* Room for a tier's values, and for reads of a vector past their end. */
DEVICE uint32_t room_for_tier(const cascade *code, unsigned number) {
    return number < code->tier_count ? (uint32_t)round_up(code->counts[number], sizeof(vec16)) + 32 : 0;
}

/* The values of the odd tiers go to the start of `scratch`, and those of the even ones after them. */
DEVICE tier_reader read_tier(const cascade *code, unsigned number, const uint8_t *digits,
                             const uint8_t *scratch) {
    bool is_last = number + 1 == code->tier_count;
    tier_reader reader = {digits, scratch + (number % 2 ? room_for_tier(code, 1) : 0), code->counts[number],
                          is_last ? 0 : code->counts[number + 1], code->tiers[number]};
    return reader;
}

enum { LINE_BYTES = 128 };

/* For the whole block. */
DEVICE void prefetch_bytes(const uint8_t *start, uint32_t from, uint32_t to) {
    NOT_UNROLLED
    for (uint32_t at = from + thread_number() * LINE_BYTES; at < to; at += CHUNK_THREADS * LINE_BYTES)
        prefetch(start + at);
}

/* For the whole block. Decodes the tiers from the last up to number `first_tier`. */
DEVICE void decode_tiers(const cascade *code, unsigned first_tier, const uint8_t *digits, uint32_t size,
                         uint8_t *scratch, tier_walk *walk) {
    const uint8_t *end = digits + size;
    prefetch_bytes(digits, first_tier ? (uint32_t)tier_size(code->counts[0], code->tiers[0].bits) : 0, size);
    for (unsigned number = code->tier_count; number-- > first_tier;) {
        end -= tier_size(code->counts[number], code->tiers[number].bits);
        tier_reader reader = read_tier(code, number, end, scratch);
        uint8_t *out = scratch + (number % 2 ? 0 : room_for_tier(code, 1));
        assume_device_memory(out);
        uint32_t taken = 0;
        for (uint32_t first = 0; first < reader.count; first += STEP_ELEMENTS) {
            vec16 values[THREAD_VECTORS];
            decode_step(&reader, first, &taken, walk, values);
            UNROLLED
            for (unsigned vector = 0; vector < THREAD_VECTORS; vector++)
                if (vector_start(first, vector) < reader.count)
                    store16(out + vector_start(first, vector), values[vector]);
        }
        walk->is_damaged |= taken != reader.rest_count;
        block_barrier();
    }
}

/* `contexts` has a 0 or a 1 in each byte. */
DEVICE uint32_t symbols_of(const cascade *code, uint32_t ranks, uint32_t contexts) {
    const uint8_t *symbols = code->symbols[0];
    uint32_t low = permute_bytes(ranks, contexts, 0x5140);
    uint32_t high = permute_bytes(ranks, contexts, 0x7362);
    return word_of_bytes(symbols[low & 0xFFFF], symbols[low >> 16], symbols[high & 0xFFFF],
                         symbols[high >> 16]);
}

#endif
