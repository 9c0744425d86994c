/* What the files of one ISA's rANS kernels share. */
#ifndef HANSA_SCALE_MODEL_RANS_SIMD_H
#define HANSA_SCALE_MODEL_RANS_SIMD_H

#include "scale_model/kernels.h"

#include "simd/vector.h"

enum { PER_VECTOR = VEC_BYTES / 4, VECTORS = RANS_LANES / PER_VECTOR };

ALWAYS_INLINE vec load_words(const uint16_t *words) {
    return vec_load_widened((const uint8_t *)words, 2, 4, false);
}

const uint8_t *ISA_NAME(hansa_rans_decode)(const uint8_t *words, const uint16_t *contexts, size_t count,
                                           const uint32_t *slots, uint32_t states[RANS_LANES],
                                           uint8_t *symbols);

#endif
