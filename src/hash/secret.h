/* XXH3's default secret and its sizes, for the kernels that hash on their way and cannot call xxHash. */
#ifndef HANSA_HASH_SECRET_H
#define HANSA_HASH_SECRET_H

#include <stdint.h>

/* A long input is cut into stripes, and those are summed in blocks of 16 into eight accumulators. */
enum { ACCUMULATORS = 8, STRIPE_SIZE = 64, HASH_BLOCK_SIZE = 1024 };

/* Where each step starts in the secret. */
enum { MERGE_KEYS = 11, LAST_STRIPE_KEYS = 121, SCRAMBLE_KEYS = 128 };

#define PRIME32_1 0x9E3779B1U

typedef struct hash_secret {
    uint64_t words[24];
} hash_secret;

hash_secret hansa_hash_secret(void);

#endif
