#include "sync/kernels.h"

#include "hash/blocks_simd.h"
#include "simd/memory_habits.h"

ALWAYS_INLINE void hash_half(block_hash *hash, const uint8_t *data, const uint8_t *lines, bool straight) {
    for (const uint8_t *end = data + SYNC_BLOCK_SIZE; data < end;) {
        block_sums sums = {0};
        UNROLLED
        for (size_t stripe = 0; stripe < BLOCK_STRIPES; stripe++) {
            if (stripe % 2) {
                fetch_for_reading(lines, straight, 1);
                lines += CACHE_LINE;
            }
            UNROLLED
            for (size_t part = 0; part < STRIPE_PARTS; part++, data += sizeof(stripe_part))
                add_to_block(&sums, hash, stripe, part, ON_PART(load)(data));
        }
        end_block(&sums, hash);
    }
}

void ISA_NAME(hansa_hash_and_fetch)(block_hash *hash, const uint8_t *block, const uint8_t *lines) {
    if (reads_best_straight())
        hash_half(hash, block, lines, true);
    else
        hash_half(hash, block, lines, false);
}
