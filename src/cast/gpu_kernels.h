/* What the GPU's casts are given.
 *
 * They only look codes up, in tables that the CPU's casts have filled, so they cannot round otherwise. */
#ifndef HANSA_CAST_GPU_KERNELS_H
#define HANSA_CAST_GPU_KERNELS_H

#include "gpu/vectors.h"

#include <stddef.h>

/* All three are aligned to 16 bytes. */
typedef struct cast_job {
    const uint8_t *in;
    uint8_t *out;
    const uint8_t *table;
    size_t count;
} cast_job;

enum { NARROW_THREADS = 512, NARROW_LOADS = 4 };

/* A byte for each 16-bit float. A float32 uses the table of bfloat16. */
typedef struct narrow_memory {
    vec16 table[(1 << 16) / sizeof(vec16)];
} narrow_memory;

enum { WIDEN_THREADS = 256, WIDEN_LOADS = 8 };

/* For each byte its value, or its two values. */
typedef struct widen_memory {
    vec16 table[sizeof(uint32_t[256][2]) / sizeof(vec16)];
} widen_memory;

#endif
