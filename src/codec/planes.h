/* The codec for numbers: elements are split into byte planes, and each plane is coded in its own way. */
#ifndef HANSA_CODEC_PLANES_H
#define HANSA_CODEC_PLANES_H

#include "codec/cascade.h"
#include "codec/chunk.h"

enum { ZSTD_PLANE_SIZE_BYTES = 3 };

/* Hashes the data on the way. The payload goes to `room`, and may use its slack. `counting` is for integers,
 * whose single planes can repeat where the elements do not. Sets *repeats, unless that is NULL, if zstd might
 * do better. */
hansa_status hansa_planes_encode(codec_workspace *space, const uint8_t *data, size_t size,
                                 plane_layout layout, bool counting, uint8_t *room, coded_chunk *chunk,
                                 bool *repeats);

/* Gives the hash of what it wrote. */
hansa_status hansa_planes_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                 bool past_cache, uint64_t *hash);

#endif
