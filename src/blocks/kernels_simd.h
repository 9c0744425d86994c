/* What the files of one ISA's block kernels share. */
#ifndef HANSA_BLOCKS_KERNELS_SIMD_H
#define HANSA_BLOCKS_KERNELS_SIMD_H

#include "blocks/kernels.h"

#include "simd/vector.h"

enum { HALF_BYTES = VEC_BYTES / 2 };

uint8_t *ISA_NAME(hansa_nibbles_encode)(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts,
                                        size_t count, uint8_t *end);
const uint8_t *ISA_NAME(hansa_nibbles_decode)(nibble_coder *coder, const uint8_t *words,
                                              const uint8_t *contexts, size_t count, uint8_t *codes);

#endif
