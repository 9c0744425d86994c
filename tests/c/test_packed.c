/* Packed weights: every bit comes back, and products stay within their bound of float64. */
#include "views.h"

#include "packed/kernels.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>

typedef enum value_kind { WEIGHTS, WITH_OUTLIERS, HALF_NOISE, NOISE, VALUE_KINDS } value_kind;

static float value_of(const test_view *view, int64_t number) {
    element stored = get_element(view, view->tensor.data, number);
    uint32_t bits = (uint32_t)load_le(stored.bytes, view->bits / 8) << (32 - view->bits);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void set_bits(const test_view *view, int64_t number, uint32_t bits) {
    element stored;
    store_le(stored.bytes, bits, 4);
    set_element(view, view->tensor.data, number, stored);
}

/* Against a page that cannot be touched, and full of weights. */
typedef struct operand {
    test_view view;
    guarded memory;
} operand;

static operand new_operand(hansa_dtype dtype, int rank, const int64_t *shape, view_style style) {
    operand made = {random_view(dtype, 0, rank, shape, style), {0}};
    if (!made.view.count) {
        made.view.tensor.size = 0;
        made.view.tensor.offset = 0;
    }
    size_t size = made.view.tensor.size;
    made.memory = guarded_create(size + PLACEMENTS);
    made.view.tensor.data = guarded_place(made.memory, size, (unsigned)random_below(4));
    fill_weights(made.view.tensor.data, size, dtype);
    return made;
}

static operand new_matrix(hansa_dtype dtype, size_t rows, size_t columns, view_style style) {
    return new_operand(dtype, 2, (int64_t[]){(int64_t)rows, (int64_t)columns}, style);
}

static const hansa_tensor *tensor(operand *of) {
    return tensor_of(&of->view);
}

static void destroy(operand of) {
    guarded_destroy(of.memory);
}

/* `mask` keeps the noise within a range. */
static void add_noise(const test_view *weight, value_kind kind, uint32_t mask) {
    for (int64_t i = 0; i < weight->count; i++)
        if (kind == NOISE || (kind == HALF_NOISE && i < weight->count / 2) ||
            (kind == WITH_OUTLIERS && !random_below(200)))
            set_bits(weight, i, (uint32_t)random_bits() & mask);
}

static hansa_packed *pack(hansa_context *context, operand *weight) {
    hansa_packed *packed = NULL;
    assert_ok(hansa_pack(context, tensor(weight), &packed));
    assert_true(hansa_packed_nbytes(packed) <= 2 * (size_t)weight->view.count);
    return packed;
}

static void assert_same_elements(const test_view *a, int64_t in_a, const test_view *b, int64_t in_b,
                                 int64_t count) {
    for (int64_t i = 0; i < count; i++)
        assert_memory_equal(get_element(a, a->tensor.data, in_a + i).bytes,
                            get_element(b, b->tensor.data, in_b + i).bytes, a->bits / 8);
}

static void kernels_match_their_twins(void **state) {
    (void)state;
    if (hansa_isa_level() == ISA_SCALAR)
        skip();
    const packed_kernels *best = packed_kernels_for(hansa_isa_level());
    const packed_kernels *twin = packed_kernels_for(ISA_SCALAR);
    guarded coded = guarded_create((size_t)MOST_ENCODED_GROUPS * CODED_GROUP_BYTES + PLACEMENTS);
    guarded plain = guarded_create((size_t)MOST_ENCODED_GROUPS * PLAIN_GROUP_BYTES + PLACEMENTS);
    static uint8_t expected[MOST_ENCODED_GROUPS * PLAIN_GROUP_BYTES];
    for (size_t groups = 0; groups <= MOST_ENCODED_GROUPS; groups++) {
        uint8_t table[TABLE_SIZE];
        for (size_t code = 0; code < TABLE_SIZE; code++)
            table[code] = (uint8_t)(groups + 37 * code);
        uint8_t *values = guarded_place(plain, groups * PLAIN_GROUP_BYTES, (unsigned)groups);
        uint8_t *codes = guarded_place(coded, groups * CODED_GROUP_BYTES, (unsigned)groups % 3);
        random_fill(values, groups * PLAIN_GROUP_BYTES);
        for (size_t i = 0; i < groups * GROUP_VALUES; i++)
            if (random_below(200))
                values[2 * i + 1] = table[random_below(TABLE_SIZE)];
        assert_int_equal(best->encode(values, groups, table, codes),
                         twin->encode(values, groups, table, expected));
        assert_memory_equal(codes, expected, groups * CODED_GROUP_BYTES);
        best->decode(codes, groups, table, values);
        twin->decode(codes, groups, table, expected);
        assert_memory_equal(values, expected, groups * PLAIN_GROUP_BYTES);
    }
    guarded_destroy(coded);
    guarded_destroy(plain);
}

static void any_tensor_comes_back_bit_for_bit(void **state) {
    (void)state;
    for (int round = 0; round < 300; round++) {
        int64_t shape[HANSA_MAX_RANK] = {1 + (int64_t)random_below(70), 1 + (int64_t)random_below(700)};
        int rank = round % 2 ? 2 : random_shape(shape, 4, 20000);
        operand weight = new_operand(HANSA_BFLOAT16, rank, shape, (view_style)random_below(3));
        add_noise(&weight.view, (value_kind)random_below(VALUE_KINDS), UINT16_MAX);
        hansa_packed *packed = pack(NULL, &weight);
        operand back = new_operand(HANSA_BFLOAT16, rank, shape, (view_style)random_below(2));
        assert_ok(hansa_unpack(NULL, packed, tensor(&back)));
        assert_same_elements(&weight.view, 0, &back.view, 0, weight.view.count);
        hansa_packed_destroy(packed);
        destroy(weight);
        destroy(back);
    }
}

static void weights_shrink_with_every_bit_pattern_among_them(void **state) {
    (void)state;
    enum { PATTERNS = 1 << 16, SPACING = 31 };
    operand weight = new_matrix(HANSA_BFLOAT16, 2048, 1024, VIEW_DENSE);
    size_t size = weight.view.tensor.size;
    hansa_packed *packed = pack(NULL, &weight);
    assert_in_range(hansa_packed_nbytes(packed), size * 75 / 100, size * 76 / 100);
    hansa_packed_destroy(packed);
    for (uint32_t bits = 0; bits < PATTERNS; bits++)
        set_bits(&weight.view, (int64_t)bits * SPACING, bits * 40503);
    packed = pack(NULL, &weight);
    assert_true(hansa_packed_nbytes(packed) < size * 82 / 100);
    operand back = new_matrix(HANSA_BFLOAT16, 2048, 1024, VIEW_DENSE);
    assert_ok(hansa_unpack(NULL, packed, tensor(&back)));
    assert_same_elements(&weight.view, 0, &back.view, 0, weight.view.count);
    hansa_packed_destroy(packed);
    destroy(weight);
    destroy(back);
}

static void chosen_rows_come_back(void **state) {
    (void)state;
    for (int round = 0; round < 200; round++) {
        size_t rows = 1 + random_below(100);
        int64_t columns = round % 2 ? 8 * (int64_t)random_below(80) : (int64_t)random_below(600);
        operand weight = new_matrix(HANSA_BFLOAT16, rows, (size_t)columns, VIEW_DENSE);
        add_noise(&weight.view, (value_kind)random_below(VALUE_KINDS), UINT16_MAX);
        hansa_packed *packed = pack(NULL, &weight);
        int64_t shape[] = {(int64_t)random_below(4), (int64_t)random_below(30), columns};
        operand indexes = new_operand(HANSA_FLOAT32, 2, shape, (view_style)random_below(2));
        indexes.view.tensor.dtype = HANSA_INT32;
        size_t named[4 * 30] = {0};
        for (int64_t i = 0; i < indexes.view.count; i++) {
            named[i] = round % 3 ? random_below(rows) : (size_t)i % rows;
            set_bits(&indexes.view, i, (uint32_t)named[i]);
        }
        operand out = new_operand(HANSA_BFLOAT16, 3, shape, (view_style)random_below(2));
        assert_ok(hansa_unpack_rows(NULL, packed, tensor(&indexes), tensor(&out)));
        for (int64_t i = 0; i < indexes.view.count; i++)
            assert_same_elements(&weight.view, (int64_t)named[i] * columns, &out.view, i * columns, columns);
        hansa_packed_destroy(packed);
        destroy(weight);
        destroy(indexes);
        destroy(out);
    }
}

static double *values_of(const test_view *view) {
    double *values = must_allocate((size_t)(view->count + 1) * sizeof *values);
    for (int64_t i = 0; i < view->count; i++)
        values[i] = value_of(view, i);
    return values;
}

/* The bound is the one in docs/packed.md. */
static void assert_close(double found, double exact, double magnitudes, size_t columns, size_t bits) {
    double bound = (double)(columns + 2) * (0x1p-24 * magnitudes + FLT_MIN);
    if (bits == 16)
        bound += 0x1p-8 * (fabs(exact) + bound);
    bool is_right = isnan(exact)   ? isnan(found)
                    : isinf(exact) ? found == exact
                                   : fabs(found - exact) <= bound;
    if (!is_right)
        fail_msg("%g is not within %g of %g", found, bound, exact);
}

static void check_product(hansa_context *context, operand *x, operand *weight, operand *bias, operand *out) {
    size_t rows = (size_t)weight->view.shape[0];
    size_t columns = (size_t)weight->view.shape[1];
    double *inputs = values_of(&x->view);
    double *weights = values_of(&weight->view);
    hansa_packed *packed = pack(context, weight);
    assert_ok(hansa_linear(context, tensor(x), packed, bias ? tensor(bias) : NULL, tensor(out)));
    for (size_t i = 0; i < (size_t)out->view.count; i++) {
        double exact = bias ? value_of(&bias->view, (int64_t)(i % rows)) : 0;
        double magnitudes = fabs(exact);
        for (size_t column = 0; column < columns; column++) {
            double product = inputs[i / rows * columns + column] * weights[i % rows * columns + column];
            exact += product;
            magnitudes += fabs(product);
        }
        assert_close(value_of(&out->view, (int64_t)i), exact, magnitudes, columns, out->view.bits);
    }
    hansa_packed_destroy(packed);
    free(inputs);
    free(weights);
}

static hansa_dtype either_float(void) {
    return random_below(2) ? HANSA_BFLOAT16 : HANSA_FLOAT32;
}

static void products_are_close_to_float64(void **state) {
    (void)state;
    for (int round = 0; round < 250; round++) {
        size_t tokens = round % 25 ? (size_t)round % 15 : 190 + random_below(220);
        size_t rows = random_below(round % 25 ? 150 : 70);
        size_t columns = round % 50 == 7 ? 0 : random_below(round % 10 == 1 ? 1800 : 300);
        columns -= random_below(2) * (columns % GROUP_COLUMNS);
        operand weight = new_matrix(HANSA_BFLOAT16, rows, columns, (view_style)random_below(2));
        /* Below 2, and half of the time with subnormals. */
        add_noise(&weight.view, (value_kind)random_below(VALUE_KINDS), 0xBFFF);
        for (int64_t i = 0; round % 2 && i < weight.view.count; i++)
            if (fabsf(value_of(&weight.view, i)) < FLT_MIN)
                set_bits(&weight.view, i, 0);
        operand x = new_matrix(either_float(), tokens, columns, (view_style)random_below(3));
        operand bias =
            new_operand(either_float(), 1, (int64_t[]){(int64_t)rows}, (view_style)random_below(3));
        operand out = new_matrix(either_float(), tokens, rows, (view_style)random_below(2));
        check_product(NULL, &x, &weight, round % 3 ? &bias : NULL, &out);
        destroy(weight);
        destroy(x);
        destroy(bias);
        destroy(out);
    }
}

static void special_values_reach_only_their_own_outputs(void **state) {
    (void)state;
    enum { HUGE_POWER = 0x7B00, SUBNORMAL = 0x0041 };
    /* A weight, and the input that it meets. */
    static const uint16_t pairs[][2] = {
        {0x7F80, 0x3F80}, {0xFF80, 0}, {0x7FC1, 0x3F80},        {0x3F80, 0xFF80},
        {0x3F80, 0xFF81}, {0, 0x7F80}, {SUBNORMAL, HUGE_POWER}, {HUGE_POWER, SUBNORMAL}};
    for (size_t round = 0; round < 4 * COUNT_OF(pairs); round++) {
        size_t tokens = round % 2 ? 2 : 9;
        operand weight = new_matrix(HANSA_BFLOAT16, 37, 203, VIEW_DENSE);
        operand x = new_matrix(HANSA_BFLOAT16, tokens, 203, VIEW_DENSE);
        operand out = new_matrix(round / 2 % 2 ? HANSA_FLOAT32 : HANSA_BFLOAT16, tokens, 37, VIEW_DENSE);
        int64_t column = (int64_t)random_below(203);
        set_bits(&weight.view, (int64_t)random_below(37) * 203 + column, pairs[round / 4][0]);
        set_bits(&x.view, 203 + column, pairs[round / 4][1]);
        check_product(NULL, &x, &weight, NULL, &out);
        destroy(weight);
        destroy(x);
        destroy(out);
    }
}

static void the_output_may_be_the_input(void **state) {
    (void)state;
    operand weight = new_matrix(HANSA_BFLOAT16, 96, 96, VIEW_DENSE);
    operand x = new_matrix(HANSA_FLOAT32, 400, 96, VIEW_DENSE);
    check_product(NULL, &x, &weight, NULL, &x);
    destroy(weight);
    destroy(x);
}

typedef struct lent_task {
    void (*task)(void *);
    void *argument;
} lent_task;

static void *run_lent_task(void *argument) {
    const lent_task *lent = argument;
    lent->task(lent->argument);
    return NULL;
}

static void lend_four_threads(void *calls, void (*task)(void *), void *argument) {
    lent_task lent = {task, argument};
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_lent_task, &lent), 0);
    task(argument);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ++*(int *)calls;
}

static void threads_and_rounding_modes_change_no_bit(void **state) {
    (void)state;
    int lent_calls = 0;
    hansa_context *contexts[3];
    assert_ok(hansa_context_create(1, &contexts[0]));
    assert_ok(hansa_context_create(5, &contexts[1]));
    assert_ok(hansa_context_create_with_lender(3, lend_four_threads, &lent_calls, &contexts[2]));
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_TOWARDZERO};
    operand weight = new_matrix(HANSA_BFLOAT16, 1501, 1100, VIEW_DENSE);
    for (size_t round = 0; round < 4; round++) {
        size_t tokens = round % 2 ? 1 : 8;
        operand x = new_matrix(round / 2 ? HANSA_BFLOAT16 : HANSA_FLOAT32, tokens, 1100, VIEW_DENSE);
        operand outs[COUNT_OF(contexts)];
        for (size_t i = 0; i < COUNT_OF(contexts); i++) {
            outs[i] = new_matrix(HANSA_FLOAT32, tokens, 1501, VIEW_DENSE);
            hansa_packed *packed = pack(contexts[i], &weight);
            fesetround(modes[i]);
            assert_ok(hansa_linear(contexts[i], tensor(&x), packed, NULL, tensor(&outs[i])));
            assert_int_equal(fegetround(), modes[i]);
            fesetround(FE_TONEAREST);
            assert_same_elements(&outs[0].view, 0, &outs[i].view, 0, outs[0].view.count);
            hansa_packed_destroy(packed);
        }
        for (size_t i = 0; i < COUNT_OF(contexts); i++)
            destroy(outs[i]);
        destroy(x);
    }
    assert_true(lent_calls >= 4 * 3);
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        hansa_context_destroy(contexts[i]);
    destroy(weight);
}

static void wrong_operands_are_named(void **state) {
    (void)state;
    operand weight = new_matrix(HANSA_BFLOAT16, 20, 30, VIEW_DENSE);
    operand singles = new_matrix(HANSA_FLOAT32, 20, 30, VIEW_DENSE);
    operand halves = new_matrix(HANSA_FLOAT16, 20, 30, VIEW_DENSE);
    operand out = new_matrix(HANSA_FLOAT32, 20, 20, VIEW_DENSE);
    hansa_packed *packed = NULL;
    assert_fails(hansa_pack(NULL, tensor(&singles), &packed), HANSA_ERROR_UNSUPPORTED, "float32");
    assert_null(packed);
    packed = pack(NULL, &weight);
    const hansa_status invalid = HANSA_ERROR_INVALID_ARGUMENT;
    assert_fails(hansa_unpack(NULL, packed, tensor(&singles)), invalid, "must be bfloat16");
    assert_fails(hansa_linear(NULL, tensor(&halves), packed, NULL, tensor(&out)), HANSA_ERROR_UNSUPPORTED,
                 "x is float16");
    assert_fails(hansa_linear(NULL, tensor(&out), packed, NULL, tensor(&out)), invalid, "last axes");
    assert_fails(hansa_linear(NULL, tensor(&singles), packed, tensor(&out), tensor(&out)), invalid,
                 "the bias");
    assert_fails(hansa_linear(NULL, tensor(&singles), packed, NULL, tensor(&singles)), invalid, "the output");
    assert_fails(hansa_linear(NULL, tensor(&singles), NULL, NULL, tensor(&out)), invalid, "weight");

    operand indexes = new_operand(HANSA_FLOAT32, 1, (int64_t[]){20}, VIEW_DENSE);
    assert_fails(hansa_unpack_rows(NULL, packed, tensor(&indexes), tensor(&weight)), invalid,
                 "int32 or int64");
    indexes.view.tensor.dtype = HANSA_INT32;
    memset(indexes.view.tensor.data, 0, indexes.view.tensor.size);
    bytes before = copy_of(weight.view.tensor.data, weight.view.tensor.size);
    set_bits(&indexes.view, 19, 20);
    assert_fails(hansa_unpack_rows(NULL, packed, tensor(&indexes), tensor(&weight)), invalid, "index 20 ");
    set_bits(&indexes.view, 19, UINT32_MAX);
    assert_fails(hansa_unpack_rows(NULL, packed, tensor(&indexes), tensor(&weight)), invalid, "index -1 ");
    assert_memory_equal(before.data, weight.view.tensor.data, before.size);
    free(before.data);
    hansa_packed_destroy(packed);
    destroy(weight);
    destroy(singles);
    destroy(halves);
    destroy(out);
    destroy(indexes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(kernels_match_their_twins),
        SEEDED_TEST(any_tensor_comes_back_bit_for_bit),
        SEEDED_TEST(weights_shrink_with_every_bit_pattern_among_them),
        SEEDED_TEST(chosen_rows_come_back),
        SEEDED_TEST(products_are_close_to_float64),
        SEEDED_TEST(special_values_reach_only_their_own_outputs),
        SEEDED_TEST(the_output_may_be_the_input),
        SEEDED_TEST(threads_and_rounding_modes_change_no_bit),
        SEEDED_TEST(wrong_operands_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
