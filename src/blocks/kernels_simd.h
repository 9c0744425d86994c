/* What the files of one ISA's block kernels share. */
#ifndef HANSA_BLOCKS_KERNELS_SIMD_H
#define HANSA_BLOCKS_KERNELS_SIMD_H

#include "blocks/kernels.h"

#include "simd/vector.h"

enum { HALF_BYTES = VEC_BYTES / 2 };

/* The first bytes of the two halves have these bits. */
ALWAYS_INLINE vec at_starts_of_halves(uint8_t low, uint8_t high) {
    return vec_load_halves((const uint8_t[HALF_BYTES]){low}, (const uint8_t[HALF_BYTES]){high});
}

uint8_t *ISA_NAME(hansa_nibbles_encode)(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts,
                                        size_t count, uint8_t *end);
const uint8_t *ISA_NAME(hansa_nibbles_decode)(nibble_coder *coder, const uint8_t *words,
                                              const uint8_t *contexts, size_t count, uint8_t *codes);

#endif
