/* For the *_loops.c files here. A top is an element's highest 16 bits, or a single byte and 8 zero bits. */
#ifndef HANSA_SCALE_MODEL_TOPS_H
#define HANSA_SCALE_MODEL_TOPS_H

#include "simd/loops.h"

enum { SIGN = 0x8000 };

/* Shifts by a variable are written as multiplications, which compilers keep in 16-bit lanes. The factors go
 * through memory, or they would be turned back. */
static inline uint16_t power_of_two(unsigned exponent) {
    static const uint16_t powers[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                      256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    return powers[exponent];
}

ALWAYS_INLINE uint16_t top_at(const uint8_t *elements, size_t i, unsigned width) {
    if (width == 1)
        return (uint16_t)(elements[i] << 8);
    if (width == 2)
        return ((const lane16 *)elements)[i];
    return (uint16_t)(((const lane32 *)elements)[i] >> 16);
}

/* A top's bits below the sign, shifted right by 15 - log2(factor). */
ALWAYS_INLINE uint16_t below_sign(uint16_t top, uint16_t factor) {
    return (uint16_t)((uint32_t)(uint16_t)(top << 1) * factor >> 16);
}

#endif
