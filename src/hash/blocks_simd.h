/* XXH3's loop over blocks, in pieces that a kernel can put into its own.
 *
 * xxHash adds each word and its product to one accumulator, which makes a chain of two additions, and swaps
 * the words of every stripe. Summing the two apart, and swapping once for the block, is twice as fast on
 * Zen 5. */
#ifndef HANSA_HASH_BLOCKS_SIMD_H
#define HANSA_HASH_BLOCKS_SIMD_H

#include "hash/hash.h"
#include "simd/vector.h"

enum { BLOCK_STRIPES = HASH_BLOCK_SIZE / STRIPE_SIZE };

/* A stripe is one vector with AVX-512, and else two. */
#ifdef HANSA_TARGET_AVX512
typedef wide_vec stripe_part;
#define ON_PART(operation) wide_##operation
#else
typedef vec stripe_part;
#define ON_PART(operation) vec_##operation
#endif

enum { STRIPE_PARTS = STRIPE_SIZE / sizeof(stripe_part) };

typedef struct block_sums {
    stripe_part products[STRIPE_PARTS], words[STRIPE_PARTS];
} block_sums;

ALWAYS_INLINE void add_to_block(block_sums *sums, const block_hash *hash, size_t stripe, size_t part,
                                stripe_part words) {
    stripe_part keyed = ON_PART(xor)(words, ON_PART(load)(hash->keys[stripe] + part * sizeof words));
    sums->products[part] =
        ON_PART(settle)(ON_PART(add_u64)(sums->products[part], ON_PART(multiply_halves_u64)(keyed)));
    sums->words[part] = ON_PART(settle)(ON_PART(add_u64)(sums->words[part], words));
}

ALWAYS_INLINE void end_block(const block_sums *sums, block_hash *hash) {
    UNROLLED
    for (size_t part = 0; part < STRIPE_PARTS; part++) {
        size_t at = part * sizeof(stripe_part);
        uint8_t *accumulators = (uint8_t *)hash->accumulators + at;
        stripe_part sum = ON_PART(add_u64)(sums->products[part], ON_PART(swap_pairs_u64)(sums->words[part]));
        sum = ON_PART(add_u64)(sum, ON_PART(load)(accumulators));
        sum = ON_PART(xor)(ON_PART(xor)(sum, ON_PART(shift_right_u64)(sum, 47)),
                           ON_PART(load)(hash->keys[BLOCK_STRIPES] + at));
        ON_PART(store)(accumulators, ON_PART(scale_u64)(sum, PRIME32_1));
    }
    hash->size += HASH_BLOCK_SIZE;
}

#endif
