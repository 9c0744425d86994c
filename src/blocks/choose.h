/* Choosing among all the codecs that need nothing beside their payload. */
#ifndef HANSA_BLOCKS_CHOOSE_H
#define HANSA_BLOCKS_CHOOSE_H

#include "codec/chunk.h"

#include <hansa/model.h>

/* As hansa_chunk_encode(), but also for quantised weights, whose payload may lie in `spare`. `layout` is a
 * hint, and may be NULL. */
hansa_status hansa_encode_alone(codec_workspace *space, const uint8_t *data, size_t size, hansa_dtype dtype,
                                row_grid grid, const hansa_block_layout *layout, uint8_t *room, buffer *spare,
                                coded_chunk *chunk);

#endif
