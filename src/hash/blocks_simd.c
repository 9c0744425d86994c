#include "hash/blocks_simd.h"

add_blocks_kernel ISA_NAME(hansa_add_blocks);

void ISA_NAME(hansa_add_blocks)(block_hash *hash, const uint8_t *data, size_t size) {
    for (const uint8_t *end = data + size; data < end;) {
        block_sums sums = {0};
        UNROLLED
        for (size_t stripe = 0; stripe < BLOCK_STRIPES; stripe++) {
            __builtin_prefetch(data + 2048);
            UNROLLED
            for (size_t part = 0; part < STRIPE_PARTS; part++, data += sizeof(stripe_part))
                add_to_block(&sums, hash, stripe, part, ON_PART(load)(data));
        }
        end_block(&sums, hash);
    }
}
