/* The calls that take paths, as a C program uses them. The command's tests have their rules. */
#include "disk.h"
#include "faults.h"
#include "system.h"

#include "os/names.h"

#include <stdio.h>
#include <unistd.h>

#define THEN(call) (status = status == HANSA_OK ? (call) : status)
#define ONE(path) &(const char *){path}, 1

static hansa_context *context;

static void lay_out_model(void) {
    static const char index[] =
        "{\"weight_map\": {\"first\": \"a.safetensors\", \"second\": \"b.safetensors\"}}";
    empty_scratch_folder();
    put_file("m/a.safetensors", content_of('A'));
    put_file("m/b.safetensors", content_of('B'));
    put_file("m/sub/config.json", content_of('a'));
    put_file("m/model.safetensors.index.json", (bytes){(uint8_t *)index, strlen(index)});
    put_file("base/model.safetensors", content_of('C'));
    put_file("old/model.safetensors", content_of('D'));
#ifdef _WIN32
    put_file("m/linked/model.safetensors", content_of('D'));
#else
    assert_int_equal(symlink("../old", "m/linked"), 0);
#endif
}

static bool note_weights(void *user, const char *path, bool is_index) {
    bytes *names = user;
    names->size +=
        (size_t)sprintf((char *)names->data + names->size, "%s%s ", is_index ? "index:" : "", path);
    return true;
}

static int go_on(void) {
    return 0;
}

static hansa_status there_and_back(bytes *out) {
    lay_out_model();
    hansa_path_options options = HANSA_PATH_OPTIONS_INIT;
    hansa_sink *report = NULL;
    watch_calls(HAS_EVERYTHING, go_on);
    hansa_status status = open_faulty_sink(out, &report);
    THEN(hansa_compress_paths(context, ONE("old"), "z", NULL));
    options.base = "base";
    options.flags = HANSA_PATH_FORCE | HANSA_PATH_REMOVE;
    THEN(hansa_compress_paths(context, ONE("m"), "z", &options));
    THEN(hansa_decompress_paths(context, ONE("z/b.safetensors.hansa"), NULL, &options));
    options.flags = 0;
    THEN(hansa_verify_paths(context, ONE("z"), &options, report));
    THEN(hansa_info_path(context, "z", NULL, &options, report));
    THEN(hansa_find_weights(context, "z", NULL, NULL, note_weights, out));
    THEN(hansa_decompress_paths(context, ONE("z"), "back", &options));
    stop_watching();
    hansa_sink_close(report);
    return status;
}

static void a_folder_goes_there_and_back(void **state) {
    (void)state;
    static char text[RESULT_CAPACITY];
    assert_ok(there_and_back(&(bytes){(uint8_t *)text, 0}));
    assert_non_null(
        strstr(text, "index:z/model.safetensors.index.json z/a.safetensors.hansa z/b.safetensors "));
    disk found;
    read_disk(&found);
    assert_null(find_disk_file(&found, "m"));
    assert_int_equal(restorable(&found, "back/", false), set_of("ABDa"));
    free_disk(&found);
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, there_and_back) > 200);
}

enum { ROWS = 128, COLUMNS = 64 };

/* The files are there all along, and are only said to be absent. Each call must ask for the last on the list.
 */
static hansa_status ask_for_absent_files(void) {
    static const char *const names[] = {"sub/unused.safetensors.hansa", "a.safetensors.hansa",
                                        "sub/b.safetensors.hansa", ".hansa-manifest"};
    enum { COUNT = sizeof names / sizeof *names };
    static char root[1024], paths[COUNT][1100], text[1200];
    const char *absent[COUNT];
    assert_non_null(getcwd(root, sizeof root));
    use_slashes(root);
    for (size_t i = 0; i < COUNT; i++) {
        sprintf(paths[i], "%s/z/%s", root, names[i]);
        absent[i] = paths[i];
    }
    hansa_weights_query query = {.struct_size = sizeof query, .name = "b.safetensors", .absent = absent};
    for (query.absent_count = COUNT; query.absent_count; query.absent_count--) {
        bytes given = {(uint8_t *)text, 0};
        hansa_status status = hansa_find_weights(context, "z/sub", &query, NULL, note_weights, &given);
        if (status != HANSA_OK)
            return status;
        text[given.size - 1] = '\0';
        assert_string_equal(text, query.absent_count > 1 ? absent[query.absent_count - 1]
                                                         : "z/sub/b.safetensors.hansa");
    }
    return HANSA_OK;
}

static hansa_status share_and_restore(bytes *out) {
    static uint16_t values[ROWS][COLUMNS];
    static uint32_t turned[COLUMNS][ROWS];
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
        values[i / COLUMNS][i % COLUMNS] = (uint16_t)(i * i * 40503 >> 7);
        turned[i % COLUMNS][i / COLUMNS] = (uint32_t)values[i / COLUMNS][i % COLUMNS] << 16;
    }
    empty_scratch_folder();
    put_matrix("m/a.safetensors", "BF16", ROWS, COLUMNS, (bytes){(uint8_t *)values, sizeof values});
    put_matrix("m/sub/b.safetensors", "F32", COLUMNS, ROWS, (bytes){(uint8_t *)turned, sizeof turned});
#ifndef _WIN32
    assert_int_equal(symlink("a.safetensors", "m/link"), 0);
#endif
    hansa_path_options options = {.struct_size = sizeof options,
                                  .flags = HANSA_PATH_SHARE | HANSA_PATH_REMOVE};
    hansa_sink *report = NULL;
    watch_calls(HAS_EVERYTHING, go_on);
    hansa_status status = open_faulty_sink(out, &report);
    THEN(hansa_compress_paths(context, ONE("m"), "z", &options));
    THEN(hansa_info_path(context, "z", NULL, NULL, report));
    THEN(ask_for_absent_files());
    options.flags = HANSA_PATH_REMOVE;
    THEN(hansa_decompress_paths(context, ONE("z/sub/b.safetensors.hansa"), NULL, &options));
    THEN(hansa_decompress_paths(context, ONE("z"), "back", &options));
    stop_watching();
    hansa_sink_close(report);
    return status;
}

static void each_allocation_of_sharing_may_fail(void **state) {
    (void)state;
    static char text[RESULT_CAPACITY];
    assert_ok(share_and_restore(&(bytes){(uint8_t *)text, 0}));
    assert_non_null(strstr(text, "needs"));
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, share_and_restore) > 200);
}

static hansa_status append_original(hansa_folder *folder, const hansa_folder_entry *entry, bytes *out) {
    hansa_folder_file *files[2] = {NULL};
    hansa_status status = hansa_folder_file_open(folder, entry->number, &files[0]);
    THEN(hansa_folder_file_open(folder, entry->number, &files[1]));
    hansa_folder_file_close(files[0]);
    THEN(hansa_folder_file_read(context, files[1], 0, out->data + out->size, entry->size));
    out->size += entry->size;
    hansa_folder_file_close(files[1]);
    return status;
}

static hansa_status read_in_place(bytes *out) {
    hansa_folder *folder = NULL;
    watch_calls(HAS_EVERYTHING, go_on);
    hansa_status status = hansa_folder_open(
        context, "z", &(hansa_path_options){sizeof(hansa_path_options), .base = "base"}, &folder);
    THEN(append_original(folder, hansa_folder_find(folder, 0, "b.safetensors"), out));
    THEN(append_original(
        folder, hansa_folder_find(folder, hansa_folder_find(folder, 0, "sub")->number, "config.json"), out));
    hansa_folder_close(folder);
    stop_watching();
    return status;
}

static void a_folder_is_read_in_place(void **state) {
    (void)state;
    static uint8_t memory[RESULT_CAPACITY];
    lay_out_model();
    hansa_path_options options = {sizeof options, .base = "base"};
    assert_ok(hansa_compress_paths(context, ONE("m"), "z", &options));
    bytes out = {memory, 0};
    assert_ok(read_in_place(&out));
    size_t first = content_of('B').size;
    assert_true(same_bytes((bytes){memory, first}, content_of('B')));
    assert_true(same_bytes((bytes){memory + first, out.size - first}, content_of('a')));
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, read_in_place) > 50);

    hansa_folder *folder = NULL;
    hansa_folder_file *file = NULL;
    assert_ok(hansa_folder_open(context, "z", &options, &folder));
    assert_null(hansa_folder_find(folder, 0, ".hansa-manifest"));
    assert_null(hansa_folder_find(folder, 1000, "sub"));
    assert_fails(hansa_folder_file_open(folder, 0, &file), HANSA_ERROR_INVALID_ARGUMENT, "not a file");
    assert_ok(hansa_folder_file_open(folder, hansa_folder_find(folder, 0, "b.safetensors")->number, &file));
    assert_fails(hansa_folder_file_read(context, file, first, memory, 1), HANSA_ERROR_INVALID_ARGUMENT,
                 "pass the end");
    hansa_folder_file_close(file);
    hansa_folder_close(folder);
}

static hansa_cancel *cancel;
static size_t reports_left;

static bool cancel_in_time(void *user, const hansa_progress *progress) {
    (void)user, (void)progress;
    if (reports_left-- == 0)
        hansa_cancel_request(cancel);
    return true;
}

static void a_cancelled_call_leaves_nothing(void **state) {
    (void)state;
    lay_out_model();
    disk before;
    read_disk(&before);
    size_t reports = 0;
    for (hansa_status status = HANSA_ERROR_CANCELLED; status != HANSA_OK; reports++) {
        reports_left = reports;
        assert_ok(hansa_cancel_create(&cancel));
        status = hansa_compress_paths(context, ONE("m"), "new/z",
                                      &(hansa_path_options){.struct_size = sizeof(hansa_path_options),
                                                            .flags = HANSA_PATH_REMOVE,
                                                            .cancel = cancel,
                                                            .progress = cancel_in_time});
        hansa_cancel_close(cancel);
        disk after;
        read_disk(&after);
        assert_true(status == HANSA_OK || (status == HANSA_ERROR_CANCELLED && after.count == before.count));
        free_disk(&after);
    }
    assert_true(reports > 10);
    free_disk(&before);
}

static void an_output_takes_its_name_only_when_committed(void **state) {
    (void)state;
    empty_scratch_folder();
    hansa_output *outputs[2];
    for (size_t i = 0; i < 2; i++)
        assert_ok(hansa_output_open("out", NULL, NULL, &outputs[i]));
    assert_int_equal(access("out", F_OK), -1);
    assert_ok(hansa_output_commit(outputs[0]));
    assert_fails(hansa_output_commit(outputs[1]), HANSA_ERROR_EXISTS, "another program has made this");
    assert_string_equal(hansa_last_path(), "out");
    for (size_t i = 0; i < 2; i++)
        hansa_output_close(outputs[i]);
    disk found;
    read_disk(&found);
    assert_int_equal(found.count, 1);
    free_disk(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(a_folder_goes_there_and_back),
                                       SEEDED_TEST(each_allocation_may_fail),
                                       SEEDED_TEST(each_allocation_of_sharing_may_fail),
                                       SEEDED_TEST(a_folder_is_read_in_place),
                                       SEEDED_TEST(a_cancelled_call_leaves_nothing),
                                       SEEDED_TEST(an_output_takes_its_name_only_when_committed)};
    if (hansa_context_create(1, &context) != HANSA_OK)
        return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
    hansa_context_destroy(context);
    return failed;
}
