/* These codecs give the same on the scalar and the best kernels, hash or no hash. */
#include "fuzz.h"

#include "codec/planes.h"

static const uint8_t codecs[] = {CODEC_STORED, CODEC_CONSTANT, CODEC_ZSTD, CODEC_PLANES, CODEC_SCALED};

static void add_chunk(record header, bytes payload, uint64_t content_offset) {
    const uint8_t *codec = memchr(codecs, header.kind, sizeof codecs);
    if (codec && header.content_size <= UINT16_MAX)
        ADD_SEED(NUMBER((size_t)(codec - codecs), 1), NUMBER(header.content_size - 1, 2),
                 NUMBER(header.tail_size, 2), NUMBER(content_offset, 1), payload);
}

void make_seeds(void) {
    each_golden_record(add_chunk);
}

static hansa_status decode(isa_level level, coded_chunk chunk, uint8_t *out, bool past_cache) {
    codec_workspace space = {.kernels = codec_kernels_for(level), .hash = hash_kernels_for(level)};
    memset(out, 0, chunk.size);
    hansa_chunk_decode(&space, &chunk, out, false);
    chunk.hash = hash_bytes(out, chunk.size, 0);
    hansa_status status = hansa_chunk_decode(&space, &chunk, memset(out, 1, chunk.size), past_cache);
    hansa_workspace_free(&space);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor from = {.next = data, .left = size};
    coded_chunk chunk = {.codec = codecs[cursor_number(&from, 1) % sizeof codecs]};
    chunk.size = 1 + cursor_number(&from, 2);
    size_t tail_size = cursor_number(&from, 2);
    size_t skew = cursor_number(&from, 1) % CACHE_LINE;
    bytes payload = take_copy(&from, size);
    chunk.payload = payload.data;
    chunk.payload_size = payload.size;
    chunk.tail_size = min_u64(tail_size, payload.size);

    uint8_t *plain = must_allocate(chunk.size);
    uint8_t *fast = must_allocate(skew + chunk.size);
    hansa_status status = decode(ISA_SCALAR, chunk, plain, false);
    assert_true(status == HANSA_OK || status == HANSA_ERROR_CORRUPT);
    assert_int_equal(decode(hansa_isa_level(), chunk, fast + skew, true), status);
    assert_true(status != HANSA_OK || memcmp(plain, fast + skew, chunk.size) == 0);
    free(plain);
    free(fast);
    free(payload.data);
    return 0;
}
