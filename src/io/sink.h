/* Writing to a sink. */
#ifndef HANSA_IO_SINK_H
#define HANSA_IO_SINK_H

#include <hansa/io.h>

struct hansa_sink {
    hansa_write_fn *write; /* NULL for memory */
    void *user;
    uint8_t *memory;
    size_t capacity;
    uint64_t size;
    int fd;
};

static inline hansa_sink memory_sink(void *data, size_t capacity) {
    return (hansa_sink){.memory = data, .capacity = capacity};
}

hansa_status hansa_sink_write(hansa_sink *sink, const void *data, size_t size);

/* Threads can fill a memory sink together. This gives the place of `size` bytes at `offset`, if they fit. */
hansa_status hansa_sink_place(const hansa_sink *sink, uint64_t offset, size_t size, uint8_t **place);

#endif
