/* XXH3, 64 bits, for a warp. xxHash has no build for GPUs, so this follows its specification, and the tests
 * hold it to the library at every length.
 *
 * Only the scramble after each block of a long input is serial, so warps sum blocks side by side, and one
 * then joins the sums. */
#ifndef HANSA_HASH_HASH_WARP_H
#define HANSA_HASH_HASH_WARP_H

#include "gpu/warp.h"
#include "hash/secret.h"

enum { LONGEST_SHORT_INPUT = 240 };

#define PRIME32_2 0x85EBCA77U
#define PRIME32_3 0xC2B2AE3DU
#define PRIME64_1 0x9E3779B185EBCA87U
#define PRIME64_2 0xC2B2AE3D27D4EB4FU
#define PRIME64_3 0x165667B19E3779F9U
#define PRIME64_4 0x85EBCA77C2B2AE63U
#define PRIME64_5 0x27D4EB2F165667C5U

/* Eight bytes of the secret, as a long input's seed changes it. */
DEVICE uint64_t key_at(const hash_secret *secret, unsigned at, uint64_t seed) {
    uint64_t change = at / 8 % 2 ? -seed : seed;
    uint64_t low = secret->words[at / 8] + change;
    return at % 8 ? low >> at % 8 * 8 | (secret->words[at / 8 + 1] - change) << (64 - at % 8 * 8) : low;
}

DEVICE uint64_t folded_product(uint64_t a, uint64_t b) {
    return a * b ^ high_product(a, b);
}

DEVICE uint64_t product_of_halves(uint64_t word) {
    return (uint64_t)(uint32_t)word * (uint32_t)(word >> 32);
}

DEVICE uint32_t reverse_bytes(uint32_t word) {
    return permute_bytes(word, 0, 0x0123);
}

DEVICE uint64_t avalanche(uint64_t hash) {
    hash = (hash ^ hash >> 37) * 0x165667919E3779F9U;
    return hash ^ hash >> 32;
}

/* ---- Short inputs, which each lane hashes alike ---- */

DEVICE uint64_t key_pair(const hash_secret *secret, unsigned word) {
    return secret->words[word] ^ secret->words[word + 1];
}

DEVICE uint64_t hash_up_to_3(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    uint64_t hash = seed ^ key_pair(secret, 7);
    if (size)
        hash = word_of_bytes(data[size - 1], size, data[0], data[size / 2]) ^
               (seed + (uint32_t)(secret->words[0] ^ secret->words[0] >> 32));
    hash = (hash ^ hash >> 33) * PRIME64_2;
    hash = (hash ^ hash >> 29) * PRIME64_3;
    return hash ^ hash >> 32;
}

DEVICE uint64_t hash_up_to_8(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    const uint64_t factor = 0x9FB21C651E98DF25U;
    uint64_t key = key_pair(secret, 1) - (seed ^ join_words(0, reverse_bytes((uint32_t)seed)));
    uint64_t hash = join_words(load4_unaligned(data + size - 4), load4_unaligned(data)) ^ key;
    hash = (hash ^ (hash << 49 | hash >> 15) ^ (hash << 24 | hash >> 40)) * factor;
    hash = (hash ^ ((hash >> 35) + size)) * factor;
    return hash ^ hash >> 28;
}

DEVICE uint64_t hash_up_to_16(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    uint64_t first = load8_unaligned(data) ^ (key_pair(secret, 3) + seed);
    uint64_t last = load8_unaligned(data + size - 8) ^ (key_pair(secret, 5) - seed);
    uint64_t reversed = join_words(reverse_bytes((uint32_t)(first >> 32)), reverse_bytes((uint32_t)first));
    return avalanche(size + reversed + last + folded_product(first, last));
}

DEVICE uint64_t mix_16(const hash_secret *secret, unsigned keys, const uint8_t *data, uint64_t seed) {
    return folded_product(load8_unaligned(data) ^ (key_at(secret, keys, 0) + seed),
                          load8_unaligned(data + 8) ^ (key_at(secret, keys + 8, 0) - seed));
}

DEVICE uint64_t hash_up_to_128(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    uint64_t hash = size * PRIME64_1;
    NOT_UNROLLED
    for (uint32_t at = 0; 2 * at < size; at += 16)
        hash += mix_16(secret, 2 * at, data + at, seed) +
                mix_16(secret, 2 * at + 16, data + size - 16 - at, seed);
    return avalanche(hash);
}

DEVICE uint64_t hash_up_to_240(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    uint64_t hash = size * PRIME64_1;
    NOT_UNROLLED
    for (uint32_t at = 0; at + 16 <= size; at += 16) {
        hash += mix_16(secret, at < 128 ? at : at - 125, data + at, seed);
        hash = at + 16 == 128 ? avalanche(hash) : hash;
    }
    return avalanche(hash + mix_16(secret, 119, data + size - 16, seed));
}

/* ---- Long inputs. Lane i keeps accumulator i mod 8. ---- */

DEVICE unsigned own_accumulator(void) {
    return lane_number() % ACCUMULATORS;
}

DEVICE uint64_t first_accumulator(void) {
    unsigned i = own_accumulator();
    return i < 4 ? (i == 0   ? PRIME32_3
                    : i == 1 ? PRIME64_1
                    : i == 2 ? PRIME64_2
                             : PRIME64_3)
                 : (i == 4   ? PRIME64_4
                    : i == 5 ? PRIME32_2
                    : i == 6 ? PRIME64_5
                             : PRIME32_1);
}

DEVICE uint64_t stripe_term(const hash_secret *secret, unsigned keys, const uint8_t *stripe, uint64_t seed) {
    unsigned at = 8 * own_accumulator();
    return product_of_halves(load8_unaligned(stripe + at) ^ key_at(secret, keys + at, seed)) +
           load8_unaligned(stripe + (at ^ 8));
}

DEVICE uint64_t scramble(uint64_t accumulator, uint64_t key) {
    return (accumulator ^ accumulator >> 47 ^ key) * PRIME32_1;
}

DEVICE uint64_t finish_long_hash(const hash_secret *secret, uint64_t accumulator, const uint8_t *last_stripe,
                                 uint32_t size, uint64_t seed) {
    accumulator += stripe_term(secret, LAST_STRIPE_KEYS, last_stripe, seed);
    accumulator ^= key_at(secret, MERGE_KEYS + 8 * own_accumulator(), seed);
    uint64_t sum = folded_product(accumulator, warp_shuffle_64(accumulator, lane_number() ^ 1));
    sum += warp_shuffle_64(sum, lane_number() ^ 2);
    sum += warp_shuffle_64(sum, lane_number() ^ 4);
    return avalanche(size * PRIME64_1 + sum);
}

/* For a few kilobytes at most. It reads around them as load4_unaligned() does. */
DEVICE uint64_t warp_hash(const hash_secret *secret, const uint8_t *data, uint32_t size, uint64_t seed) {
    if (size <= LONGEST_SHORT_INPUT)
        return size <= 3     ? hash_up_to_3(secret, data, size, seed)
               : size <= 8   ? hash_up_to_8(secret, data, size, seed)
               : size <= 16  ? hash_up_to_16(secret, data, size, seed)
               : size <= 128 ? hash_up_to_128(secret, data, size, seed)
                             : hash_up_to_240(secret, data, size, seed);
    uint64_t accumulator = first_accumulator();
    NOT_UNROLLED
    for (uint32_t at = 0; at + STRIPE_SIZE < size; at += STRIPE_SIZE) {
        accumulator += stripe_term(secret, at % HASH_BLOCK_SIZE / 8, data + at, seed);
        if ((at + STRIPE_SIZE) % HASH_BLOCK_SIZE == 0)
            accumulator = scramble(accumulator, key_at(secret, SCRAMBLE_KEYS + 8 * own_accumulator(), seed));
    }
    return finish_long_hash(secret, accumulator, data + size - STRIPE_SIZE, size, seed);
}

/* ---- A long input with seed 0, from blocks that are summed apart. A block is two vectors for each lane.
 * ---- */

typedef struct block_keys {
    uint64_t words[2][2];
} block_keys;

DEVICE uint32_t place_in_block(unsigned half) {
    return (half * WARP_LANES + lane_number()) * (uint32_t)sizeof(vec16);
}

DEVICE block_keys keys_for_blocks(const hash_secret *secret) {
    block_keys keys;
    UNROLLED
    for (unsigned i = 0; i < 4; i++) {
        uint32_t at = place_in_block(i / 2);
        keys.words[i / 2][i % 2] = secret->words[at / STRIPE_SIZE + at % STRIPE_SIZE / 8 + i % 2];
    }
    return keys;
}

/* `left` is the size of the input from the block's start. */
DEVICE void sum_block(const block_keys *keys, const vec16 vectors[2], uint32_t left,
                      uint64_t sums[ACCUMULATORS]) {
    uint64_t even = 0;
    uint64_t odd = 0;
    UNROLLED
    for (unsigned half = 0; half < 2; half++) {
        uint64_t first = join_words(vectors[half].words[0], vectors[half].words[1]);
        uint64_t second = join_words(vectors[half].words[2], vectors[half].words[3]);
        /* The stripe with the input's last byte is left to finish_long_hash(). */
        if ((place_in_block(half) | (STRIPE_SIZE - 1)) + 1 < left) {
            even += product_of_halves(first ^ keys->words[half][0]) + second;
            odd += product_of_halves(second ^ keys->words[half][1]) + first;
        }
    }
    bool keeps_odd = lane_number() & 4;
    uint64_t sum = (keeps_odd ? odd : even) + warp_shuffle_64(keeps_odd ? even : odd, lane_number() ^ 4);
    sum += warp_shuffle_64(sum, lane_number() ^ 8);
    sum += warp_shuffle_64(sum, lane_number() ^ 16);
    if (lane_number() < ACCUMULATORS)
        store8(&sums[lane_number() % 4 * 2 + keeps_odd], sum);
}

DEVICE uint64_t join_block_sums(const hash_secret *secret, const uint64_t *sums, const uint8_t *last_stripe,
                                uint32_t size) {
    uint64_t key = key_at(secret, SCRAMBLE_KEYS + 8 * own_accumulator(), 0);
    uint64_t accumulator = first_accumulator();
    const uint64_t *sum = sums + own_accumulator();
    for (uint32_t blocks = (size - 1) / HASH_BLOCK_SIZE; blocks; blocks--, sum += ACCUMULATORS)
        accumulator = scramble(accumulator + load8(sum), key);
    return finish_long_hash(secret, accumulator + load8(sum), last_stripe, size, 0);
}

#endif
