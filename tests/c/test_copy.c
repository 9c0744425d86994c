/* Holds the planner and every kernel that it picks against a loop over the elements, beside guard pages. */
#include "views.h"

#include "copy/staged.h"
#include "copy/strided.h"

enum { ROOM = 96 << 20 };

static guarded memories[2];
static uint8_t *expected;
static uint8_t *before;

static const hansa_dtype types[] = {HANSA_UINT8,   HANSA_INT8,  HANSA_BFLOAT16,      HANSA_INT16,
                                    HANSA_FLOAT32, HANSA_INT32, HANSA_INT64,         HANSA_COMPLEX128,
                                    HANSA_DUAL,    HANSA_INT4,  HANSA_FLOAT6_E3M2FN, HANSA_UINT1};

static hansa_dtype random_type(void) {
    return types[random_below(sizeof types / sizeof types[0])];
}

static void place(test_view *view, guarded memory) {
    view->tensor.data =
        guarded_place(memory, view->tensor.size, (unsigned)random_below(random_below(2) ? 2 : PLACEMENTS));
    random_fill(view->tensor.data, view->tensor.size);
}

static void check_copy(test_view *to, test_view *from) {
    memcpy(expected, to->tensor.data, to->tensor.size);
    memcpy(before, from->tensor.data, from->tensor.size);
    for (int64_t i = 0; i < to->count; i++)
        set_element(to, expected, i, get_element(from, before, i));
    assert_ok(hansa_copy(NULL, tensor_of(to), tensor_of(from)));
    if (memcmp(expected, to->tensor.data, to->tensor.size) == 0)
        return;
    for (int number = 0; number < to->tensor.rank; number++)
        print_error("length %ld: stride %ld from %ld\n", to->shape[number], to->strides[number],
                    from->strides[number]);
    fail_msg("a copy of %s differs", hansa_dtype_name(to->tensor.dtype));
}

static void any_two_views(void **state) {
    (void)state;
    for (int i = 0; i < 12000; i++) {
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, i % 8 ? 4 : HANSA_MAX_RANK, i % 16 ? 4000 : 100000);
        hansa_dtype type = random_type();
        test_view to = random_view(type, !random_below(4), rank, shape,
                                   random_below(8) ? (view_style)random_below(2) : VIEW_REPEATING);
        test_view from = random_view(type, !random_below(4), rank, shape, (view_style)random_below(3));
        if (to.tensor.size > ROOM / 2 || from.tensor.size > ROOM / 2)
            continue;
        place(&to, memories[0]);
        place(&from, memories[!!random_below(6)]);
        check_copy(&to, &from);
    }
}

static void every_small_transpose(void **state) {
    (void)state;
    static const hansa_dtype widths[] = {HANSA_INT8, HANSA_INT16, HANSA_INT32, HANSA_INT64};
    for (int i = 0; i < 4 * 70 * 70; i++) {
        int64_t shape[] = {1 + i / 4 % 70, 1 + i / 4 / 70};
        test_view to = random_view(widths[i % 4], 0, 2, shape, VIEW_DENSE);
        test_view from = to;
        from.strides[0] = 1;
        from.strides[1] = shape[0];
        place(&to, memories[0]);
        place(&from, memories[1]);
        check_copy(&to, &from);
    }
}

/* These are staged, streamed and shared among threads. */
static void copies_that_outgrow_the_cache(void **state) {
    (void)state;
    static const struct {
        hansa_dtype type;
        int rank;
        int64_t shape[5];
        int64_t strides[5];
    } cases[] = {
        {HANSA_INT8, 2, {4096, 2056}, {1, 4096}},
        {HANSA_INT16, 2, {2053, 2051}, {1, 2053}},
        {HANSA_INT32, 3, {5, 700, 601}, {420700, 1, 700}},
        {HANSA_INT64, 5, {11, 12, 17, 20, 24}, {12, 1, 63360, 132, 2640}},
        {HANSA_INT64, 3, {300, 900, 4}, {4, 1200, 1}},
        {HANSA_INT32, 2, {3, 700001}, {1, 3}},
        {HANSA_INT32, 2, {700001, 3}, {1, 700001}},
        {HANSA_INT64, 2, {301, 4001}, {4100, 1}},
        {HANSA_INT64, 2, {301, 4001}, {1, 0}},
        {HANSA_INT64, 2, {1031, 1033}, {0, 2}},
        {HANSA_COMPLEX128, 1, {600001}, {1}},
    };
    assert_ok(hansa_set_num_threads(NULL, 3));
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        test_view to = random_view(cases[i].type, 0, cases[i].rank, cases[i].shape, VIEW_DENSE);
        test_view from = to;
        memcpy(from.strides, cases[i].strides, sizeof cases[i].strides);
        int64_t last = 0;
        for (int number = 0; number < cases[i].rank; number++)
            last += (from.shape[number] - 1) * from.strides[number];
        from.tensor.size = (size_t)(last + 1) * from.bits / 8;
        place(&to, memories[0]);
        place(&from, memories[1]);
        check_copy(&to, &from);
    }
    for (int done = 0; done < 12;) {
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, 5, 1500000);
        test_view to = random_view(HANSA_INT64, 0, rank, shape, (view_style)random_below(2));
        test_view from = random_view(HANSA_INT64, 0, rank, shape, (view_style)(1 + random_below(2)));
        if (to.count < 1 << 20 || to.tensor.size > ROOM / 2 || from.tensor.size > ROOM / 2)
            continue;
        place(&to, memories[0]);
        place(&from, memories[1]);
        check_copy(&to, &from);
        done++;
    }
}

/* Gives one side its steps, with the axes in a random order and now and then flipped or with gaps. Returns
 * the size of its buffer. */
static size_t lay_out_side(index_space *space, int side, int64_t width) {
    int order[HANSA_MAX_RANK] = {0};
    for (int i = 0; i < space->rank; i++) {
        size_t other = random_below((size_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    int64_t size = width;
    for (int i = 0; i < space->rank; i++) {
        axis *along = &space->axes[order[i]];
        int64_t step = random_below(8) ? size : size + 1 + (int64_t)random_below(i ? 70 : 9);
        bool is_flipped = !random_below(6);
        along->steps[side] = is_flipped ? -step : step;
        space->starts[side] += is_flipped ? (along->length - 1) * step : 0;
        size += (along->length - 1) * step;
    }
    return (size_t)size;
}

static void random_lengths(index_space *space, int64_t most) {
    space->rank = 2 + (int)random_below(3);
    for (int i = 0; i < space->rank; i++) {
        int64_t length = 1 + (int64_t)random_below((size_t)16 << random_below(i < 2 ? 9 : 3));
        length = least(random_below(4) ? length : (int64_t)round_up((uint64_t)length, 16), most);
        space->axes[i] = (axis){.length = length};
        most /= length;
    }
}

/* The planner stages only large copies, so this goes past it, to reach every width, edge and alignment. */
static void staged_copies_of_any_shape(void **state) {
    (void)state;
    for (int done = 0; done < 700;) {
        size_t width =
            random_below(3) ? 1U << random_below(5) : 1 + random_below(random_below(4) ? 70 : WIDEST_UNIT);
        unit_copy copy = {.width = width, .streams = true};
        index_space *space = &copy.space;
        random_lengths(space, (done % 16 ? 60000 : 900000) / (int64_t)width);
        size_t to_size = lay_out_side(space, TO, (int64_t)width);
        size_t from_size = lay_out_side(space, FROM, (int64_t)width);
        uint8_t *from =
            guarded_place(memories[1], from_size, (unsigned)random_below(random_below(4) ? 2 : PLACEMENTS));
        copy.to =
            guarded_place(memories[0], to_size, (unsigned)random_below(random_below(2) ? 2 : PLACEMENTS));
        copy.from = from;
        random_fill(from, from_size);
        memset(copy.to, done, to_size);
        const index_space unsorted = *space;
        hansa_space_sort(space);
        assert_ok(hansa_set_num_threads(NULL, done % 3 ? 1 : 3));
        if (!hansa_copy_staged(NULL, &copy))
            continue;
        memset(expected, done++, to_size);
        odometer walk;
        odometer_start(&walk, &unsorted, 0);
        do
            memcpy(expected + walk.at[TO], from + walk.at[FROM], width);
        while (odometer_next(&walk, &unsorted));
        if (memcmp(expected, copy.to, to_size) != 0)
            fail_msg("staged copy %d, of units of %zu bytes, differs", done, width);
    }
}

static void gather_and_scatter_take_any_range(void **state) {
    (void)state;
    for (int i = 0; i < 3000; i++) {
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, 4, 2000);
        hansa_dtype type = random_type();
        test_view strided = random_view(type, 0, rank, shape, VIEW_SLICED);
        test_view dense = random_view(type, 0, rank, shape, VIEW_DENSE);
        place(&strided, memories[0]);
        memset(expected, 0, dense.tensor.size);
        for (int64_t number = 0; number < dense.count; number++)
            set_element(&dense, expected, number, get_element(&strided, strided.tensor.data, number));
        tensor_view view;
        assert_ok(hansa_view_import(tensor_of(&strided), &view));
        size_t offset = random_below(view.nbytes);
        size_t size = 1 + random_below(view.nbytes - offset);
        uint8_t *range = guarded_place(memories[1], size, (unsigned)random_below(2));
        hansa_gather(&view, offset, range, size);
        assert_memory_equal(range, expected + offset, size);

        random_fill(range, size);
        memcpy(expected + offset, range, size);
        memcpy(before, strided.tensor.data, strided.tensor.size);
        for (int64_t number = 0; number < dense.count; number++)
            set_element(&strided, before, number, get_element(&dense, expected, number));
        hansa_scatter(&view, offset, range, size);
        assert_memory_equal(before, strided.tensor.data, strided.tensor.size);
    }
}

static hansa_tensor list_of(hansa_dtype type, void *values, const int64_t *count) {
    hansa_tensor list = {
        .struct_size = sizeof list, .data = values, .dtype = type, .rank = 1, .shape = count};
    list.size = (size_t)(*count * hansa_dtype_bits(type) / 8);
    return list;
}

static void view_copy_takes_canns_operands(void **state) {
    (void)state;
    int8_t to[6] = {0};
    int8_t from[7] = {1, 2, 3, 4, 5, 6, 7};
    const int64_t counts[] = {0, 1, 2, 3, 4, 5, 6, 7};
    hansa_tensor dst = list_of(HANSA_INT8, to, &counts[6]);
    hansa_tensor src = list_of(HANSA_INT8, from, &counts[7]);
    hansa_tensor size = list_of(HANSA_INT32, (int32_t[]){2, 3}, &counts[2]);
    hansa_tensor rows = list_of(HANSA_INT32, (int32_t[]){3, 1}, &counts[2]);
    hansa_tensor columns = list_of(HANSA_INT32, (int32_t[]){1, 2}, &counts[2]);
    hansa_tensor zero = list_of(HANSA_INT32, (int32_t[]){0}, &counts[1]);
    hansa_tensor one = list_of(HANSA_INT32, (int32_t[]){1}, &counts[1]);
    hansa_tensor wide = list_of(HANSA_INT64, (int64_t[]){1}, &counts[1]);
    assert_fails(hansa_view_copy(NULL, &dst, &size, &rows, &one, &src, &size, &columns, &one),
                 HANSA_ERROR_INVALID_ARGUMENT, "dst: int8[2, 3] is out of bounds: it reaches element 6");
    assert_fails(hansa_view_copy(NULL, &dst, &size, &rows, &zero, &src, &size, &columns, &wide),
                 HANSA_ERROR_INVALID_ARGUMENT, "src_offset is int64");
    assert_fails(hansa_view_copy(NULL, &dst, &size, NULL, &zero, &src, &size, &columns, &one),
                 HANSA_ERROR_INVALID_ARGUMENT, "dst_stride");
    assert_memory_equal(to, (int8_t[6]){0}, sizeof to);
    assert_ok(hansa_view_copy(NULL, &dst, &size, &rows, &zero, &src, &size, &columns, &one));
    assert_memory_equal(to, ((int8_t[]){2, 4, 6, 3, 5, 7}), sizeof to);
}

static void strides_of_single_indexes_are_free(void **state) {
    (void)state;
    int64_t values[2] = {1, 2};
    hansa_tensor to = list_of(HANSA_INT64, values, (int64_t[]){1});
    hansa_tensor from = list_of(HANSA_INT64, values + 1, (int64_t[]){1});
    to.strides = (int64_t[]){INT64_MAX};
    from.strides = (int64_t[]){INT64_MIN};
    assert_ok(hansa_copy(NULL, &to, &from));
    assert_int_equal(values[0], 2);
}

int main(void) {
    memories[0] = guarded_create(ROOM);
    memories[1] = guarded_create(ROOM);
    expected = must_allocate(ROOM);
    before = must_allocate(ROOM);
    const struct CMUnitTest tests[] = {SEEDED_TEST(any_two_views),
                                       SEEDED_TEST(every_small_transpose),
                                       SEEDED_TEST(copies_that_outgrow_the_cache),
                                       SEEDED_TEST(staged_copies_of_any_shape),
                                       SEEDED_TEST(gather_and_scatter_take_any_range),
                                       SEEDED_TEST(view_copy_takes_canns_operands),
                                       SEEDED_TEST(strides_of_single_indexes_are_free)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
