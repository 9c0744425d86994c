/* Writing to a sink. */
#ifndef HANSA_IO_SINK_H
#define HANSA_IO_SINK_H

#include "core/buffer.h"

#include <hansa/io.h>

/* A kind of sink that needs more puts this first in a struct of its own. */
struct hansa_sink {
    hansa_status (*write)(hansa_sink *sink, const uint8_t *data, size_t size); /* NULL for memory */
    void *user;
    uint8_t *memory;
    size_t capacity;
    uint64_t size;
};

static inline hansa_sink memory_sink(void *data, size_t capacity) {
    return (hansa_sink){.memory = data, .capacity = capacity};
}

/* Takes what is written to the sink that is returned, and adds it to `text`. */
hansa_sink hansa_buffer_sink(buffer *text);

hansa_status hansa_sink_write(hansa_sink *sink, const void *data, size_t size);

/* Threads can fill a memory sink together. This gives the place of `size` bytes at `offset`, if they fit. */
hansa_status hansa_sink_place(const hansa_sink *sink, uint64_t offset, size_t size, uint8_t **place);

#endif
