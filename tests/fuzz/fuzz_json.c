/* A document that is read, written and read again is the same, and is then written the same. */
#include "fuzz.h"

#include "core/json.h"

void make_seeds(void) {
    static const char *const texts[] = {
        "\xEF\xBB\xBF{\"eps\": 1e-05,\r\n \"limits\": [0.0, Infinity, -Infinity, NaN, -1.50E+3, -0]}",
        "{\"seed\": 123456789012345678901234567890, \"small\": -12, \"a\": {\"b\": [[], {}, null, true]}}",
        "{\"marks\": [\"\\u0000\", \"\\u00001.5\", \"\\u0000\\u0000x\", \"\\\\u0000\", \"a\\\"1.5\\\\\"]}",
        "{\"metadata\": {\"total_size\": 8}, \"weight_map\": {\"caf\xC3\xA9.weight\": \"\\ud83d\\ude00\"}}"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ADD_SEED({(uint8_t *)texts[i], strlen(texts[i])});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *first = NULL;
    hansa_status status = hansa_json_read_document((hansa_text){(const char *)data, size}, &first);
    if (status != HANSA_OK) {
        assert_true(!first && (status == HANSA_ERROR_WRONG_FORMAT || status == HANSA_ERROR_LIMIT));
        assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
        return 0;
    }
    json_t *second = NULL;
    buffer texts[2] = {{0}};
    assert_ok(hansa_json_write_document(first, &texts[0]));
    assert_ok(hansa_json_read_document((hansa_text){(const char *)texts[0].data, texts[0].size}, &second));
    assert_ok(hansa_json_write_document(second, &texts[1]));
    assert_true(json_equal(first, second));
    assert_true(same_bytes((bytes){texts[0].data, texts[0].size}, (bytes){texts[1].data, texts[1].size}));
    json_decref(first);
    json_decref(second);
    hansa_buffer_free(&texts[0]);
    hansa_buffer_free(&texts[1]);
    return 0;
}
