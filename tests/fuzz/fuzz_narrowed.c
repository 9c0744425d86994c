/* A narrowed chunk stays within its buffers and its wide tensor, and gives a result that depends on nothing
 * else. */
#include "fuzz.h"

#include "archive/narrowed.h"

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    (void)content_offset;
    if (header.kind == CODEC_NARROWED && header.content_size <= UINT16_MAX)
        ADD_SEED(NUMBER(header.content_size - 1, 2), (bytes){payload.data + 8, payload.size - 8});
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { WIDE_SIZE = 40000 };
    cursor from = {.next = data, .left = size};
    narrowed_chunk chunk = {.rest.size = 1 + cursor_number(&from, 2)};
    chunk.first = cursor_number(&from, 8);
    bytes payload = take_copy(&from, size);
    chunk.rest.payload = payload.data;
    chunk.rest.payload_size = payload.size;
    uint8_t *wide = must_allocate(WIDE_SIZE);
    for (uint64_t at = 0; at < WIDE_SIZE; at += 8)
        store_le(wide + at, (at + size) * 0x9E3779B97F4A7C15, 8);
    hansa_source source = hansa_memory_source(wide, WIDE_SIZE);
    base_part part = {.source = &source, .size = WIDE_SIZE};

    codec_workspace space = {0};
    delta_workspace delta = {0};
    buffer rooms[2] = {{0}};
    uint8_t *out = must_allocate(chunk.rest.size);
    uint64_t hashes[2] = {0};
    hansa_status statuses[2];
    for (int i = 0; i < 2; i++) {
        statuses[i] = hansa_narrowed_decode((narrowed_room){&space, &delta, &rooms[0], &rooms[1]}, &chunk,
                                            &part, i ? NULL : out, false, &hashes[i]);
        const buffer used[] = {space.fields, rooms[0], rooms[1]};
        for (size_t room = 0; room < COUNT_OF(used); room++)
            if (used[room].data)
                memset(used[room].data, 0xA5, used[room].capacity);
    }
    assert_true(statuses[0] == HANSA_OK || statuses[0] == HANSA_ERROR_CORRUPT);
    assert_int_equal(statuses[0], statuses[1]);
    assert_int_equal(hashes[0], hashes[1]);
    assert_true(statuses[0] != HANSA_OK || hashes[0] == hash_bytes(out, chunk.rest.size, 0));
    hansa_workspace_free(&space);
    delta_workspace_free(&delta);
    hansa_buffer_free(&rooms[0]);
    hansa_buffer_free(&rooms[1]);
    free(out);
    free(wide);
    free(payload.data);
    return 0;
}
