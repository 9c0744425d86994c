/* The entropy coders that were tried for the format. Each codes one chunk's exponents, builds its tables
 * inside the timed calls, and may keep them between encode and decode without storing them. */
#ifndef HANSA_BENCH_ENTROPY_CODER_H
#define HANSA_BENCH_ENTROPY_CODER_H

#include <stddef.h>
#include <stdint.h>

enum { SYMBOLS = 1 << 17, CODED_CAPACITY = 2 * SYMBOLS };

typedef struct exponent_chunk {
    uint8_t exponents[SYMBOLS];
    uint8_t mantissas[SYMBOLS]; /* the top mantissa bit is each byte's top bit */
    uint32_t counts[2][256];    /* by that bit and exponent */
} exponent_chunk;

typedef struct coder {
    const char *name;
    size_t (*encode)(const exponent_chunk *chunk, uint8_t *coded);
    /* Must not look at chunk->exponents. `out` has 64 spare bytes. */
    void (*decode)(const exponent_chunk *chunk, const uint8_t *coded, uint8_t *out);
} coder;

extern const coder cascade_coder;
extern const coder huffman_coder;
extern const coder rans_coder;

#endif
