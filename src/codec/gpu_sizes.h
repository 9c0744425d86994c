/* How a GPU's block is laid over a chunk, and what it keeps in shared memory to decode planes. */
#ifndef HANSA_CODEC_GPU_SIZES_H
#define HANSA_CODEC_GPU_SIZES_H

#include "codec/payload.h"
#include "gpu/vectors.h"

enum {
    CHUNK_THREADS = 256,
    CHUNK_WARPS = CHUNK_THREADS / WARP_LANES,
    THREAD_VECTORS = 2,
    WARP_ELEMENTS = sizeof(vec16) * WARP_LANES * THREAD_VECTORS,
    STEP_ELEMENTS = WARP_ELEMENTS * CHUNK_WARPS,
    /* Elements of 8 bytes are rare in models, and would halve the number of blocks that fit. */
    MAX_GPU_PLANES = 4
};

/* Steps use the two in turn, and so need only one barrier each. */
typedef struct escape_totals {
    uint32_t by_warp[2][CHUNK_WARPS];
} escape_totals;

typedef struct tier_reader {
    const uint8_t *digits;
    const uint8_t *rest; /* the next tier's values, aligned */
    uint32_t count, rest_count;
    tier step;
} tier_reader;

typedef struct gpu_plane {
    tier_reader first_tier; /* of a raw plane, only `digits` counts, and has its bytes */
    const uint8_t *lists[2];
    uint8_t *scratch;
    uint32_t size; /* of all its tiers */
    uint32_t used_symbols[8];
    cascade code;
    uint8_t mode;
    uint8_t constant;
} gpu_plane;

typedef struct gpu_scales {
    stored_scales stored;
    uint8_t *scratch[2];     /* for the rows' tiers, and the columns' */
    const uint8_t *ranks[2]; /* within that, or NULL if all are 0 */
    uint32_t last_row;
} gpu_scales;

typedef struct gpu_planes {
    gpu_plane planes[MAX_GPU_PLANES];
    uint8_t order[MAX_GPU_PLANES]; /* as they are stored */
    uint32_t width, rotation;
    bool is_scaled;
    gpu_scales scales;
    escape_totals totals;
} gpu_planes;

/* Each warp's part of a step, plane by plane. */
typedef struct plane_stages {
    vec16 by_warp[CHUNK_WARPS][MAX_GPU_PLANES][WARP_ELEMENTS / sizeof(vec16)];
} plane_stages;

#endif
