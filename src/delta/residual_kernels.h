/* The inner loops of residuals. A residual's *level* is about four times the logarithm of its magnitude: it
 * holds the top three bits, and so says how many *low bits* are left. Float32 values may lie at any address.
 */
#ifndef HANSA_DELTA_RESIDUAL_KERNELS_H
#define HANSA_DELTA_RESIDUAL_KERNELS_H

#include "runtime/isa.h"

#include <stddef.h>
#include <stdint.h>

/* What a run of levels is expected to be. */
typedef struct level_context {
    const uint8_t *predicted;
    uint32_t exponent_mask; /* of all ones if a larger value has a lower level, and else 0 */
    uint32_t row;
    const uint8_t *columns;
} level_context;

typedef struct level_sums {
    uint32_t levels, heights;
} level_sums;

typedef struct residual_loops {
    void (*predict)(const uint8_t *base, size_t count, uint32_t factor, uint8_t *predicted);
    /* A height is a level plus what the exponent explains of it. */
    level_sums (*measure)(const uint8_t *data, const level_context *context, size_t count, int16_t *heights);
    /* Adds how far each height is from `mean`, within bounds. Returns the sum of the squares. */
    uint32_t (*add_deviations)(const int16_t *heights, size_t count, int32_t mean, int32_t *sums);
    /* Both take at most RESIDUAL_PIECE elements. `bits` is followed by 8 bytes that may be touched. The first
     * returns the new position in it. */
    uint64_t (*split)(const uint8_t *data, const level_context *context, size_t count, uint8_t *symbols,
                      uint8_t *bits, uint64_t position);
    /* False if a level is invalid, or the bits would pass `end`. `out` may be what is predicted. */
    bool (*join)(const uint8_t *symbols, const level_context *context, size_t count, const uint8_t *bits,
                 uint64_t *position, uint64_t end, uint8_t *out);
} residual_loops;

DECLARE_KERNELS(const residual_loops, hansa_residual_loops);

static inline const residual_loops *residual_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_residual_loops);
}

#endif
