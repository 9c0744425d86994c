/* Reading from a source. Everything above this is the same for memory, files and pipes. */
#ifndef HANSA_IO_SOURCE_H
#define HANSA_IO_SOURCE_H

#include "core/buffer.h"

#include <hansa/io.h>

/* Exactly one of `memory`, `read_at` and `read` is set. A kind of source that needs more puts this first in a
 * struct of its own, so that hansa_source_close() frees it all. A read that fails says why, as any call
 * does. */
struct hansa_source {
    const uint8_t *memory;
    hansa_status (*read_at)(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size);
    /* Gives no bytes only at the end. */
    hansa_status (*read)(const hansa_source *source, uint8_t *out, size_t capacity, size_t *size);
    /* These three may be NULL. */
    hansa_neighbour_fn *open_neighbour;
    void (*expect)(const hansa_source *source, uint64_t offset, uint64_t size);
    void (*release)(hansa_source *source);
    void *user;
    uint64_t size; /* if it can seek */
    size_t grain;  /* how many bytes a short read may have to make, if it must make more than its own; or 0 */
    struct file_place *place; /* if it is a file that was opened by its name; closing frees it */
};

hansa_source hansa_memory_source(const void *data, size_t size);

static inline bool source_can_seek(const hansa_source *source) {
    return !source->read;
}

/* For a range that lies within a source that can seek. */
hansa_status hansa_source_read(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size);

/* Says that such a range will soon be read, so that a slow source can fetch it in one go. */
static inline void source_expect(const hansa_source *source, uint64_t offset, uint64_t size) {
    if (source->expect && size)
        source->expect(source, offset, size);
}

/* Points *data at such a range: in place, or read into `room`. */
hansa_status hansa_source_view(const hansa_source *source, uint64_t offset, size_t size, buffer *room,
                               const uint8_t **data);

/* One pass from the start of a source. Zero all but `source` to begin. */
typedef struct source_reader {
    const hansa_source *source;
    uint64_t position;
    buffer peeked; /* of a pipe: its first bytes, which are given out again */
    bool ended;
} source_reader;

/* A stretch of the source that one thread has taken. */
typedef struct source_span {
    uint64_t offset;
    size_t size;
    const uint8_t *data;
} source_span;

/* A reader of a pipe whose first bytes have come already, and which has no more for now. It borrows them, so
 * it is only for peeking, and is not closed. */
source_reader hansa_reader_of_pipe_start(const uint8_t *start, size_t size);

/* Shows up to `size` bytes from the start, before any is taken. They last until the next call on the reader.
 */
hansa_status hansa_reader_peek(source_reader *reader, size_t size, source_span *span);

/* Takes the next `size` bytes, or all that are left. Only a pipe is read at once. Any other source waits for
 * hansa_reader_fetch(), which several threads may call together. */
hansa_status hansa_reader_take(source_reader *reader, size_t size, buffer *room, source_span *span);
hansa_status hansa_reader_fetch(const source_reader *reader, buffer *room, source_span *span);

/* Both steps together. */
hansa_status hansa_reader_read(source_reader *reader, size_t size, buffer *room, source_span *span);

/* Says that all the rest will be read, if that is enough to be worth a hint. */
void hansa_reader_expect_rest(const source_reader *reader);

/* Frees what peeking holds. */
void hansa_reader_close(source_reader *reader);

#endif
