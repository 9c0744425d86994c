#include "hash/secret.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

hash_secret hansa_hash_secret(void) {
    hash_secret secret;
    XXH3_generateSecret_fromSeed(secret.words, 0);
    return secret;
}
