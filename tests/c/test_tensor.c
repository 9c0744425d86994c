/* Archives of one tensor, and the list of a model's tensors. */
#include "support.h"

#include "copy/strided.h"

enum { MEMORY = 1 << 16 };

static void gather_and_scatter_follow_any_strides(void **state) {
    (void)state;
    static const hansa_dtype types[] = {HANSA_INT8, HANSA_INT16, HANSA_FLOAT32,
                                        HANSA_DUAL, HANSA_INT64, HANSA_COMPLEX128};
    static uint8_t memory[MEMORY];
    static uint8_t twin[MEMORY];
    random_fill(memory, MEMORY);
    for (int i = 0; i < 3000; i++) {
        int64_t shape[4];
        int64_t strides[4];
        hansa_tensor tensor = {
            sizeof tensor, memory,  MEMORY,           2000, types[i % 6], (int32_t)random_below(5),
            shape,         strides, HANSA_DEVICE_CPU, 0};
        for (int axis = tensor.rank - 1; axis >= 0; axis--) {
            shape[axis] = 1 + (int64_t)random_below(4);
            bool continues = axis + 1 < tensor.rank && random_below(2);
            strides[axis] = continues ? strides[axis + 1] * shape[axis + 1] : (int64_t)random_below(9) - 4;
        }
        tensor_view view;
        assert_ok(hansa_view_import(&tensor, &view));
        size_t width = view.element_bits / 8;
        size_t offset = random_below(view.nbytes);
        size_t size = random_below(view.nbytes - offset + 1);
        uint8_t gathered[4096];
        uint8_t fresh[4096];
        random_fill(fresh, size);
        memcpy(twin, memory, MEMORY);
        hansa_gather(&view, offset, gathered, size);
        for (size_t at = 0; at < size; at++) {
            int64_t element = tensor.offset;
            for (int64_t axis = tensor.rank - 1, left = (int64_t)((offset + at) / width); axis >= 0;
                 left /= shape[axis--])
                element += left % shape[axis] * strides[axis];
            size_t place = (size_t)element * width + (offset + at) % width;
            assert_int_equal(gathered[at], memory[place]);
            twin[place] = fresh[at];
        }
        hansa_scatter(&view, offset, fresh, size);
        assert_true(memcmp(memory, twin, MEMORY) == 0);
    }
}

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
    assert_fails(hansa_compress_tensor(NULL, &in, archive, sizeof archive, &size, NULL),
                 HANSA_ERROR_UNSUPPORTED, "start on a byte");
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
        SEEDED_TEST(gather_and_scatter_follow_any_strides),
        SEEDED_TEST(a_tensor_comes_back_only_into_its_like),
        SEEDED_TEST(a_model_lists_the_same_tensors_plain_and_archived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
