/* A scale model and a chunk stay within their buffers, and give a result that depends on nothing else. */
#include "fuzz.h"

#include "archive/codecs.h"
#include "scale_model/model.h"

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    static bytes model;
    static uint64_t model_offset;
    if (header.kind == RECORD_SCALE_MODEL) {
        model = payload;
        model_offset = content_offset;
    }
    if (need_of(header.kind) == NEEDS_SCALE_MODEL && header.content_size <= UINT16_MAX)
        ADD_SEED(NUMBER(header.content_size - 1, 2), NUMBER(content_offset - model_offset, 3),
                 NUMBER(header.payload_size - header.tail_size, 2), NUMBER(model.size, 2), model, payload);
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    coded_chunk chunk = {.size = 1 + cursor_number(&from, 2)};
    uint64_t offset = cursor_number(&from, 3);
    size_t body_size = cursor_number(&from, 2);
    bytes stored_model = take_copy(&from, cursor_number(&from, 2));
    bytes payload = take_copy(&from, size);
    chunk.payload = payload.data;
    chunk.payload_size = chunk.tail_size = payload.size;

    codec_workspace space = {0};
    scale_model model = {0};
    uint8_t *outs[] = {must_allocate(chunk.size), must_allocate(chunk.size)};
    if (hansa_scale_model_read(&space, stored_model.data, stored_model.size, &model) == HANSA_OK) {
        chunk.codec = model.rung_count ? CODEC_LADDER : CODEC_MODELLED;
        chunk.tail_size -= model.rung_count ? min_u64(body_size, payload.size) : 0;
        hansa_status statuses[2];
        for (int i = 0; i < 2; i++) {
            decode_job job = {.space = &space,
                              .out = memset(outs[i], i, chunk.size),
                              .past_cache = i,
                              .scale_model = &model,
                              .scale_model_offset = offset};
            uint64_t hash = 0;
            statuses[i] = hansa_codec_info(chunk.codec)->decode(&job, &chunk, &hash);
            assert_true(statuses[i] == HANSA_OK ? hash == hash_bytes(outs[i], chunk.size, 0)
                                                : statuses[i] == HANSA_ERROR_CORRUPT);
        }
        assert_int_equal(statuses[0], statuses[1]);
        assert_true(statuses[0] != HANSA_OK || memcmp(outs[0], outs[1], chunk.size) == 0);
    }
    hansa_scale_model_free(&model);
    hansa_workspace_free(&space);
    free(outs[0]);
    free(outs[1]);
    free(payload.data);
    free(stored_model.data);
    return 0;
}
