#include "sync/kernels.h"

void hansa_hash_and_fetch_scalar(block_hash *hash, const uint8_t *block, const uint8_t *lines) {
    (void)lines;
    hash_kernels_for(ISA_SCALAR)->add_blocks(hash, block, SYNC_BLOCK_SIZE);
}
