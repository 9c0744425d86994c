/* A chunk of quantised blocks, coded field by field. docs/format.md defines the payload. */
#ifndef HANSA_BLOCKS_BLOCKS_H
#define HANSA_BLOCKS_BLOCKS_H

#include "blocks/fields.h"
#include "codec/chunk.h"

/* `size` is a whole number of blocks, and not 0. The chunk's payload lies in `payload`, whose content is
 * replaced, and may be larger than the data. */
hansa_status hansa_blocks_encode(codec_workspace *space, const block_type *type, const uint8_t *data,
                                 size_t size, buffer *payload, coded_chunk *chunk);

/* Does not check the hash. An error's message goes on from "the chunk is damaged: ". */
hansa_status hansa_blocks_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out);

#endif
