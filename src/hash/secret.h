/* XXH3's default secret, for the GPU, which cannot call xxHash. */
#ifndef HANSA_HASH_SECRET_H
#define HANSA_HASH_SECRET_H

#include <stdint.h>

typedef struct hash_secret {
    uint64_t words[24];
} hash_secret;

hash_secret hansa_hash_secret(void);

#endif
