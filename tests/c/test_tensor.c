/* Archives of one tensor, and the list of a model's tensors. */
#include "support.h"

static void a_tensor_comes_back_only_into_its_like(void **state) {
    (void)state;
    uint8_t values[6] = {1, 2, 3, 4, 5, 6};
    uint8_t restored[6] = {0};
    uint8_t archive[1024];
    size_t size = 0;
    int64_t shape[] = {2, 3};
    hansa_tensor in = {sizeof in, values,           sizeof values,        0, HANSA_INT4, 2, shape,
                       NULL,      HANSA_DEVICE_CPU, HANSA_TENSOR_UNPACKED};
    assert_ok(hansa_compress_tensor(NULL, &in, archive, sizeof archive, &size, NULL));

    hansa_tensor out = in;
    out.data = restored;
    out.flags = 0;
    assert_fails(hansa_decompress_tensor(NULL, archive, size, &out, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "one to a byte");
    out.dtype = HANSA_INT8;
    assert_fails(hansa_decompress_tensor(NULL, archive, size, &out, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "holds int4[2, 3], but the output is int8[2, 3]");
    assert_memory_equal(restored, (uint8_t[6]){0}, 6);

    out = in;
    out.data = restored;
    out.strides = (int64_t[]){2, 1};
    assert_fails(hansa_decompress_tensor(NULL, archive, size, &out, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "overlap itself");
    out.strides = (int64_t[]){1, 2};
    assert_ok(hansa_decompress_tensor(NULL, archive, size, &out, NULL));
    assert_memory_equal(restored, ((uint8_t[]){1, 4, 2, 5, 3, 6}), 6);

    in.flags = 0;
    in.offset = 1;
    assert_ok(hansa_compress_tensor(NULL, &in, archive, sizeof archive, &size, NULL));
    out.flags = 0;
    out.offset = 1;
    memset(restored, 0xEE, sizeof restored);
    assert_ok(hansa_decompress_tensor(NULL, archive, size, &out, NULL));
    assert_memory_equal(restored, ((uint8_t[]){0x0E, 0x23, 0x00, 0xE4, 0xEE, 0xEE}), 6);
}

static void a_model_lists_the_same_tensors_plain_and_archived(void **state) {
    (void)state;
    static const char *const names[] = {"first", "second", "zeros"};
    static const size_t stored_percent[] = {66, 83, 0};
    bytes files[2] = {make_model(400000)};
    files[1] = compress_bytes(NULL, files[0]);
    for (int archived = 0; archived < 2; archived++) {
        hansa_source *source = NULL;
        hansa_model *model = NULL;
        assert_ok(hansa_source_from_memory(files[archived].data, files[archived].size, &source));
        assert_ok(hansa_model_open(NULL, source, &model));
        const hansa_model_info *info = hansa_model_get_info(model);
        assert_string_equal(info->format, "safetensors");
        assert_true(info->is_archive == archived && info->size == files[0].size && info->tensor_count == 3);
        for (size_t i = 0; i < 3; i++) {
            const hansa_model_entry *entry = hansa_model_get_entry(model, i);
            assert_string_equal(entry->name, names[i]);
            assert_int_equal(entry->offset, files[0].size - (3 - i) * 400000);
            assert_int_equal(entry->shape[0] * hansa_dtype_bits(entry->dtype) / 8, 400000);
            assert_int_equal((entry->stored_size + 2000) / 4000, archived ? stored_percent[i] : 100);
        }
        assert_null(hansa_model_get_entry(model, 3));
        hansa_model_close(model);
        hansa_source_close(source);
    }
    free(files[0].data);
    free(files[1].data);
}

int main(void) {
    const struct CMUnitTest tests[] = {

        SEEDED_TEST(a_tensor_comes_back_only_into_its_like),
        SEEDED_TEST(a_model_lists_the_same_tensors_plain_and_archived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
