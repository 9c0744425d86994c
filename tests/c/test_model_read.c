/* Saving tensors, and reading any part of them back, against a loop over the elements. */
#include "views.h"

#include "core/bytes.h"

enum { ROOM = 32 << 20 };

static guarded memories[2];
static uint8_t *file;
static uint8_t *expected;

typedef struct opened {
    hansa_source *source;
    hansa_model *model;
    size_t size;
} opened;

static opened save_and_open(const hansa_model_content *content, bool compresses) {
    hansa_sink *sink = NULL;
    opened result = {0};
    assert_ok(hansa_sink_from_memory(file, ROOM, &sink));
    assert_ok(compresses ? hansa_model_save(NULL, content, sink, NULL)
                         : hansa_model_save_plain(NULL, content, sink));
    result.size = hansa_sink_size(sink);
    hansa_sink_close(sink);
    assert_ok(hansa_source_from_memory(file, result.size, &result.source));
    assert_ok(hansa_model_open(NULL, result.source, &result.model));
    return result;
}

static void close_opened(opened model) {
    hansa_model_close(model.model);
    hansa_source_close(model.source);
}

/* Narrows the view to the range too. */
static hansa_range random_range(test_view *view, int axis) {
    int64_t length = view->shape[axis];
    hansa_range range = {0, length, 1};
    if (random_below(3)) {
        range.start = (int64_t)random_below((size_t)length);
        range.step = (int64_t[]){1, 1, 1, -1, 2, -3, 100}[random_below(7)];
        int64_t most = (range.step > 0 ? length - 1 - range.start : range.start) / llabs(range.step) + 1;
        range.count = random_below(2) ? most : 1 + (int64_t)random_below((size_t)most);
    }
    view->tensor.offset += range.start * view->strides[axis];
    view->strides[axis] *= range.step;
    view->shape[axis] = range.count;
    return range;
}

static void check_part(const hansa_model *model, const hansa_model_entry *entry, test_view part) {
    static const hansa_dtype targets[] = {HANSA_FLOAT32, HANSA_FLOAT4_E2M1FN, HANSA_FLOAT6_E2M3FN};
    hansa_range ranges[HANSA_MAX_RANK];
    int range_count = (int)random_below((size_t)entry->rank + 1);
    for (int axis = 0; axis < range_count; axis++)
        ranges[axis] = random_range(&part, axis);
    hansa_dtype type = random_below(2) ? entry->dtype : targets[random_below(3)];
    test_view out = random_view(type, 0, entry->rank, part.shape, (view_style)random_below(2));
    if (out.tensor.size > ROOM)
        return;
    out.tensor.data = guarded_place(memories[1], out.tensor.size, (unsigned)random_below(2));
    random_fill(out.tensor.data, out.tensor.size);
    memcpy(expected, out.tensor.data, out.tensor.size);
    test_view wanted = out;
    wanted.tensor.data = expected;
    assert_ok(hansa_cast(NULL, tensor_of(&part), tensor_of(&wanted), NULL));
    assert_ok(hansa_model_read(NULL, model, entry, ranges, range_count, tensor_of(&out), NULL));
    assert_true(memcmp(expected, out.tensor.data, out.tensor.size) == 0);
}

static void any_part_comes_back_in_any_type(void **state) {
    (void)state;
    static const hansa_dtype types[] = {HANSA_BFLOAT16, HANSA_INT8, HANSA_COMPLEX64, HANSA_FLOAT4_E2M1FN,
                                        HANSA_FLOAT6_E3M2FN};
    assert_ok(hansa_set_num_threads(NULL, 3));
    for (int i = 0; i < 400; i++) {
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, 3, i % 4 ? 300 : 300000);
        shape[rank++] = 4 * (1 + (int64_t)random_below(2));
        test_view saved =
            random_view(types[i % 5], !random_below(3), rank, shape, (view_style)random_below(3));
        if (saved.tensor.size > ROOM)
            continue;
        saved.tensor.data = guarded_place(memories[0], saved.tensor.size, 0);
        random_fill(saved.tensor.data, saved.tensor.size);
        hansa_model_content content = {.struct_size = sizeof content,
                                       .names = &(hansa_text){"a\0b", 3},
                                       .tensors = (const hansa_tensor *[]){tensor_of(&saved)},
                                       .tensor_count = 1};
        opened model = save_and_open(&content, i % 3);
        const hansa_model_entry *entry = NULL;
        assert_ok(hansa_model_find(model.model, "a\0b", 3, &entry));
        for (int part = 0; part < 6; part++)
            check_part(model.model, entry, saved);
        close_opened(model);
    }
}

static void damage_spoils_only_what_needs_its_chunk(void **state) {
    (void)state;
    int64_t shape[] = {1024, 1024};
    test_view weights = random_view(HANSA_BFLOAT16, 0, 2, shape, VIEW_DENSE);
    weights.tensor.data = memories[0].start;
    fill_weights(weights.tensor.data, weights.tensor.size, HANSA_BFLOAT16);
    hansa_model_content content = {sizeof content,
                                   &(hansa_text){"w", 1},
                                   (const hansa_tensor *[]){tensor_of(&weights)},
                                   1,
                                   &(hansa_text){"k", 1},
                                   &(hansa_text){"v", 1},
                                   1};
    opened model = save_and_open(&content, true);
    assert_string_equal(hansa_model_get_info(model.model)->metadata, "{\"k\":\"v\"}");
    file[model.size / 2] ^= 1;
    const hansa_model_entry *entry = hansa_model_get_entry(model.model, 0);
    test_view out = random_view(HANSA_BFLOAT16, 0, 2, (int64_t[]){2, 1024}, VIEW_DENSE);
    out.tensor.data = expected;
    assert_ok(
        hansa_model_read(NULL, model.model, entry, &(hansa_range){0, 2, 1023}, 1, tensor_of(&out), NULL));
    assert_memory_equal(expected + 2048, memories[0].start + weights.tensor.size - 2048, 2048);
    assert_fails(
        hansa_model_read(NULL, model.model, entry, &(hansa_range){511, 2, 1}, 1, tensor_of(&out), NULL),
        HANSA_ERROR_CORRUPT, "tensor 'w': ");

    static const hansa_range bad[] = {{1023, 2, 1}, {0, 2, -1},        {-1, 2, 1},       {0, 2, 0},
                                      {0, -2, 1},   {1, 2, INT64_MAX}, {1, 3, INT64_MIN}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(hansa_model_read(NULL, model.model, entry, &bad[i], 1, tensor_of(&out), NULL),
                     HANSA_ERROR_INVALID_ARGUMENT, "no range");
    assert_fails(hansa_model_read(NULL, model.model, entry, NULL, 0, tensor_of(&out), NULL),
                 HANSA_ERROR_INVALID_ARGUMENT, "cannot take");
    assert_fails(hansa_model_find(model.model, "x", 1, &entry), HANSA_ERROR_INVALID_ARGUMENT,
                 "no tensor is called 'x'");
    close_opened(model);
}

static void invalid_content_writes_nothing(void **state) {
    (void)state;
    test_view one = random_view(HANSA_INT8, 0, 0, NULL, VIEW_DENSE);
    one.tensor.data = expected;
    hansa_text names[] = {{"a", 1}, {"a", 1}};
    hansa_model_content content = {.struct_size = sizeof content,
                                   .names = names,
                                   .tensors = (const hansa_tensor *[]){tensor_of(&one), tensor_of(&one)},
                                   .tensor_count = 2};
    hansa_sink *sink = NULL;
    assert_ok(hansa_sink_from_memory(file, ROOM, &sink));
    assert_fails(hansa_model_save(NULL, &content, sink, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "'a' comes twice");
    names[1].data = "\xFF";
    assert_fails(hansa_model_save(NULL, &content, sink, NULL), HANSA_ERROR_INVALID_ARGUMENT, "not UTF-8");
    assert_int_equal(hansa_sink_size(sink), 0);
    hansa_sink_close(sink);
}

int main(void) {
    memories[0] = guarded_create(ROOM);
    memories[1] = guarded_create(ROOM);
    file = must_allocate(ROOM);
    expected = must_allocate(ROOM);
    const struct CMUnitTest tests[] = {SEEDED_TEST(any_part_comes_back_in_any_type),
                                       SEEDED_TEST(damage_spoils_only_what_needs_its_chunk),
                                       SEEDED_TEST(invalid_content_writes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
