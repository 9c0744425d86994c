/* Strided and packed operands of every tiled format, beside guard pages. The index maps are tested in Python.
 */
#include "views.h"

enum { ROOM = 64 << 20 };

static guarded memories[4];

static test_view placed_view(hansa_dtype type, int rank, const int64_t *shape, view_style style, int memory) {
    test_view view = random_view(type, 0, rank, shape, style);
    assert_true(view.tensor.size <= ROOM);
    view.tensor.data = guarded_place(memories[memory], view.tensor.size, (unsigned)random_below(2));
    random_fill(view.tensor.data, view.tensor.size);
    return view;
}

static void assert_same_elements(const test_view *a, const test_view *b) {
    for (int64_t i = 0; i < a->count; i++)
        assert_memory_equal(get_element(a, a->tensor.data, i).bytes, get_element(b, b->tensor.data, i).bytes,
                            sizeof(element));
}

static void check_format(hansa_format format) {
    static const hansa_dtype types[] = {HANSA_INT8, HANSA_FLOAT16, HANSA_FLOAT32, HANSA_FLOAT4_E2M1FN};
    hansa_dtype type = types[random_below(4)];
    bool is_grouped = format == HANSA_FORMAT_FRACTAL_Z || format == HANSA_FORMAT_FRACTAL_Z_3D;
    hansa_layout_options options = {sizeof options, 0, is_grouped ? 1 + (int64_t)random_below(5) : 0};
    size_t channels = format == HANSA_FORMAT_C1HWC0 ? 1 : format == HANSA_FORMAT_FRACTAL_Z_C04 ? 4 : 40;
    int64_t shape[] = {(1 + (int64_t)random_below(is_grouped ? 7 : 20)) * (is_grouped ? options.groups : 1),
                       1 + (int64_t)random_below(channels), 1 + (int64_t)random_below(3),
                       1 + (int64_t)random_below(4)};
    if (format == HANSA_FORMAT_C1HWNCOC0 || format == HANSA_FORMAT_FRACTAL_ZZ)
        options.c0 = 1 + (int64_t)random_below(8);
    test_view plain = placed_view(type, 4, shape, VIEW_SLICED, 0);
    int32_t rank = 0;
    int64_t tiled_shape[HANSA_MAX_RANK];
    assert_ok(hansa_format_shape(tensor_of(&plain), HANSA_FORMAT_NCHW, format, &options, &rank, tiled_shape));
    test_view tiled = placed_view(type, rank, tiled_shape, VIEW_SLICED, 1);
    assert_ok(
        hansa_to_format(NULL, tensor_of(&plain), HANSA_FORMAT_NCHW, tensor_of(&tiled), format, &options));

    test_view restored = placed_view(type, 4, shape, VIEW_DENSE, 2);
    assert_ok(
        hansa_to_format(NULL, tensor_of(&tiled), format, tensor_of(&restored), HANSA_FORMAT_NCHW, &options));
    assert_same_elements(&restored, &plain);
    test_view dense = placed_view(type, rank, tiled_shape, VIEW_DENSE, random_below(2) ? 2 : 3);
    assert_ok(hansa_copy(NULL, tensor_of(&restored), tensor_of(&plain)));
    assert_ok(
        hansa_to_format(NULL, tensor_of(&restored), HANSA_FORMAT_NCHW, tensor_of(&dense), format, &options));
    assert_same_elements(&dense, &tiled);
}

static void strides_and_overlap_change_nothing(void **state) {
    (void)state;
    int tiled_layouts = 0;
    for (hansa_format format = 0; format < HANSA_FORMAT_END; format++) {
        hansa_format_kind kind = hansa_format_get_kind(format);
        if (kind != HANSA_FORMAT_KIND_TILED && kind != HANSA_FORMAT_KIND_TILED_INFERRED)
            continue;
        tiled_layouts++;
        for (int i = 0; i < 20; i++)
            check_format(format);
    }
    assert_int_equal(tiled_layouts, 17);
}

static void huge_shapes_are_refused(void **state) {
    (void)state;
    static const int64_t shapes[][4] = {
        {INT64_MAX, 1, 1, 1}, {0, 1, INT64_MAX, INT64_MAX}, {1 << 21, 1, 1 << 10, 1 << 10}};
    static const hansa_format formats[] = {HANSA_FORMAT_FRACTAL_Z, HANSA_FORMAT_FRACTAL_Z_C04,
                                           HANSA_FORMAT_FRACTAL_NZ_C0_2, HANSA_FORMAT_FRACTAL_Z_WINO};
    for (int i = 0; i < 12; i++) {
        hansa_tensor plain = {
            .struct_size = sizeof plain, .dtype = HANSA_INT8, .rank = 4, .shape = shapes[i / 4]};
        int32_t rank = 0;
        int64_t shape[HANSA_MAX_RANK];
        assert_fails(hansa_format_shape(&plain, HANSA_FORMAT_NCHW, formats[i % 4], NULL, &rank, shape),
                     HANSA_ERROR_LIMIT, "2^40");
    }
}

int main(void) {
    for (int i = 0; i < 4; i++)
        memories[i] = guarded_create(ROOM);
    const struct CMUnitTest tests[] = {SEEDED_TEST(strides_and_overlap_change_nothing),
                                       SEEDED_TEST(huge_shapes_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
