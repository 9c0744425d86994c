/* A scale model and a chunk stay within their buffers, and give a result that depends on nothing else. */
#include "fuzz.h"

#include "scale_model/model.h"

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    static bytes model;
    static uint64_t model_offset;
    if (header.kind == RECORD_SCALE_MODEL) {
        model = payload;
        model_offset = content_offset;
    }
    if (header.kind == CODEC_MODELLED && header.content_size <= UINT16_MAX)
        ADD_SEED(NUMBER(header.content_size - 1, 2), NUMBER(content_offset - model_offset, 3),
                 NUMBER(model.size, 2), model, payload);
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    coded_chunk chunk = {.codec = CODEC_MODELLED, .size = 1 + cursor_number(&from, 2)};
    uint64_t offset = cursor_number(&from, 3);
    bytes stored_model = take_copy(&from, cursor_number(&from, 2));
    bytes payload = take_copy(&from, size);
    chunk.payload = payload.data;
    chunk.payload_size = chunk.tail_size = payload.size;

    codec_workspace space = {0};
    scale_model model = {0};
    uint8_t *outs[] = {must_allocate(chunk.size), must_allocate(chunk.size)};
    if (hansa_scale_model_read(&space, stored_model.data, stored_model.size, &model) == HANSA_OK) {
        hansa_modelled_decode(&space, &model, &chunk, offset, outs[0]);
        bool lacked_only_the_hash = strstr(hansa_last_error(), "checksum");
        chunk.hash = hash_bytes(outs[0], chunk.size, 0);
        hansa_status status =
            hansa_modelled_decode(&space, &model, &chunk, offset, memset(outs[1], 1, chunk.size));
        assert_int_equal(status, lacked_only_the_hash ? HANSA_OK : HANSA_ERROR_CORRUPT);
    }
    hansa_scale_model_free(&model);
    hansa_workspace_free(&space);
    free(outs[0]);
    free(outs[1]);
    free(payload.data);
    free(stored_model.data);
    return 0;
}
