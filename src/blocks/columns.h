/* A chunk of blocks, cut only between bytes. docs/format.md defines the payload. */
#ifndef HANSA_BLOCKS_COLUMNS_H
#define HANSA_BLOCKS_COLUMNS_H

#include "codec/chunk.h"

#include <hansa/model.h>

enum { MOST_COLUMNS = 5 };

typedef struct block_column {
    uint8_t size;  /* in each block; 0 after the last column */
    uint8_t width; /* of its elements */
} block_column;

typedef struct column_type {
    const char *name;
    block_column columns[MOST_COLUMNS];
} column_type;

/* NULL if its columns are not known. */
const column_type *hansa_column_type_of(const hansa_block_layout *layout);

/* As hansa_blocks_encode() and hansa_blocks_decode(). */
hansa_status hansa_columns_encode(codec_workspace *space, const column_type *type, const uint8_t *data,
                                  size_t size, buffer *payload, coded_chunk *chunk);
hansa_status hansa_columns_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out);

#endif
