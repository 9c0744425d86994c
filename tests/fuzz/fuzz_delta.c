/* A delta chunk gives the same whether it is checked, decoded, streamed or applied in place. */
#include "fuzz.h"

#include "delta/delta.h"

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    enum { KEY_AND_OFFSET = 16 };
    if (need_of(header.kind) == NEEDS_BASE)
        ADD_SEED(NUMBER(header.kind == CODEC_RESIDUAL ? 1 : header.kind, 1),
                 NUMBER(header.content_size - 1, 2), NUMBER(content_offset, 1),
                 {payload.data + KEY_AND_OFFSET, payload.size - KEY_AND_OFFSET});
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    static const uint8_t codecs[] = {CODEC_DIFFERENCE, CODEC_RESIDUAL, CODEC_UNCHANGED, CODEC_SPARSE};
    coded_chunk chunk = {.codec = codecs[cursor_number(&from, 1) % COUNT_OF(codecs)]};
    chunk.size = 1 + cursor_number(&from, 2);
    size_t choice = cursor_number(&from, 1);
    bytes payload = take_copy(&from, size);
    chunk.payload = payload.data;
    chunk.payload_size = chunk.tail_size = payload.size;

    codec_workspace space = {0};
    delta_workspace work = {0};
    uint8_t *base = memset(must_allocate(chunk.size), (int)choice, chunk.size);
    uint8_t *room = must_allocate(choice % CACHE_LINE + chunk.size);
    uint8_t *out = room + choice % CACHE_LINE;
    uint64_t hashes[2] = {0};
    hansa_status status = hansa_delta_decode(&space, &work, &chunk, base, out, choice > 127, &hashes[0]);
    assert_true(status == HANSA_OK || status == HANSA_ERROR_CORRUPT);
    assert_int_equal(hansa_delta_decode(&space, &work, &chunk, base, NULL, false, &hashes[1]), status);
    assert_int_equal(hansa_delta_apply(&space, &work, &chunk, base), status);
    if (status == HANSA_OK)
        assert_true(hashes[0] == hashes[1] && hashes[0] == hash_bytes(out, chunk.size, 0) &&
                    memcmp(out, base, chunk.size) == 0);
    delta_workspace_free(&work);
    hansa_workspace_free(&space);
    free(room);
    free(base);
    free(payload.data);
    return 0;
}
