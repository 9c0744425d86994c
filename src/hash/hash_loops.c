/* xxHash picks its loops from the compiler's flags. */
#include "hash/hash.h"

#include "simd/loops.h"

#define XXH_INLINE_ALL
/* The data is in cache by the time it is hashed. */
#define XXH_NO_PREFETCH
#include <xxhash.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(hash_state), "hash_state is too small for this xxHash");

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

const hash_kernels ISA_NAME(hansa_hash_kernels) = {hash, start, add, finish};
