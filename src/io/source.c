#include "io/source.h"

#include "core/bytes.h"
#include "core/error.h"

#include <stdlib.h>

/* One that is in memory, or that calls the user's code. */
typedef struct given_source {
    hansa_source source;
    hansa_read_fn *read;
    hansa_read_at_fn *read_at;
    hansa_expect_fn *expect;
} given_source;

static hansa_status call_read(const hansa_source *source, uint8_t *out, size_t capacity, size_t *size) {
    int error = ((const given_source *)source)->read(source->user, out, capacity, size);
    return error ? FAIL_IO("cannot read", error) : HANSA_OK;
}

static hansa_status call_read_at(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    int error = ((const given_source *)source)->read_at(source->user, offset, out, size);
    return error ? FAIL_IO("cannot read", error) : HANSA_OK;
}

static hansa_status new_source(given_source value, hansa_source **source) {
    REQUIRE_POINTER(source);
    given_source *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY("a source");
    *made = value;
    *source = &made->source;
    return HANSA_OK;
}

hansa_source hansa_memory_source(const void *data, size_t size) {
    return (hansa_source){.memory = size ? data : "", .size = size};
}

hansa_status hansa_source_from_memory(const void *data, size_t size, hansa_source **source) {
    if (size)
        REQUIRE_POINTER(data);
    return new_source((given_source){.source = hansa_memory_source(data, size)}, source);
}

hansa_status hansa_source_from_read(hansa_read_fn *read, void *user, hansa_source **source) {
    REQUIRE_POINTER(read);
    return new_source((given_source){{.read = call_read, .user = user}, .read = read}, source);
}

hansa_status hansa_source_from_read_at(hansa_read_at_fn *read_at, void *user, uint64_t size,
                                       hansa_source **source) {
    REQUIRE_POINTER(read_at);
    return new_source(
        (given_source){{.read_at = call_read_at, .user = user, .size = size}, .read_at = read_at}, source);
}

static void call_expect(const hansa_source *source, uint64_t offset, uint64_t size) {
    ((const given_source *)source)->expect(source->user, offset, size);
}

static hansa_status check_takes_callback(const hansa_source *source, const char *purpose) {
    REQUIRE_POINTER(source);
    if (source->read_at != call_read_at)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "only a source from hansa_source_from_read_at() takes a callback for %s", purpose);
    return HANSA_OK;
}

hansa_status hansa_source_set_neighbours(hansa_source *source, hansa_neighbour_fn *open) {
    TRY(check_takes_callback(source, "neighbours"));
    source->open_neighbour = open;
    return HANSA_OK;
}

hansa_status hansa_source_set_expect(hansa_source *source, hansa_expect_fn *expect) {
    TRY(check_takes_callback(source, "hints"));
    ((given_source *)source)->expect = expect;
    source->expect = expect ? call_expect : NULL;
    return HANSA_OK;
}

void hansa_source_close(hansa_source *source) {
    if (source && source->release)
        source->release(source);
    if (source)
        free(source->place);
    free(source);
}

hansa_status hansa_source_read(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    if (size && source->memory)
        memcpy(out, source->memory + offset, size);
    return size && !source->memory ? source->read_at(source, offset, out, size) : HANSA_OK;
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
        TRY(reader->source->read(reader->source, out + *filled, size - *filled, &got));
        *filled += got;
        reader->ended = !got;
    }
    return HANSA_OK;
}

static hansa_status read_nothing(const hansa_source *source, uint8_t *out, size_t capacity, size_t *size) {
    (void)source, (void)out, (void)capacity;
    *size = 0;
    return HANSA_OK;
}

source_reader hansa_reader_of_pipe_start(const uint8_t *start, size_t size) {
    static const hansa_source dry_pipe = {.read = read_nothing};
    return (source_reader){
        .source = &dry_pipe,
        .peeked = {.data = (uint8_t *)(size ? start : (const void *)""), .size = size, .capacity = size},
        .ended = true};
}

hansa_status hansa_reader_peek(source_reader *reader, size_t size, source_span *span) {
    buffer *peeked = &reader->peeked;
    if (source_can_seek(reader->source)) {
        *span = (source_span){.size = min_u64(size, reader->source->size)};
        return hansa_source_view(reader->source, 0, span->size, peeked, &span->data);
    }
    if (!reader->ended)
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

void hansa_reader_expect_rest(const source_reader *reader) {
    enum { SHORT_REST = 64 << 10 };
    if (source_can_seek(reader->source) && reader->source->size - reader->position > SHORT_REST)
        source_expect(reader->source, reader->position, reader->source->size - reader->position);
}

void hansa_reader_close(source_reader *reader) {
    hansa_buffer_free(&reader->peeked);
}
