#include "codec/part.h"

#include "codec/planes.h"
#include "core/error.h"

#include <assert.h>

hansa_status hansa_append_number(buffer *payload, uint64_t value, size_t size) {
    assert(size <= sizeof value);
    return hansa_buffer_append(payload, &value, size);
}

hansa_status hansa_part_append(codec_workspace *space, const uint8_t *data, size_t size, unsigned width,
                               bool may_repeat, buffer *payload) {
    return hansa_part_append_as(space, data, size, (plane_layout){width, 0}, may_repeat, payload);
}

hansa_status hansa_part_append_as(codec_workspace *space, const uint8_t *data, size_t size,
                                  plane_layout layout, bool may_repeat, buffer *payload) {
    enum { SIZES = 2 * COUNT_BYTES };
    TRY(hansa_buffer_grow(payload, payload->size + SIZES + size + PAYLOAD_SLACK));
    uint8_t *start = payload->data + payload->size;
    coded_chunk chunk;
    TRY(hansa_planes_encode(space, data, size, (plane_hints){layout, .counting = may_repeat}, start + SIZES,
                            &chunk, NULL));
    store_le(store_le(start, chunk.payload_size - chunk.tail_size, COUNT_BYTES), chunk.tail_size,
             COUNT_BYTES);
    payload->size += SIZES + chunk.payload_size;
    return HANSA_OK;
}

hansa_status hansa_part_append_raw(const uint8_t *data, size_t size, buffer *payload) {
    static const uint8_t tail[] = {1, 0, PLANE_RAW};
    TRY(hansa_append_number(payload, size, COUNT_BYTES));
    TRY(hansa_append_number(payload, sizeof tail, COUNT_BYTES));
    TRY(hansa_buffer_append(payload, data, size));
    return hansa_buffer_append(payload, tail, sizeof tail);
}

hansa_status hansa_part_read(codec_workspace *space, cursor *from, uint8_t *out, size_t size) {
    size_t body_size = cursor_number(from, COUNT_BYTES);
    size_t tail_size = cursor_number(from, COUNT_BYTES);
    coded_chunk chunk = {.size = size,
                         .payload = cursor_take(from, body_size + tail_size),
                         .payload_size = body_size + tail_size,
                         .tail_size = tail_size};
    if (from->overrun || !size)
        return FAIL(HANSA_ERROR_CORRUPT, "one of its parts does not fit in it");
    return hansa_planes_decode(space, &chunk, out, false, NULL);
}
