/* xxHash picks its loops from the compiler's flags. */
#include "hash/hash.h"

#include "simd/loops.h"

#define XXH_INLINE_ALL
/* The data is in cache by the time it is hashed. */
#define XXH_NO_PREFETCH
#include <xxhash.h>

#include <assert.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(hash_state), "hash_state is too small for this xxHash");

add_blocks_kernel ISA_NAME(hansa_add_blocks);

static uint64_t hash(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}

static void start(hash_state *state) {
    XXH3_64bits_reset((XXH3_state_t *)state);
}

static void add(hash_state *state, const void *data, size_t size) {
    XXH3_64bits_update((XXH3_state_t *)state, data, size);
}

static uint64_t finish(const hash_state *state) {
    return XXH3_64bits_digest((const XXH3_state_t *)state);
}

static void start_blocks(block_hash *blocks) {
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    memcpy(blocks->accumulators, state.acc, sizeof blocks->accumulators);
    for (size_t stripe = 0; stripe < COUNT_OF(blocks->keys); stripe++)
        memcpy(blocks->keys[stripe], state.extSecret + 8 * stripe, STRIPE_SIZE);
    blocks->size = 0;
}

/* After whole blocks, xxHash's state differs from a new one only in these two fields. */
static uint64_t finish_blocks(const block_hash *blocks, const uint8_t *last_bytes, size_t size) {
    assert(!blocks->size || size >= STRIPE_SIZE);
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    memcpy(state.acc, blocks->accumulators, sizeof state.acc);
    state.totalLen = blocks->size;
    XXH3_64bits_update(&state, last_bytes, size);
    return XXH3_64bits_digest(&state);
}

const hash_kernels ISA_NAME(hansa_hash_kernels) = {
    hash, start, add, finish, start_blocks, ISA_NAME(hansa_add_blocks), finish_blocks};
