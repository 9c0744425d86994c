#include "io/sink.h"

#include "core/bytes.h"
#include "core/error.h"
#include "os/files.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct given_sink {
    hansa_sink sink;
    hansa_write_fn *write; /* or else: */
    int fd;
} given_sink;

static hansa_status write_given(hansa_sink *sink, const uint8_t *data, size_t size) {
    const given_sink *given = (const given_sink *)sink;
    int error = given->write ? given->write(sink->user, data, size) : hansa_os->write(given->fd, data, size);
    return error ? FAIL_IO("cannot write", error) : HANSA_OK;
}

static hansa_status new_sink(given_sink value, hansa_sink **sink) {
    REQUIRE_POINTER(sink);
    given_sink *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY("a sink");
    *made = value;
    *sink = &made->sink;
    return HANSA_OK;
}

hansa_status hansa_sink_from_memory(void *data, size_t capacity, hansa_sink **sink) {
    if (capacity)
        REQUIRE_POINTER(data);
    return new_sink((given_sink){.sink = memory_sink(data, capacity)}, sink);
}

hansa_status hansa_sink_from_fd(int fd, hansa_sink **sink) {
    return new_sink((given_sink){{.write = write_given}, .fd = fd}, sink);
}

hansa_status hansa_sink_from_write(hansa_write_fn *write, void *user, hansa_sink **sink) {
    REQUIRE_POINTER(write);
    return new_sink((given_sink){{.write = write_given, .user = user}, .write = write}, sink);
}

static hansa_status append_to_buffer(hansa_sink *sink, const uint8_t *data, size_t size) {
    return hansa_buffer_append(sink->user, data, size);
}

hansa_sink hansa_buffer_sink(buffer *text) {
    return (hansa_sink){.write = append_to_buffer, .user = text};
}

uint64_t hansa_sink_size(const hansa_sink *sink) {
    return sink ? sink->size : 0;
}

void hansa_sink_close(hansa_sink *sink) {
    free(sink);
}

hansa_status hansa_sink_place(const hansa_sink *sink, uint64_t offset, size_t size, uint8_t **place) {
    if (offset + size > sink->capacity)
        return FAIL(HANSA_ERROR_BUFFER_TOO_SMALL,
                    "the output buffer holds %zu bytes, and needs at least %" PRIu64, sink->capacity,
                    offset + size);
    *place = sink->memory + offset;
    return HANSA_OK;
}

hansa_status hansa_sink_write(hansa_sink *sink, const void *data, size_t size) {
    if (!size)
        return HANSA_OK;
    if (sink->write) {
        TRY(sink->write(sink, data, size));
    } else {
        uint8_t *place = NULL;
        TRY(hansa_sink_place(sink, sink->size, size, &place));
        memcpy(place, data, size);
    }
    sink->size += size;
    return HANSA_OK;
}
