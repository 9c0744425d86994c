/* A manifest that is read, written and read again lists the same. */
#include "fuzz.h"

#include "folder/manifest.h"

void make_seeds(void) {
    static const char odd[] =
        "\xEF\xBB\xBF{\"hansa_manifest\": 1, \"files\": 2, \"later\": [null]}\r\n\r\n"
        "{\"link\": \"caf%e9%0a%25\", \"size\": 0, \"checksum\": \"0123456789abcdef\"}\r\n"
        "{\"checksum\": \"ffffffffffffffff\", \"file\": \"\\u00e9/..\", \"size\": 9223372036854775807}";
    bytes golden = golden_file("checkpoint-folder/.hansa-manifest");
    ADD_SEED({(uint8_t *)odd, strlen(odd)});
    ADD_SEED(golden);
    free(golden.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    manifest first;
    hansa_status status = hansa_manifest_parse((hansa_text){(const char *)data, size}, &first);
    if (status != HANSA_OK) {
        assert_true(status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_UNSUPPORTED);
        assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
        hansa_manifest_free(&first);
        return 0;
    }
    /* A name grows by at most three times. */
    size_t capacity = 4 * size + 64;
    char *text = must_allocate(capacity);
    hansa_sink *sink = NULL;
    manifest second;
    assert_ok(hansa_sink_from_memory(text, capacity, &sink));
    assert_ok(hansa_manifest_write(&first, sink));
    assert_ok(hansa_manifest_parse((hansa_text){text, hansa_sink_size(sink)}, &second));
    assert_int_equal(listed_count(&first), listed_count(&second));
    for (size_t i = 0; i < listed_count(&first); i++) {
        const listed_file *again = hansa_manifest_find(&second, listed_in(&first)[i].name);
        assert_true(again && same_digest(&again->digest, &listed_in(&first)[i].digest));
    }
    hansa_manifest_free(&first);
    hansa_manifest_free(&second);
    hansa_sink_close(sink);
    free(text);
    return 0;
}
