#include "io/source.h"

#include "core/bytes.h"
#include "core/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returned in place of an errno value. */
enum { FILE_SHRANK = -1 };

static int read_file_at(void *user, uint64_t offset, void *out, size_t size) {
    const hansa_source *source = user;
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(source->fd, (uint8_t *)out + done, size - done, (off_t)(source->fd_start + offset + done));
        if (got == 0)
            return FILE_SHRANK;
        if (got < 0 && errno != EINTR)
            return errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

static int read_pipe(void *user, void *out, size_t capacity, size_t *size) {
    const hansa_source *source = user;
    for (;;) {
        ssize_t got = read(source->fd, out, capacity);
        if (got >= 0) {
            *size = (size_t)got;
            return 0;
        }
        if (errno != EINTR)
            return errno;
    }
}

static hansa_status new_source(hansa_source value, hansa_source **source) {
    REQUIRE_POINTER(source);
    *source = malloc(sizeof **source);
    if (!*source)
        return FAIL_MEMORY("a source");
    **source = value;
    return HANSA_OK;
}

hansa_source hansa_memory_source(const void *data, size_t size) {
    return (hansa_source){.memory = size ? data : "", .size = size};
}

hansa_status hansa_source_from_memory(const void *data, size_t size, hansa_source **source) {
    if (size)
        REQUIRE_POINTER(data);
    return new_source(hansa_memory_source(data, size), source);
}

hansa_status hansa_source_from_fd(int fd, hansa_source **source) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return FAIL_IO("cannot read", errno);
    hansa_source value = {.fd = fd, .read = read_pipe};
    /* Files that the kernel makes up as they are read claim to be empty. */
    char first = 0;
    bool has_size = S_ISREG(file.st_mode) && (file.st_size || pread(fd, &first, 1, 0) == 0);
    off_t start = has_size ? lseek(fd, 0, SEEK_CUR) : -1;
    if (start >= 0 && start <= file.st_size)
        value = (hansa_source){.fd = fd,
                               .read_at = read_file_at,
                               .fd_start = (uint64_t)start,
                               .size = (uint64_t)(file.st_size - start)};
    TRY(new_source(value, source));
    (*source)->user = *source;
    return HANSA_OK;
}

hansa_status hansa_source_from_read(hansa_read_fn *read, void *user, hansa_source **source) {
    REQUIRE_POINTER(read);
    return new_source((hansa_source){.read = read, .user = user}, source);
}

hansa_status hansa_source_from_read_at(hansa_read_at_fn *read_at, void *user, uint64_t size,
                                       hansa_source **source) {
    REQUIRE_POINTER(read_at);
    return new_source((hansa_source){.read_at = read_at, .user = user, .size = size}, source);
}

void hansa_source_close(hansa_source *source) {
    free(source);
}

hansa_status hansa_source_read(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    if (size && source->memory)
        memcpy(out, source->memory + offset, size);
    int error = size && !source->memory ? source->read_at(source->user, offset, out, size) : 0;
    if (error == FILE_SHRANK && source->read_at == read_file_at)
        return FAIL_CHANGED_INPUT("the file shrank from %" PRIu64 " bytes while it was being read",
                                  source->size);
    return error ? FAIL_IO("cannot read", error) : HANSA_OK;
}

hansa_status hansa_source_view(const hansa_source *source, uint64_t offset, size_t size, buffer *room,
                               const uint8_t **data) {
    if (source->memory) {
        *data = source->memory + offset;
        return HANSA_OK;
    }
    TRY(hansa_buffer_reserve(room, max_u64(size, 1)));
    *data = room->data;
    return hansa_source_read(source, offset, room->data, size);
}

/* Reads until `out` holds `size` bytes or the pipe ends. */
static hansa_status fill_from_pipe(source_reader *reader, uint8_t *out, size_t size, size_t *filled) {
    while (*filled < size && !reader->ended) {
        size_t got = 0;
        int error = reader->source->read(reader->source->user, out + *filled, size - *filled, &got);
        if (error)
            return FAIL_IO("cannot read", error);
        *filled += got;
        reader->ended = !got;
    }
    return HANSA_OK;
}

hansa_status hansa_reader_peek(source_reader *reader, size_t size, source_span *span) {
    buffer *peeked = &reader->peeked;
    if (source_can_seek(reader->source)) {
        *span = (source_span){.size = min_u64(size, reader->source->size)};
        return hansa_source_view(reader->source, 0, span->size, peeked, &span->data);
    }
    TRY(hansa_buffer_grow(peeked, size));
    TRY(fill_from_pipe(reader, peeked->data, size, &peeked->size));
    *span = (source_span){.size = min_u64(size, peeked->size), .data = peeked->data};
    return HANSA_OK;
}

hansa_status hansa_reader_take(source_reader *reader, size_t size, buffer *room, source_span *span) {
    *span = (source_span){.offset = reader->position};
    if (source_can_seek(reader->source)) {
        span->size = min_u64(size, reader->source->size - reader->position);
    } else {
        TRY(hansa_buffer_reserve(room, max_u64(size, 1)));
        span->data = room->data;
        if (reader->position < reader->peeked.size) {
            span->size = min_u64(size, reader->peeked.size - reader->position);
            memcpy(room->data, reader->peeked.data + reader->position, span->size);
        }
        TRY(fill_from_pipe(reader, room->data, size, &span->size));
    }
    reader->position += span->size;
    if (reader->position >= reader->peeked.size)
        hansa_buffer_free(&reader->peeked);
    return HANSA_OK;
}

hansa_status hansa_reader_fetch(const source_reader *reader, buffer *room, source_span *span) {
    return span->data ? HANSA_OK
                      : hansa_source_view(reader->source, span->offset, span->size, room, &span->data);
}

hansa_status hansa_reader_read(source_reader *reader, size_t size, buffer *room, source_span *span) {
    TRY(hansa_reader_take(reader, size, room, span));
    return hansa_reader_fetch(reader, room, span);
}

void hansa_reader_close(source_reader *reader) {
    hansa_buffer_free(&reader->peeked);
}
