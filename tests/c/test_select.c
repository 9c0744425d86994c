/* Holds Select against a loop over the elements, beside guard pages. */
#include "views.h"

enum { ROOM = 24 << 20, SRC0 = 0, SRC1, MASK, OUT, OPERANDS };

static guarded memories[OPERANDS];
static uint8_t *expected;

static const hansa_dtype value_types[] = {HANSA_HIFLOAT8, HANSA_FLOAT16, HANSA_FLOAT32, HANSA_COMPLEX64};
static const hansa_dtype mask_types[] = {HANSA_BOOL, HANSA_INT16, HANSA_UINT32};

/* Half of the elements are zero, and the others have a single bit set. */
static void fill_mask(const test_view *mask) {
    uint8_t *data = mask->tensor.data;
    memset(data, 0, mask->tensor.size);
    for (size_t at = 0; at < mask->tensor.size; at += mask->bits / 8) {
        size_t bit = random_below(2 * mask->bits);
        if (bit < mask->bits)
            data[at + bit / 8] = (uint8_t)(1 << bit % 8);
    }
}

/* `shared` is the input whose memory the output takes too, or OUT for none. */
static void check_select(test_view views[OPERANDS], int shared, unsigned placement) {
    for (int i = 0; i < OPERANDS; i++) {
        views[i].tensor.data =
            guarded_place(memories[i == OUT ? shared : i], views[i].tensor.size, placement);
        random_fill(views[i].tensor.data, views[i].tensor.size);
    }
    fill_mask(&views[MASK]);
    test_view *out = &views[OUT];
    test_view used = views[MASK];
    if (out->tensor.rank)
        used.shape[out->tensor.rank - 1] = out->shape[out->tensor.rank - 1];
    memcpy(expected, out->tensor.data, out->tensor.size);
    for (int64_t i = 0; i < out->count; i++) {
        element flag = get_element(&used, used.tensor.data, i);
        const test_view *source = &views[memcmp(&flag, &(element){{0}}, sizeof flag) ? SRC1 : SRC0];
        set_element(out, expected, i, get_element(source, source->tensor.data, i));
    }
    assert_ok(hansa_select(NULL, tensor_of(&views[SRC0]), tensor_of(&views[SRC1]), tensor_of(&views[MASK]),
                           tensor_of(out)));
    assert_true(memcmp(expected, out->tensor.data, out->tensor.size) == 0);
}

/* Bit i of `scalars` makes source i one. */
static void make_views(test_view views[OPERANDS], int kind, size_t scalars, int rank, const int64_t *shape,
                       bool is_strided) {
    int64_t longer[HANSA_MAX_RANK];
    memcpy(longer, shape, (size_t)rank * sizeof shape[0]);
    if (rank && random_below(2))
        longer[rank - 1] += (int64_t)random_below(40);
    for (int i = 0; i < OPERANDS; i++) {
        view_style style = is_strided ? (view_style)random_below(i == OUT ? 2 : 3) : VIEW_DENSE;
        views[i] = i == MASK
                       ? random_view(mask_types[kind % 3], 0, rank, longer, style)
                       : random_view(value_types[kind / 3 % 4], 0, scalars >> i & 1 ? 0 : rank, shape, style);
    }
}

static void every_length_and_alignment(void **state) {
    (void)state;
    for (int kind = 0; kind < 12 * 4; kind++)
        for (int64_t length = 1; length <= 200; length++) {
            test_view views[OPERANDS];
            make_views(views, kind, (size_t)kind / 12, 1, &length, false);
            check_select(views, OUT, 0);
            check_select(views, random_below(2) ? OUT : SRC0, 1 + (unsigned)random_below(PLACEMENTS - 1));
        }
}

static void any_strides_and_overlap(void **state) {
    (void)state;
    for (int i = 0; i < 3000; i++) {
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, 3, i % 32 ? 3000 : 100000);
        test_view views[OPERANDS];
        make_views(views, i, random_below(4), rank, shape, random_below(4));
        if (views[MASK].tensor.size < ROOM / 2)
            check_select(views, random_below(2) ? OUT : (int)random_below(OUT), (unsigned)random_below(2));
    }
}

static void outputs_that_outgrow_the_cache(void **state) {
    (void)state;
    assert_ok(hansa_set_num_threads(NULL, 3));
    for (int kind = 6; kind < 12; kind++) {
        test_view views[OPERANDS];
        make_views(views, kind, (size_t)kind % 3, 2, (int64_t[]){2053, kind < 9 ? 1025 : 513}, false);
        check_select(views, OUT, kind % 2 ? 9 : 2);
    }
}

static void the_device_check_names_the_rule(void **state) {
    (void)state;
    int64_t mask_shape[] = {8, 160};
    hansa_select_operands operands = {
        sizeof operands, (int64_t[]){8, 128}, NULL, mask_shape, false, 2, 0, 2, 2, 1};
    uint32_t size = 0;
    assert_ok(hansa_select_check_device(&operands));
    assert_ok(hansa_select_min_tmp_size(&operands, &size));
    assert_int_equal(size, 3584);
    mask_shape[1] = 144;
    assert_fails(hansa_select_check_device(&operands), HANSA_ERROR_UNSUPPORTED, "144 elements");
    mask_shape[1] = -1;
    assert_fails(hansa_select_check_device(&operands), HANSA_ERROR_INVALID_ARGUMENT, "mask: axis 1");
    assert_fails(hansa_select_max_tmp_size(NULL, &size), HANSA_ERROR_INVALID_ARGUMENT, "NULL");
}

int main(void) {
    for (int i = 0; i < OPERANDS; i++)
        memories[i] = guarded_create(ROOM);
    expected = must_allocate(ROOM);
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(every_length_and_alignment), SEEDED_TEST(any_strides_and_overlap),
        SEEDED_TEST(outputs_that_outgrow_the_cache), SEEDED_TEST(the_device_check_names_the_rule)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
