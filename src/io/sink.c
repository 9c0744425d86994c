#include "io/sink.h"

#include "core/bytes.h"
#include "core/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static int write_file(void *user, const void *data, size_t size) {
    const hansa_sink *sink = user;
    for (size_t done = 0; done < size;) {
        ssize_t put = write(sink->fd, (const uint8_t *)data + done, size - done);
        if (put == 0)
            return ENOSPC;
        if (put < 0 && errno != EINTR)
            return errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

static hansa_status new_sink(hansa_sink value, hansa_sink **sink) {
    REQUIRE_POINTER(sink);
    *sink = malloc(sizeof **sink);
    if (!*sink)
        return FAIL_MEMORY("a sink");
    **sink = value;
    return HANSA_OK;
}

hansa_status hansa_sink_from_memory(void *data, size_t capacity, hansa_sink **sink) {
    if (capacity)
        REQUIRE_POINTER(data);
    return new_sink(memory_sink(data, capacity), sink);
}

hansa_status hansa_sink_from_fd(int fd, hansa_sink **sink) {
    TRY(new_sink((hansa_sink){.write = write_file, .fd = fd}, sink));
    (*sink)->user = *sink;
    return HANSA_OK;
}

hansa_status hansa_sink_from_write(hansa_write_fn *write, void *user, hansa_sink **sink) {
    REQUIRE_POINTER(write);
    return new_sink((hansa_sink){.write = write, .user = user}, sink);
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
        int error = sink->write(sink->user, data, size);
        if (error)
            return FAIL_IO("cannot write", error);
    } else {
        uint8_t *place = NULL;
        TRY(hansa_sink_place(sink, sink->size, size, &place));
        memcpy(place, data, size);
    }
    sink->size += size;
    return HANSA_OK;
}
