/* The codecs of quantised blocks stay within their buffers, and give a result that depends on nothing else.
 */
#include "fuzz.h"

#include "blocks/blocks.h"
#include "blocks/columns.h"

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    (void)content_offset;
    if ((header.kind == CODEC_BLOCKS || header.kind == CODEC_COLUMNS) && header.content_size <= UINT16_MAX)
        ADD_SEED(NUMBER(header.kind == CODEC_COLUMNS, 1), NUMBER(header.content_size - 1, 2), payload);
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    bool is_columns = cursor_number(&from, 1) % 2;
    coded_chunk chunk = {.size = 1 + cursor_number(&from, 2)};
    bytes payload = take_copy(&from, size);
    chunk.payload = payload.data;
    chunk.payload_size = chunk.tail_size = payload.size;

    codec_workspace space = {0};
    uint8_t *outs[2];
    hansa_status statuses[2];
    for (int i = 0; i < 2; i++) {
        outs[i] = memset(must_allocate(chunk.size), i, chunk.size);
        statuses[i] = (is_columns ? hansa_columns_decode : hansa_blocks_decode)(&space, &chunk, outs[i]);
        if (space.fields.data)
            memset(space.fields.data, 0xA5, space.fields.capacity);
    }
    assert_true(statuses[0] == HANSA_OK || statuses[0] == HANSA_ERROR_CORRUPT);
    assert_int_equal(statuses[0], statuses[1]);
    assert_true(statuses[0] != HANSA_OK || memcmp(outs[0], outs[1], chunk.size) == 0);
    hansa_workspace_free(&space);
    free(outs[0]);
    free(outs[1]);
    free(payload.data);
    return 0;
}
