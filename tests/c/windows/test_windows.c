/* What only Windows asks of the library: its paths, its names, and its rules for files that are open. */
#include "disk.h"

#include "io/paths.h"
#include "os/windows/paths.h"

#include <wchar.h>

#define ONE(path) &(const char *){path}, 1
#define WITH(given) (&(hansa_path_options){.struct_size = sizeof(hansa_path_options), .flags = (given)})

static void roots_and_parents_are_found(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"C:\\a\\b", "C:\\a", "b"},
        {"C:/a", "C:/", "a"},
        {"C:a", "C:", "a"},
        {"\\a", "\\", "a"},
        {"a\\b/c", "a\\b", "c"},
        {"\\\\server\\share\\a", "\\\\server\\share\\", "a"},
        {"\\\\server\\share", "\\\\server\\share", ""},
        {"\\\\?\\C:\\a", "\\\\?\\C:\\", "a"},
        {"\\\\?\\UNC\\server\\share\\a", "\\\\?\\UNC\\server\\share\\", "a"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        path_text parent;
        hansa_parent_path(cases[i][0], &parent);
        assert_string_equal(parent.text, cases[i][1]);
        assert_string_equal(hansa_last_name(cases[i][0]), cases[i][2]);
    }
    assert_true(hansa_lies_within("C:/a", "C:/") && !hansa_lies_within("C:/ab", "C:/a"));
    path_text resolved;
    assert_fails(hansa_resolve_path("Q:\\no\\such\\drive", &resolved), HANSA_ERROR_IO, "Q:/no/such/drive");
}

static void paths_are_given_in_full_and_as_they_stand(void **state) {
    (void)state;
    static const struct {
        const char *given, *narrow;
        const wchar_t *wide;
    } cases[] = {
        {"C:\\a\\.\\b\\..\\c.", "C:/a/c.", L"\\\\?\\C:\\a\\c."},
        {"C:/a/../../..", "C:/", L"\\\\?\\C:\\"},
        {"C:/\xE6\xA8\xA1//\xF0\x9F\x98\x80/", "C:/\xE6\xA8\xA1/\xF0\x9F\x98\x80",
         L"\\\\?\\C:\\\x6A21\\\xD83D\xDE00"},
        {"\\\\server\\share\\..\\aux", "//server/share/aux", L"\\\\?\\UNC\\server\\share\\aux"},
        {"//server/share", "//server/share/", L"\\\\?\\UNC\\server\\share\\"},
        {"\\\\?\\UNC\\server\\share\\a", "//server/share/a", L"\\\\?\\UNC\\server\\share\\a"},
        {"\\\\?\\C:\\a", "C:/a", L"\\\\?\\C:\\a"},
    };
    wide_path wide;
    char narrow[PATH_CAPACITY];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(hansa_widen_path(cases[i].given, &wide), 0);
        assert_memory_equal(wide.text, cases[i].wide, (wcslen(cases[i].wide) + 1) * sizeof(wchar_t));
        assert_int_equal(hansa_narrow_path(wide.text, wcslen(wide.text), narrow), 0);
        assert_string_equal(narrow, cases[i].narrow);
    }
    assert_int_equal(hansa_widen_path("a/file:stream", &wide), BAD_NAME);
    assert_int_equal(hansa_widen_path("\xFF", &wide), BAD_NAME);
    memset(narrow, 'a', sizeof narrow - 1);
    narrow[sizeof narrow - 1] = '\0';
    assert_int_equal(hansa_widen_path(narrow, &wide), ENAMETOOLONG);
}

static void names_that_mean_more_are_refused(void **state) {
    (void)state;
    static const char *const refused[] = {
        "..\\a",     "C:a",    "a:b",         "a.", "a ", ".. ", "...", "NUL",   "con.", "a/Aux", "com1.bin",
        "lpt9 .x.y", "CONIN$", "COM\xC2\xB9", "a*", "a?", "a|b", "<a>", "\"a\"", "a\nb", "prn/a"};
    static const char *const allowed[] = {"a/b.c", ".a", " a", "console", "com10", "com.1", "a.nul", "..a"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (hansa_allows_names(refused[i]))
            fail_msg("'%s' is allowed", refused[i]);
    for (size_t i = 0; i < sizeof allowed / sizeof *allowed; i++)
        if (!hansa_allows_names(allowed[i]))
            fail_msg("'%s' is refused", allowed[i]);
}

static void require_only(const char *folder, const char *letters, size_t count) {
    disk found;
    read_disk(&found);
    assert_int_equal(restorable(&found, folder, false), set_of(letters));
    assert_int_equal(found.count, count);
    free_disk(&found);
}

static void a_file_that_we_have_open_is_replaced(void **state) {
    (void)state;
    empty_scratch_folder();
    put_file("a", content_of('A'));
    put_file("out", content_of('B'));
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    assert_ok(hansa_source_from_path("out", &source));
    assert_ok(hansa_compress_paths(NULL, ONE("a"), "out", WITH(HANSA_PATH_FORCE | HANSA_PATH_REMOVE)));
    assert_ok(hansa_model_open(NULL, source, &model));
    assert_int_equal(hansa_model_get_info(model)->size, content_of('B').size);
    hansa_model_close(model);
    hansa_source_close(source);
    require_only("out", "A", 1);
}

/* The C library, like most programs, lets nobody delete what it has open. */
static void a_file_that_another_program_holds_is_kept(void **state) {
    (void)state;
    static const char *const held[] = {"out", "a"};
    for (size_t i = 0; i < 2; i++) {
        empty_scratch_folder();
        put_file("a", content_of('A'));
        put_file("out", content_of('B'));
        int fd = open(held[i], O_RDONLY);
        assert_fails(hansa_compress_paths(NULL, ONE("a"), "out", WITH(HANSA_PATH_FORCE | HANSA_PATH_REMOVE)),
                     HANSA_ERROR_IO, "Another program has it open");
        assert_string_equal(hansa_last_path(), held[i]);
        close(fd);
        require_only("", i ? "A" : "AB", 2);
    }
}

static void a_writer_and_a_lock_are_noticed(void **state) {
    (void)state;
    empty_scratch_folder();
    int fd = open("a", O_WRONLY | O_CREAT, 0666);
    assert_true(hansa_os->is_being_written("a"));
    close(fd);
    assert_false(hansa_os->is_being_written("a"));
    int second = NO_FILE;
    assert_int_equal(hansa_os->open_locked("lock", &fd), 0);
    assert_int_equal(hansa_os->open_locked("lock", &second), EWOULDBLOCK);
    hansa_os->close(fd);
    assert_int_equal(hansa_os->open_locked("lock", &second), 0);
    hansa_os->close(second);
}

/* Windows cannot move a folder in which any file is open. Wine can, so these calls keep the rule for it. */
enum { MOST_DESCRIPTORS = 64 };
static const file_calls *real;
static path_text open_paths[MOST_DESCRIPTORS];
static int moved_folders;

static int open_and_note(const char *path, open_mode mode, int *fd) {
    int error = real->open(path, mode, fd);
    if (!error)
        assert_true(*fd < MOST_DESCRIPTORS && !real->resolve(path, open_paths[*fd].text));
    return error;
}

static int close_and_forget(int fd) {
    open_paths[fd].text[0] = '\0';
    return real->close(fd);
}

static int rename_strictly(const char *from, const char *to, rename_mode mode) {
    path_text folder;
    file_facts facts;
    if (!real->describe(from, false, &facts) && facts.kind == IS_FOLDER &&
        !real->resolve(from, folder.text)) {
        moved_folders++;
        for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
            if (*open_paths[fd].text && hansa_lies_within(open_paths[fd].text, folder.text))
                fail_msg("'%s' is open while '%s' is moved", open_paths[fd].text, from);
    }
    return real->rename(from, to, mode);
}

static void no_folder_is_moved_with_a_file_open_in_it(void **state) {
    (void)state;
    static uint32_t values[128 * 64];
    static file_calls strict;
    empty_scratch_folder();
    for (uint32_t step = 1; step <= 4; step++) {
        char path[64];
        for (uint32_t i = 0; i < sizeof values / sizeof *values; i++)
            values[i] = 0x3C000000 + (i * i * 2654435761U >> 7) + step * (i * 40503 % 1001);
        sprintf(path, "run/step-%u/model.safetensors", step);
        put_matrix(path, "F32", 128, 64, (bytes){(uint8_t *)values, sizeof values});
    }
    strict = *(real = hansa_os);
    strict.open = open_and_note;
    strict.close = close_and_forget;
    strict.rename = rename_strictly;
    hansa_os = &strict;
    hansa_cast_target target = {.struct_size = sizeof target, .to = "bfloat16"};
    assert_ok(hansa_cast_path(NULL, "run/step-1", "cast", &target, NULL, NULL));
    assert_ok(hansa_compress_paths(NULL, ONE("run"), "z", WITH(HANSA_PATH_SHARE | HANSA_PATH_REMOVE)));
    assert_ok(hansa_decompress_paths(NULL, ONE("z"), "run", WITH(HANSA_PATH_REMOVE)));
    assert_ok(hansa_series_path(NULL, "run", HANSA_USUAL_CHAIN, NULL));
    int before_recoding = moved_folders;
    assert_int_equal(unlink("run/step-1/model.safetensors.hansa"), 0);
    assert_ok(hansa_series_path(NULL, "run", HANSA_USUAL_CHAIN, NULL));
    assert_ok(hansa_verify_paths(NULL, ONE("run\\step-3"), NULL, NULL));
    hansa_os = real;
    assert_true(before_recoding > 6 && moved_folders > before_recoding);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(roots_and_parents_are_found),
        cmocka_unit_test(paths_are_given_in_full_and_as_they_stand),
        cmocka_unit_test(names_that_mean_more_are_refused),
        cmocka_unit_test(a_file_that_we_have_open_is_replaced),
        cmocka_unit_test(a_file_that_another_program_holds_is_kept),
        cmocka_unit_test(a_writer_and_a_lock_are_noticed),
        cmocka_unit_test(no_folder_is_moved_with_a_file_open_in_it),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder) != 0;
}
