/* Kernels that only tests run. */
#ifndef HANSA_TESTS_GPU_PROBES_H
#define HANSA_TESTS_GPU_PROBES_H

#include "gpu/vectors.h"
#include "hash/secret.h"

enum { PROBE_THREADS = 2 * WARP_LANES };

typedef enum flaw {
    NO_FLAW,
    NO_BLOCK_BARRIER,
    NO_WARP_BARRIER,
    EARLY_READ_OF_COPY,
    UNSET_SHARED_MEMORY,
    MISALIGNED_LOAD,
    DIVERGENT_LANES,
    DIVERGENT_WARPS
} flaw;

/* Without a flaw, `relay` passes each vector on among the threads, and back to its place. */
typedef struct relay_job {
    vec16 *vectors;
    flaw planted;
} relay_job;

typedef struct relay_memory {
    vec16 stops[2][PROBE_THREADS];
    uint32_t zero;
} relay_memory;

typedef struct hash_job {
    const uint8_t *data;
    uint32_t size;
    uint64_t seed;
    hash_secret secret;
    uint64_t *result;
} hash_job;

#endif
