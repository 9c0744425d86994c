/* A user's JSON files keep their numbers' spellings, and are refused with a reason. */
#include "support.h"

#include "core/bytes.h"
#include "core/json.h"
#include "core/name_table.h"

#include <errno.h>

#define TEXT(literal) ((hansa_text){literal, sizeof(literal) - 1})

static void spellings_are_kept(void **state) {
    (void)state;
    static const char written[] = "{\n  \"a\": [\n    1e-05,\n    1.50,\n    NaN,\n    -Infinity,\n"
                                  "    18446744073709551616,\n    7,\n    \"\\u00001.5\"\n  ]\n}\n";
    json_t *object = NULL;
    buffer text = {0};
    assert_ok(hansa_json_read_document(
        TEXT("\xEF\xBB\xBF{\"a\":[1e-05,1.50,NaN,-Infinity,18446744073709551616,7,\"\\u00001.5\"]}"),
        &object));
    assert_int_equal(json_integer_value(json_array_get(json_object_get(object, "a"), 5)), 7);
    assert_ok(hansa_json_write_document(object, &text));
    assert_true(same_bytes((bytes){text.data, text.size}, (bytes){(uint8_t *)written, strlen(written)}));
    json_decref(object);
    hansa_buffer_free(&text);
}

static void a_nul_is_part_of_a_name(void **state) {
    (void)state;
    const hansa_text names[] = {TEXT("a\0b"), TEXT("a"), TEXT("a\0"), TEXT(""), TEXT("a\0c"), {"abc", 2}};
    name_table table = {0};
    json_t *object = json_pack("{s:i, s:i, s:i}", "a", 1, "", 3, "ab", 5);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_null(hansa_table_get(&table, names[i]));
        assert_ok(hansa_table_set(&table, names[i], json_integer((json_int_t)i)));
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *member = NULL;
        assert_ok(hansa_json_find_member(object, names[i], &member));
        assert_true(i % 2 ? json_equal(member, hansa_table_get(&table, names[i])) : !member);
        assert_int_equal(json_integer_value(hansa_table_get(&table, names[i])), i);
    }
    assert_null(hansa_table_get(&table, TEXT("longer than any name in the table")));
    json_decref(object);
    hansa_table_free(&table);
}

static void other_texts_are_refused(void **state) {
    (void)state;
    json_t *object = NULL;
    assert_fails(hansa_json_read_document(TEXT("[1]"), &object), HANSA_ERROR_WRONG_FORMAT,
                 "not a JSON object");
    assert_fails(hansa_json_read_document(TEXT(""), &object), HANSA_ERROR_WRONG_FORMAT, "UTF-8: line 1");
    assert_fails(hansa_json_read_document(TEXT("{\n,"), &object), HANSA_ERROR_WRONG_FORMAT, "UTF-8: line 2");
    assert_fails(hansa_json_read_document(TEXT("{\"a\":01.5}"), &object), HANSA_ERROR_WRONG_FORMAT, "line 1");
    assert_fails(hansa_json_read_document(TEXT("{1.5:2}"), &object), HANSA_ERROR_WRONG_FORMAT, "line 1");
    assert_fails(hansa_json_read_document(TEXT("{\"a\":\n1\0}"), &object), HANSA_ERROR_WRONG_FORMAT,
                 "line 2: it holds a NUL");
    char deep[DEEPEST_JSON + 1];
    memset(deep, '[', sizeof deep);
    assert_fails(hansa_json_read_document((hansa_text){deep, sizeof deep}, &object), HANSA_ERROR_LIMIT,
                 "1000 levels");
    assert_null(object);
}

static size_t allocations_left;

static void *fail_once(size_t size) {
    if (allocations_left--)
        return malloc(size);
    errno = ENOMEM;
    return NULL;
}

/* The key outgrows Jansson's first buffer, and the number after it would hide that. */
static void a_lost_character_is_noticed(void **state) {
    (void)state;
    json_set_alloc_funcs(fail_once, free);
    json_t *object = NULL;
    size_t step = 0;
    for (; !object; step++) {
        allocations_left = step;
        hansa_status status = hansa_json_read_document(TEXT("{\"num_attention_heads\": 12}"), &object);
        assert_int_equal(status, object ? HANSA_OK : HANSA_ERROR_OUT_OF_MEMORY);
    }
    json_set_alloc_funcs(malloc, free);
    assert_true(step > 4);
    assert_int_equal(json_integer_value(json_object_get(object, "num_attention_heads")), 12);
    json_decref(object);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_are_kept), cmocka_unit_test(a_nul_is_part_of_a_name),
        cmocka_unit_test(other_texts_are_refused), cmocka_unit_test(a_lost_character_is_noticed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
