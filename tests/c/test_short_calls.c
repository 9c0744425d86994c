/* A short, dense call allocates nothing. It therefore wakes no thread either, since the pool does not yet
 * exist. */
#include "support.h"

static int allocations;

/* The linker sends the library's calls here. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size) {
    allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    allocations++;
    return __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void only_a_long_cast_allocates(void **state) {
    (void)state;
    static uint8_t in[4 << 20];
    static uint8_t out[4 << 20];
    assert_ok(hansa_set_num_threads(NULL, 2));
    allocations = 0;
    for (hansa_dtype from = 0; from <= HANSA_INT1; from++)
        for (hansa_dtype to = 0; to <= HANSA_INT1 && hansa_dtype_is_numeric(from); to++)
            if (hansa_dtype_is_numeric(to))
                assert_ok(hansa_cast_buffer(NULL, in, sizeof in, from, out, sizeof out, to, 16, NULL));
    assert_int_equal(allocations, 0);
    assert_ok(
        hansa_cast_buffer(NULL, in, sizeof in, HANSA_FLOAT32, out, sizeof out, HANSA_INT32, 1 << 20, NULL));
    assert_true(allocations > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_long_cast_allocates)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
