/* The plain twin: XXH3's loop over blocks, as its specification gives it. */
#include "core/bytes.h"
#include "hash/hash.h"

add_blocks_kernel hansa_add_blocks_scalar;

void hansa_add_blocks_scalar(block_hash *hash, const uint8_t *data, size_t size) {
    enum { STRIPES = HASH_BLOCK_SIZE / STRIPE_SIZE };
    for (const uint8_t *end = data + size; data < end;) {
        uint64_t products[ACCUMULATORS] = {0};
        uint64_t words[ACCUMULATORS] = {0};
        for (size_t stripe = 0; stripe < STRIPES; stripe++, data += STRIPE_SIZE) {
            for (size_t i = 0; i < ACCUMULATORS; i++) {
                uint64_t word = load_le(data + 8 * i, 8);
                uint64_t keyed = word ^ load_le(hash->keys[stripe] + 8 * i, 8);
                products[i] += (keyed & UINT32_MAX) * (keyed >> 32);
                words[i] += word;
            }
        }
        for (size_t i = 0; i < ACCUMULATORS; i++) {
            uint64_t sum = hash->accumulators[i] + products[i] + words[i ^ 1];
            hash->accumulators[i] = (sum ^ sum >> 47 ^ load_le(hash->keys[STRIPES] + 8 * i, 8)) * PRIME32_1;
        }
    }
    hash->size += size;
}
