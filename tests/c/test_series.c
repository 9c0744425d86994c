/* A series when memory runs out. The command's tests have its rules. */
#include "disk.h"
#include "faults.h"
#include "system.h"

#include <stdio.h>
#include <unistd.h>

enum { ROWS = 128, COLUMNS = 64 };

static hansa_context *context;

static int go_on(void) {
    return 0;
}

/* A trainer saves four steps, and later deletes the first. */
static hansa_status keep_a_series(bytes *out) {
    static uint32_t values[ROWS][COLUMNS];
    empty_scratch_folder();
    for (uint32_t step = 1; step <= 4; step++) {
        char path[64];
        for (uint32_t i = 0; i < ROWS * COLUMNS; i++)
            values[i / COLUMNS][i % COLUMNS] =
                0x3C000000 + (i * i * 2654435761U >> 7) + step * (i * 40503 % 1001);
        sprintf(path, "run/step-%u/model.safetensors", step);
        put_matrix(path, "F32", ROWS, COLUMNS, (bytes){(uint8_t *)values, sizeof values});
    }
    hansa_sink *report = NULL;
    watch_calls(HAS_EVERYTHING, go_on);
    hansa_status status = open_faulty_sink(out, &report);
    if (status == HANSA_OK)
        status = hansa_series_path(context, "run", HANSA_USUAL_CHAIN, NULL);
    if (status == HANSA_OK)
        assert_int_equal(unlink("run/step-1/model.safetensors.hansa"), 0);
    if (status == HANSA_OK)
        status = hansa_series_path(context, "run", HANSA_USUAL_CHAIN, NULL);
    if (status == HANSA_OK)
        status = hansa_info_path(context, "run", NULL, NULL, report);
    if (status == HANSA_OK)
        status = hansa_verify_paths(context, &(const char *){"run/step-3"}, 1, NULL, report);
    stop_watching();
    hansa_sink_close(report);
    return status;
}

static void each_allocation_of_a_series_may_fail(void **state) {
    (void)state;
    static char text[RESULT_CAPACITY];
    assert_ok(keep_a_series(&(bytes){(uint8_t *)text, 0}));
    assert_non_null(strstr(text, "\"depth\": 1"));
    assert_null(strstr(text, "\"depth\": 2"));
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, keep_a_series) > 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(each_allocation_of_a_series_may_fail)};
    if (hansa_context_create(1, &context) != HANSA_OK)
        return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
    hansa_context_destroy(context);
    return failed;
}
