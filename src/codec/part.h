/* Numbers that another codec has set apart, coded as planes inside its payload. */
#ifndef HANSA_CODEC_PART_H
#define HANSA_CODEC_PART_H

#include "codec/chunk.h"
#include "core/cursor.h"

/* `size` is not 0. `may_repeat` asks for a look at whether zstd does better on single planes. */
hansa_status hansa_part_append(codec_workspace *space, const uint8_t *data, size_t size, unsigned width,
                               bool may_repeat, buffer *payload);

hansa_status hansa_part_append_as(codec_workspace *space, const uint8_t *data, size_t size,
                                  plane_layout layout, bool may_repeat, buffer *payload);

/* For bytes that would gain too little to be worth planning. */
hansa_status hansa_part_append_raw(const uint8_t *data, size_t size, buffer *payload);

hansa_status hansa_part_read(codec_workspace *space, cursor *from, uint8_t *out, size_t size);

hansa_status hansa_append_number(buffer *payload, uint64_t value, size_t size);

/* Sizes and counts within a chunk take this many bytes. */
enum { COUNT_BYTES = 3 };

#endif
