/* XXH3, 64 bits, from xxHash's header compiled for each ISA. */
#ifndef HANSA_HASH_HASH_H
#define HANSA_HASH_HASH_H

#include "hash/secret.h"
#include "runtime/isa.h"

#include <stddef.h>
#include <stdint.h>

/* Room for xxHash's state. */
typedef struct hash_state {
    _Alignas(64) unsigned char opaque[640];
} hash_state;

/* The hash, with seed 0, of an input that comes in whole blocks. Unlike xxHash's state it has no buffer, so a
 * kernel can add to it from its registers. */
typedef struct block_hash {
    _Alignas(STRIPE_SIZE) uint64_t accumulators[ACCUMULATORS];
    /* The secret as each stripe of a block meets it, and then as the scramble does. */
    uint8_t keys[HASH_BLOCK_SIZE / STRIPE_SIZE + 1][STRIPE_SIZE];
    size_t size;
} block_hash;

/* How much of an input can be added in pieces of whole blocks. XXH3 treats the last stripe apart. */
static inline size_t size_in_blocks(size_t size, size_t piece) {
    return size < STRIPE_SIZE ? 0 : (size - STRIPE_SIZE) / piece * piece;
}

/* `size` is whole blocks. */
typedef void add_blocks_kernel(block_hash *hash, const uint8_t *data, size_t size);

typedef struct hash_kernels {
    uint64_t (*hash)(const void *data, size_t size, uint64_t seed);
    /* In pieces, with seed 0. */
    void (*start)(hash_state *state);
    void (*add)(hash_state *state, const void *data, size_t size);
    uint64_t (*finish)(const hash_state *state);

    void (*start_blocks)(block_hash *hash);
    add_blocks_kernel *add_blocks;
    uint64_t (*finish_blocks)(const block_hash *hash, const uint8_t *last_bytes, size_t size);
} hash_kernels;

DECLARE_KERNELS(const hash_kernels, hansa_hash_kernels);

static inline const hash_kernels *hash_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_hash_kernels);
}

static inline uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    return hash_kernels_for(hansa_isa_level())->hash(data, size, seed);
}

#endif
