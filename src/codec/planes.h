/* The codec for numbers: elements are split into byte planes, and each plane is coded in its own way. */
#ifndef HANSA_CODEC_PLANES_H
#define HANSA_CODEC_PLANES_H

#include "codec/cascade.h"
#include "codec/chunk.h"

enum { ZSTD_PLANE_SIZE_BYTES = 3 };

/* What is known of the elements. */
typedef struct plane_hints {
    plane_layout layout;
    bool counting; /* for integers, whose single planes can repeat where the elements do not */
    bool may_scale;
    row_grid grid;
} plane_hints;

/* The payload goes to `room`, and may use its slack. For a whole chunk it hashes the data on the way, and
 * sets *repeats if zstd might do better. For a part of one, `repeats` is NULL. */
hansa_status hansa_planes_encode(codec_workspace *space, const uint8_t *data, size_t size, plane_hints hints,
                                 uint8_t *room, coded_chunk *chunk, bool *repeats);

/* Also for CODEC_SCALED. Gives the hash of what it wrote, unless `hash` is NULL. */
hansa_status hansa_planes_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                 bool past_cache, uint64_t *hash);

#endif
