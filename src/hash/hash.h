/* XXH3, 64 bits, from xxHash's header compiled for each ISA. */
#ifndef HANSA_HASH_HASH_H
#define HANSA_HASH_HASH_H

#include "runtime/isa.h"

#include <stddef.h>
#include <stdint.h>

/* Room for xxHash's state. */
typedef struct hash_state {
    _Alignas(64) unsigned char opaque[640];
} hash_state;

typedef struct hash_kernels {
    uint64_t (*hash)(const void *data, size_t size, uint64_t seed);
    /* In pieces, with seed 0. */
    void (*start)(hash_state *state);
    void (*add)(hash_state *state, const void *data, size_t size);
    uint64_t (*finish)(const hash_state *state);
} hash_kernels;

DECLARE_KERNELS(const hash_kernels, hansa_hash_kernels);

static inline const hash_kernels *hash_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_hash_kernels);
}

static inline uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    return hash_kernels_for(hansa_isa_level())->hash(data, size, seed);
}

#endif
