/* What only C can ask of CANN's type system. tests/python/test_cann.py checks the tables. */
#include "support.h"

static void numbers_that_are_no_type(void **state) {
    (void)state;
    static const int numbers[] = {5, HANSA_CANN_DTYPE_END, -1, 1000};
    for (size_t i = 0; i < 4; i++) {
        hansa_dtype none = (hansa_dtype)numbers[i];
        assert_int_equal(hansa_dtype_size_code(none), -1);
        assert_string_equal(hansa_dtype_serial_name(none), "UNDEFINED");
        assert_int_equal(hansa_promote(none, HANSA_FLOAT32), HANSA_UNDEFINED);
        assert_int_equal(hansa_promote(none, none), i ? HANSA_UNDEFINED : none);
        assert_false(hansa_dtype_set_contains((hansa_dtype_set){{UINT64_MAX, UINT64_MAX}, false}, none));
    }
    assert_null(hansa_dtype_group_name((hansa_dtype_group)14));
}

static void sets_hold_any_type_and_explain_a_refusal(void **state) {
    (void)state;
    hansa_dtype_set set;
    assert_ok(hansa_dtype_set_of((hansa_dtype[]){HANSA_INT8, HANSA_FLOAT8_E5M2FNUZ}, 2, &set));
    assert_true(set.masks[0] == 4 && set.masks[4] == 2);
    assert_ok(hansa_dtype_set_check(set, HANSA_FLOAT8_E5M2FNUZ, "x"));
    assert_fails(hansa_dtype_set_check(set, HANSA_FLOAT16, "x"), HANSA_ERROR_INVALID_ARGUMENT,
                 "x is float16, and must be int8 or float8_e5m2fnuz");
    assert_fails(hansa_dtype_set_of((hansa_dtype[]){(hansa_dtype)5}, 1, &set), HANSA_ERROR_INVALID_ARGUMENT,
                 "number 5");
}

static void promotion_of_several_types_and_of_lists(void **state) {
    (void)state;
    static const hansa_dtype types[] = {HANSA_INT8, HANSA_FLOAT16, HANSA_UINT8, HANSA_BFLOAT16};
    hansa_dtype results[2];
    assert_ok(hansa_promote_all(types, 4, results));
    assert_int_equal(results[0], HANSA_FLOAT32);
    assert_fails(hansa_promote_all(types, 1, results), HANSA_ERROR_INVALID_ARGUMENT, "two or more");

    hansa_named_dtypes operands[] = {{"x", types, 2}, {"", types + 2, 2}, {"alpha", types, 1}};
    assert_ok(hansa_promote_named((const char *[]){"x", NULL}, 2, operands, 3, results, 2));
    assert_true(results[0] == HANSA_INT16 && results[1] == HANSA_FLOAT32);
    assert_fails(hansa_promote_named((const char *[]){"x", "alpha"}, 2, operands, 3, results, 2),
                 HANSA_ERROR_INVALID_ARGUMENT, "equally long");
    assert_fails(hansa_promote_named((const char *[]){"x", "y"}, 2, operands, 3, results, 2),
                 HANSA_ERROR_INVALID_ARGUMENT, "called 'y'");
}

static void an_operator_names_a_sentinel(void **state) {
    (void)state;
    int64_t length = HANSA_UNKNOWN_DIM_NUM;
    hansa_tensor tensor = HANSA_TENSOR_INIT;
    tensor.rank = 1;
    tensor.shape = &length;
    assert_fails(hansa_hans_encode(NULL, &tensor, NULL, NULL, NULL, NULL, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "unknown rank");
    length = HANSA_UNKNOWN_DIM;
    assert_fails(hansa_tensor_check(&tensor), HANSA_ERROR_INVALID_ARGUMENT, "unknown dimension");
    assert_int_equal(hansa_format_with_c0_field(0xF1002803, 5), 0x05002803);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_that_are_no_type),
        cmocka_unit_test(sets_hold_any_type_and_explain_a_refusal),
        cmocka_unit_test(promotion_of_several_types_and_of_lists),
        cmocka_unit_test(an_operator_names_a_sentinel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
