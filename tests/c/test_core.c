/* Types, views, growing structs and text. */
#include "support.h"

#include "core/bytes.h"
#include "core/text_search.h"

static void types_are_found_by_every_spelling(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int code;
        int bits;
    } cases[] = {{"float32", 0, 32},      {"DT_FLOAT", 0, 32},     {"Fp16", 1, 16},     {"dt_bf16", 27, 16},
                 {"DT_BFLOAT16", 27, 16}, {"F8_E4M3", 36, 8},      {"hifloat8", 34, 8}, {"F4", 40, 4},
                 {"float4_e1m2", 41, 4},  {"F8_E5M2FNUZ", 257, 8}, {"DOUBLE", 11, 64},  {"string", 13, 0}};
    hansa_dtype dtype = HANSA_UNDEFINED;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(hansa_dtype_from_name(cases[i].name, &dtype));
        assert_int_equal(dtype, cases[i].code);
        assert_int_equal(hansa_dtype_bits(dtype), cases[i].bits);
    }
    int named = 0;
    for (hansa_dtype code = 0; code < 300; code++) {
        if (hansa_dtype_name(code)) {
            assert_ok(hansa_dtype_from_name(hansa_dtype_name(code), &dtype));
            assert_int_equal(dtype, code);
            named++;
        }
    }
    assert_int_equal(named, 49);
    assert_fails(hansa_dtype_from_name("float\033", &dtype), HANSA_ERROR_INVALID_ARGUMENT, "'float\\x1b'");
}

static void byte_counts_round_once_and_do_not_overflow(void **state) {
    (void)state;
    int64_t nbytes = 0;
    assert_ok(hansa_dtype_nbytes(HANSA_FLOAT6_E3M2FN, 9, &nbytes));
    assert_int_equal(nbytes, 7);
    assert_ok(hansa_dtype_nbytes(HANSA_STRING, 10, &nbytes));
    assert_int_equal(nbytes, 160);
    assert_ok(hansa_dtype_nbytes(HANSA_UINT1, INT64_MAX, &nbytes));
    assert_int_equal(nbytes, INT64_C(1) << 60);
    assert_fails(hansa_dtype_nbytes(HANSA_INT4, INT64_MAX / 4 + 1, &nbytes), HANSA_ERROR_LIMIT, "overflows");
    assert_fails(hansa_dtype_nbytes(HANSA_INT8, -1, &nbytes), HANSA_ERROR_INVALID_ARGUMENT, "negative");
    assert_fails(hansa_dtype_nbytes((hansa_dtype)5, 0, &nbytes), HANSA_ERROR_INVALID_ARGUMENT, "number 5");
}

static hansa_status check_matrix(hansa_dtype dtype, size_t size, int64_t offset, int64_t row_step,
                                 int64_t column_step) {
    static uint8_t memory[64];
    hansa_tensor tensor = {sizeof tensor,
                           memory,
                           size,
                           offset,
                           dtype,
                           2,
                           (int64_t[]){3, 3},
                           (int64_t[]){row_step, column_step},
                           HANSA_DEVICE_CPU,
                           0};
    return hansa_tensor_check(&tensor);
}

static void views_must_lie_in_their_buffers(void **state) {
    (void)state;
    assert_ok(check_matrix(HANSA_INT16, 18, 0, 3, 1));
    assert_fails(check_matrix(HANSA_INT16, 17, 0, 3, 1), HANSA_ERROR_INVALID_ARGUMENT,
                 "int16[3, 3] is out of bounds: it reaches element 8");
    assert_ok(check_matrix(HANSA_INT16, 18, 6, -3, 1));
    assert_fails(check_matrix(HANSA_INT16, 18, 5, -3, 1), HANSA_ERROR_INVALID_ARGUMENT, "element -1");
    assert_ok(check_matrix(HANSA_INT16, 2, 0, 0, 0));
    assert_ok(check_matrix(HANSA_INT4, 5, 1, 3, 1));
    assert_fails(check_matrix(HANSA_INT4, 5, 2, 3, 1), HANSA_ERROR_INVALID_ARGUMENT, "element 10");
    assert_fails(check_matrix(HANSA_INT8, 64, 0, INT64_MAX, 1), HANSA_ERROR_INVALID_ARGUMENT, "overflow");
    assert_fails(check_matrix(HANSA_STRING, 64, 0, 0, 0), HANSA_ERROR_UNSUPPORTED, "string");
}

static void shapes_are_checked(void **state) {
    (void)state;
    int64_t shape[HANSA_MAX_RANK + 1] = {0, INT64_MAX, INT64_MAX};
    hansa_tensor tensor = HANSA_TENSOR_INIT;
    size_t nbytes = 1;
    tensor.shape = shape;
    tensor.rank = 3;
    assert_ok(hansa_tensor_check(&tensor));
    shape[0] = 1;
    assert_fails(hansa_tensor_nbytes(&tensor, &nbytes), HANSA_ERROR_LIMIT, "overflows");
    shape[0] = -1;
    assert_fails(hansa_tensor_check(&tensor), HANSA_ERROR_INVALID_ARGUMENT, "negative length -1");
    tensor.rank = HANSA_MAX_RANK + 1;
    assert_fails(hansa_tensor_check(&tensor), HANSA_ERROR_LIMIT, "rank is 33");
    tensor.rank = 0;
    assert_ok(hansa_tensor_nbytes(&tensor, &nbytes));
    assert_int_equal(nbytes, 4);
    assert_fails(hansa_tensor_check(&tensor), HANSA_ERROR_INVALID_ARGUMENT, "data is NULL");
}

static void a_later_struct_works_while_its_new_fields_are_zero(void **state) {
    (void)state;
    struct {
        hansa_tensor known;
        uint64_t added;
    } later = {HANSA_TENSOR_INIT, 0};
    size_t nbytes = 0;
    later.known.struct_size = sizeof later;
    assert_ok(hansa_tensor_nbytes(&later.known, &nbytes));
    later.added = 1;
    assert_fails(hansa_tensor_nbytes(&later.known, &nbytes), HANSA_ERROR_UNSUPPORTED, "does not know");
    later.known.struct_size = 0;
    assert_fails(hansa_tensor_nbytes(&later.known, &nbytes), HANSA_ERROR_INVALID_ARGUMENT, "struct_size 0");
}

static void text_is_escaped_for_terminals(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"a\n\033[2J\177\\", "a\\x0a\\x1b[2J\\x7f\\\\"},
        {"\xE6\x9D\x83 \xF0\x9F\x99\x82", "\xE6\x9D\x83 \xF0\x9F\x99\x82"},
        {"\xC2\x9B\xE2\x80\xA8", "\\xc2\\x9b\\xe2\\x80\\xa8"},
        {"\xFF\xC0\x80\xED\xA0\x80\xE6\x9D", "\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe6\\x9d"},
    };
    char out[64];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(hansa_escape_text(cases[i][0], strlen(cases[i][0]), out, sizeof out),
                         strlen(cases[i][1]));
        assert_string_equal(out, cases[i][1]);
    }
    assert_int_equal(hansa_escape_text("a\xE6\x9D\x83z", 5, out, 4), 5);
    assert_string_equal(out, "a");
}

static void text_is_searched(void **state) {
    (void)state;
    const char *text = "a.ex.experts.<HTml";
    assert_ptr_equal(hansa_find_bytes(text, 13, ".experts.", 9), text + 4);
    assert_null(hansa_find_bytes(text, 12, ".experts.", 9));
    assert_ptr_equal(hansa_find_in_any_case(text, "<html"), text + 13);
    assert_null(hansa_find_in_any_case(text, "<html>"));
}

static int sign_of(int order) {
    return (order > 0) - (order < 0);
}

static void numbered_names_have_the_order_of_strverscmp(void **state) {
    (void)state;
    static const char *const ordered[] = {"000", "00", "01", "010", "09", "0", "1", "9", "10", "a9b", "a10"};
    for (size_t a = 0; a < COUNT_OF(ordered); a++)
        for (size_t b = 0; b < COUNT_OF(ordered); b++)
            assert_int_equal(sign_of(hansa_compare_numbered(ordered[a], ordered[b])), compare_u64(a, b));
#ifdef __GLIBC__
    /* Every text of up to four of these characters. */
    enum { TEXTS = 6 * 6 * 6 * 6 };
    static char texts[TEXTS][5];
    for (int i = 0; i < TEXTS; i++)
        for (int place = 0, rest = i; place < 4; place++, rest /= 6)
            texts[i][place] = "-019a"[rest % 6];
    for (int a = 0; a < TEXTS; a++)
        for (int b = 0; b < TEXTS; b++)
            if (sign_of(hansa_compare_numbered(texts[a], texts[b])) !=
                sign_of(strverscmp(texts[a], texts[b])))
                fail_msg("'%s' and '%s'", texts[a], texts[b]);
#endif
}

static void assertions_are_on(void **state) {
    (void)state;
#ifdef NDEBUG
    fail_msg("%s", "NDEBUG is defined, so no test checks the library's assertions");
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(assertions_are_on),
        cmocka_unit_test(types_are_found_by_every_spelling),
        cmocka_unit_test(byte_counts_round_once_and_do_not_overflow),
        cmocka_unit_test(views_must_lie_in_their_buffers),
        cmocka_unit_test(shapes_are_checked),
        cmocka_unit_test(a_later_struct_works_while_its_new_fields_are_zero),
        cmocka_unit_test(text_is_escaped_for_terminals),
        cmocka_unit_test(text_is_searched),
        cmocka_unit_test(numbered_names_have_the_order_of_strverscmp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
