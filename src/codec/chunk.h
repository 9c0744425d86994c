/* One chunk to and from bytes. */
#ifndef HANSA_CODEC_CHUNK_H
#define HANSA_CODEC_CHUNK_H

#include "codec/payload.h"
#include "codec/workspace.h"

#include <hansa/dtype.h>

/* Any change to a payload's body changes what it decodes to, so the hash of the original covers the body.
 * That is not so for tables and zstd frames. They form the payload's tail, which the archive layer checks
 * itself. */
typedef struct coded_chunk {
    uint8_t codec;
    size_t size;   /* of the original; not 0 */
    uint64_t hash; /* of the original */
    const uint8_t *payload;
    size_t payload_size;
    size_t tail_size;
} coded_chunk;

/* Where a chunk lies in its matrix. A length of 0 or 1 says that there are no rows. */
typedef struct row_grid {
    size_t length, first_column;
} row_grid;

/* The encoder may write this much more than a chunk's size on its way. */
enum { PAYLOAD_SLACK = 2 + MAX_PLANES };

/* The layout that puts a float's exponent, or as much of its low end as fits, in the top plane. */
plane_layout hansa_layout_of(hansa_dtype dtype, size_t size);

bool hansa_chunk_is_constant(const uint8_t *data, size_t size, size_t width);

/* Picks a codec that needs nothing else. HANSA_UNDEFINED means bytes of unknown type. `room` holds size +
 * PAYLOAD_SLACK bytes. The payload is no larger than the data, and lies at `room`, in the workspace or in the
 * data itself. */
hansa_status hansa_chunk_encode(codec_workspace *space, const uint8_t *data, size_t size, hansa_dtype dtype,
                                row_grid grid, uint8_t *room, coded_chunk *chunk);

/* Neither checks the hash. An error's message goes on from "the chunk is damaged: ". */
hansa_status hansa_stored_decode(const coded_chunk *chunk, uint8_t *out);
hansa_status hansa_constant_decode(const coded_chunk *chunk, uint8_t *out);

hansa_status hansa_chunk_check_hash(const coded_chunk *chunk, uint64_t hash);

#endif
