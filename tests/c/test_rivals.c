/* A run is stopped at each of its system calls in turn, and a rival acts: another program, another run, a
 * crash or a failure. Every original must still be restorable.
 *
 * By default a seeded sample of the interleavings is tried. HANSA_TEST_THOROUGH=1 tries them all. */
#include "disk.h"
#include "system.h"

#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RM = HANSA_PATH_REMOVE, FORCE = HANSA_PATH_FORCE, SHARE = HANSA_PATH_SHARE };

typedef struct command {
    __typeof__(hansa_compress_paths) *verb;
    const char *input, *output, *base;
    uint64_t flags;
} command;

#define COMPRESS(...) ((command){hansa_compress_paths, __VA_ARGS__})
#define DECOMPRESS(...) ((command){hansa_decompress_paths, __VA_ARGS__})

typedef struct scene {
    const char *name;
    const char *files; /* "path=letter" or "folder/", with spaces between */
    command earlier;   /* what was run on those beforehand */
    const char *later_files;
    command runs[2];
    const char *replaced;         /* the contents that force is meant to replace */
    const char *new_model;        /* what then takes their place in z/ */
    file_system verifiable_below; /* on the file systems before this one, z/ always passes verification */
} scene;

#define MODEL "m/model.safetensors=A m/config.json=a m/sub/more.pt=B"
#define SHARDS "m/model-1-of-2.safetensors=A m/model-2-of-2.safetensors=B m/config.json=a"
#define OTHER_MODEL "n/model.safetensors=C n/config.json=c"

static hansa_context *context;
static const scene *playing;
static file_system system_kind;
static disk start;
static letter_set originals;
static size_t tried;

/* An imitation cannot swap names where the real system does not. */
static file_system true_kind(void) {
    return system_kind == HAS_EVERYTHING && hansa_os->never_swaps ? HAS_PLAIN_RENAMES : system_kind;
}

static hansa_status run(const command *it) {
    hansa_path_options options = {.struct_size = sizeof options, .flags = it->flags, .base = it->base};
    return it->verb(context, &it->input, 1, it->output, &options);
}

static void lay_out(const char *files) {
    char word[64];
    for (int length = 0; files && sscanf(files, "%63s%n", word, &length) == 1; files += length) {
        char *sign = strchr(word, '=');
        if (!sign) {
            assert_int_equal(mkdir(word, 0777), 0);
            continue;
        }
        *sign = '\0';
        put_file(word, content_of(sign[1]));
    }
}

static void set_scene(const scene *it) {
    playing = it;
    empty_scratch_folder();
    lay_out(it->files);
    if (it->earlier.verb)
        assert_ok(run(&it->earlier));
    lay_out(it->later_files);
    free_disk(&start);
    read_disk(&start);
    originals = restorable(&start, "", false) & ~set_of(it->replaced ? it->replaced : "");
    assert_true(originals);
}

/* Whether to try this one of `total` interleavings, of which a sample has about `wanted`. */
static bool is_chosen(size_t total, size_t wanted) {
    size_t share = getenv("HANSA_TEST_QUICK") ? 8 : 1;
    return getenv("HANSA_TEST_THOROUGH") || random_below(total * share) < wanted;
}

static char circumstances[256];

static void require(bool holds, const char *otherwise, const disk *found) {
    if (holds)
        return;
    stop_watching();
    for (size_t i = 0; i < found->count; i++)
        print_error("    %s (%zu bytes)\n", found->files[i].path, found->files[i].content.size);
    fail_msg("%s, on file system %d, %s: %s (last error: %s)", playing->name, (int)system_kind, circumstances,
             otherwise, hansa_last_error());
}

static bool has_working_files(const disk *found) {
    for (size_t i = 0; i < found->count; i++)
        if (found->files[i].is_working)
            return true;
    return false;
}

static void require_kept(letter_set wanted, bool may_be_aside) {
    disk found;
    read_disk(&found);
    require(!(wanted & ~restorable(&found, "", may_be_aside)), "an original is lost", &found);
    require(may_be_aside || !has_working_files(&found), "working files are left", &found);
    free_disk(&found);
    tried++;
}

/* Where names cannot be swapped, a crash may leave a part of one of the two, which the manifest gives
 * away. */
static void require_one_model(bool may_be_a_part) {
    if (!playing->new_model)
        return;
    disk found;
    read_disk(&found);
    letter_set old = set_of(playing->replaced);
    letter_set new = set_of(playing->new_model);
    letter_set present = restorable(&found, "z/", false) & (old | new);
    require(present == old || present == new || (may_be_a_part && !(present & old && present & new)),
            "the folder holds neither model whole", &found);
    letter_set anywhere = restorable(&found, "", true);
    require((anywhere & old) == old || present == new, "the old model went before the new one came", &found);
    free_disk(&found);
}

static size_t calls_made, chosen_call;
static int (*interruption)(void);

static int interrupt_once(void) {
    return ++calls_made == chosen_call ? interruption() : 0;
}

static hansa_status run_interrupted(size_t call, int (*how)(void)) {
    write_disk(&start);
    calls_made = 0;
    chosen_call = call;
    interruption = how;
    watch_calls(system_kind, interrupt_once);
    hansa_status status = run(&playing->runs[0]);
    stop_watching();
    return status;
}

static void each_lone_run(void (*play)(size_t call_count)) {
    const scene scenes[] = {
        {"a file", "a.pt=A", .runs = {COMPRESS("a.pt", .flags = RM)}},
        {"a file over another", "a.pt=A out=B", .runs = {COMPRESS("a.pt", "out", NULL, RM | FORCE)},
         .replaced = "B"},
        {"a delta", "a.pt=A b.pt=B", .runs = {COMPRESS("a.pt", NULL, "b.pt", RM)}},
        {"a delta in its base", "r/a.pt=A r/b.pt=B", .runs = {COMPRESS("r/a.pt", NULL, "r", RM)}},
        {"a delta restored", "a.pt=A b.pt=B", COMPRESS("a.pt", NULL, "b.pt", RM),
         .runs = {DECOMPRESS("a.pt.hansa", NULL, "b.pt", RM)}},
        {"a folder", MODEL, .runs = {COMPRESS("m", "new/z", NULL, RM)}},
        {"a folder of deltas", MODEL " base.pt=C", .runs = {COMPRESS("m", "z", "base.pt", RM)}},
        {"a folder into an empty one", MODEL " z/", .runs = {COMPRESS("m", "z", NULL, RM)}},
        {"a folder restored", MODEL, COMPRESS("m", "z", NULL, RM), .runs = {DECOMPRESS("z", "m", NULL, RM)}},
        {"a folder that has grown", MODEL, COMPRESS("m", "z"), "m/new.pt=C",
         .runs = {COMPRESS("m", "z", NULL, RM)}},
        {"a compressed folder that has grown", MODEL, COMPRESS("m", "z", NULL, RM), "z/new.pt=C",
         .runs = {COMPRESS("z", "z", NULL, RM)}},
        {"a file of a compressed folder", MODEL, COMPRESS("m", "z", NULL, RM),
         .runs = {DECOMPRESS("z/model.safetensors.hansa", .flags = RM)}},
        {"a model over another", SHARDS, COMPRESS("m", "z", NULL, RM), OTHER_MODEL " z/notes.txt=n",
         .runs = {COMPRESS("n", "z", NULL, RM | FORCE)}, .replaced = "ABa", .new_model = "Cc"},
        {"a shared folder", MODEL, .runs = {COMPRESS("m", "z", NULL, RM | SHARE)}},
        {"a shared folder restored", MODEL, COMPRESS("m", "z", NULL, RM | SHARE),
         .runs = {DECOMPRESS("z", "m", NULL, RM)}},
        {"a shared folder that has grown", MODEL, COMPRESS("m", "z", NULL, RM | SHARE), "z/new.pt=C",
         .runs = {COMPRESS("z", "z", NULL, RM | SHARE)}},
    };
    tried = 0;
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        for (system_kind = 0; system_kind < FILE_SYSTEMS; system_kind++) {
            set_scene(&scenes[i]);
            assert_ok(run_interrupted(0, NULL));
            play(calls_made);
        }
    print_message("%zu interleavings\n", tried);
}

static int look_as_after_a_crash(void) {
    snprintf(circumstances, sizeof circumstances, "killed at call %zu", calls_made);
    require_kept(originals, true);
    require_one_model(true_kind() != HAS_EVERYTHING);
    chosen_call++;
    return 0;
}

static void play_crashes(size_t call_count) {
    assert_ok(run_interrupted(1, look_as_after_a_crash));
    assert_int_equal(calls_made, call_count);
    require_kept(originals, false);
}

static void a_crash_at_each_call(void **state) {
    (void)state;
    each_lone_run(play_crashes);
}

static int fail_the_call(void) {
    return EIO;
}

/* The call that fails may be the one that tidies up. */
static void play_failures(size_t call_count) {
    for (size_t call = 1; call <= call_count; call++) {
        if (!is_chosen(call_count, 50))
            continue;
        snprintf(circumstances, sizeof circumstances, "call %zu fails", call);
        run_interrupted(call, fail_the_call);
        disk found;
        read_disk(&found);
        require(!(originals & ~restorable(&found, "", false)), "an original is lost or hidden", &found);
        free_disk(&found);
        require_one_model(false);
        tried++;
    }
}

static void a_failure_of_each_call(void **state) {
    (void)state;
    each_lone_run(play_failures);
}

typedef enum deed { DELETE, RENAME, REWRITE, REPLACE, DEEDS } deed;

static struct {
    deed deed;
    const char *path;
    bool has_acted;
    letter_set to_keep;
} rival;

/* The tests do not wait for the clock, so the time is set on. */
static bool rewrite(const char *path) {
    bytes content = content_of('R');
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0)
        return false;
    assert_true(write(fd, content.data, (unsigned)content.size) > 0);
    return !futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {(time_t)1 << 31, 0}}) && !close(fd);
}

/* What the rival could count on is what it could see, once it had acted. */
static int act(void) {
    /* Without links, a run takes a name by making an empty file. Whoever writes over that races its rename.
     */
    struct stat before;
    bool overwrites_a_claim =
        system_kind == HAS_NO_HARD_LINKS && !stat(rival.path, &before) && !before.st_size;
    rival.has_acted = rival.deed == DELETE    ? !unlink(rival.path)
                      : rival.deed == RENAME  ? !rename(rival.path, "moved")
                      : rival.deed == REWRITE ? rewrite(rival.path)
                                              : rewrite("fresh") && !rename("fresh", rival.path);
    disk found;
    read_disk(&found);
    /* Only in a shared folder does a file's name matter to another. */
    bool is_harmless = rival.deed == RENAME && !((playing->earlier.flags | playing->runs[0].flags) & SHARE);
    rival.to_keep = restorable(&found, "", false) | (is_harmless || !rival.has_acted ? originals : 0);
    free_disk(&found);
    const command *own = &playing->runs[0];
    bool is_replaceable = own->flags & FORCE && strncmp(rival.path, own->output, strlen(own->output)) == 0 &&
                          !strstr(rival.path, "notes");
    rival.to_keep &=
        originals |
        (is_replaceable || overwrites_a_claim || strstr(rival.path, "manifest") ? 0 : set_of("R"));
    return 0;
}

static void play_deeds_on(const char *path, size_t call_count, size_t path_count) {
    rival.path = path;
    for (rival.deed = 0; rival.deed < DEEDS; rival.deed++)
        for (size_t call = 1; call <= call_count; call++) {
            if (!is_chosen(call_count * DEEDS * path_count, 100))
                continue;
            snprintf(circumstances, sizeof circumstances, "deed %d on %s at call %zu", (int)rival.deed, path,
                     call);
            run_interrupted(call, act);
            require_kept(rival.to_keep, false);
            tried -= !rival.has_acted;
        }
}

static void play_deeds(size_t call_count) {
    disk end;
    read_disk(&end);
    size_t path_count = start.count + end.count;
    for (size_t i = 0; i < path_count; i++) {
        const disk_file *file = i < start.count ? &start.files[i] : &end.files[i - start.count];
        char newcomer[sizeof file->path + 16];
        snprintf(newcomer, sizeof newcomer, "%s/notes.pt", file->path);
        if (i < start.count || !find_disk_file(&start, file->path))
            play_deeds_on(file->is_folder ? newcomer : file->path, call_count, path_count);
    }
    free_disk(&end);
}

static void another_program_at_each_call(void **state) {
    (void)state;
    each_lone_run(play_deeds);
}

static hansa_status outcomes[2];

static void run_one_of_two(int number) {
    outcomes[number] = run(&playing->runs[number]);
}

static void play_schedule(schedule *plan) {
    int size = snprintf(circumstances, sizeof circumstances, "in turns of");
    for (size_t i = 0; i < plan->turn_count; i++)
        size += snprintf(circumstances + size, sizeof circumstances - (size_t)size, " %zu", plan->turns[i]);
    write_disk(&start);
    run_in_turns(system_kind, plan, run_one_of_two);
    require_kept(originals, false);
    if (true_kind() < playing->verifiable_below)
        require(hansa_verify_paths(context, &(const char *){"z"}, 1, NULL, NULL) == HANSA_OK,
                "the folder fails to verify", &(disk){0});
}

/* Each run is stopped once, at every pair of calls, with either going first. Then they are stopped often. */
static void play_two_runs(void) {
    size_t counts[2];
    for (size_t first = 0; first < 2; first++) {
        schedule alone = {{0}, first, {0}};
        play_schedule(&alone);
        assert_true(outcomes[0] == HANSA_OK || outcomes[1] == HANSA_OK);
        for (size_t i = 0; i < 2; i++)
            counts[i] = first && counts[i] > alone.taken[i] ? counts[i] : alone.taken[i];
    }
    size_t pairs = 2 * counts[0] * counts[1];
    for (size_t pair = 0; pair < pairs; pair++) {
        size_t stops[] = {pair / 2 % counts[0], pair / 2 / counts[0]};
        if (is_chosen(pairs, 60))
            play_schedule(pair % 2 ? &(schedule){{stops[0], stops[1]}, 2, {0}}
                                   : &(schedule){{0, stops[1], stops[0]}, 3, {0}});
    }
    enum { RANDOM_SCHEDULES = 5000 };
    for (size_t round = 0; round < RANDOM_SCHEDULES; round++) {
        /* What matters happens near the end. */
        schedule plan = {
            {counts[0] - random_below(counts[0] / 2), counts[1] - random_below(counts[1] / 2)}, 8, {0}};
        for (size_t i = 2; i < plan.turn_count; i++)
            plan.turns[i] = 1 + random_below(8);
        if (is_chosen(RANDOM_SCHEDULES, 60))
            play_schedule(&plan);
    }
}

static void another_run_at_each_call(void **state) {
    (void)state;
    const scene scenes[] = {
        {"deltas against their folder", "r/a.pt=A r/b.pt=B",
         .runs = {COMPRESS("r/a.pt", NULL, "r", RM), COMPRESS("r/b.pt", NULL, "r", RM)}},
        {"deltas against each other", "a.pt=A b.pt=B",
         .runs = {COMPRESS("a.pt", NULL, "b.pt", RM), COMPRESS("b.pt", NULL, "a.pt", RM)}},
        {"folders of deltas against each other", "m/a.pt=A n/a.pt=B",
         .runs = {COMPRESS("m", NULL, "n", RM), COMPRESS("n", NULL, "m", RM)}},
        {"a delta, and its base compressed", "a.pt=A b.pt=B",
         .runs = {COMPRESS("a.pt", NULL, "b.pt", RM), COMPRESS("b.pt", .flags = RM)}},
        {"a delta, and its base restored", "a.pt=A b.pt=B", COMPRESS("b.pt", .flags = RM),
         .runs = {COMPRESS("a.pt", NULL, "b.pt.hansa", RM), DECOMPRESS("b.pt.hansa", .flags = RM)}},
        {"two files to one name", "a.pt=A b.pt=B",
         .runs = {COMPRESS("a.pt", "out", NULL, RM), COMPRESS("b.pt", "out", NULL, RM)}},
        {"one file twice", "a.pt=A", .runs = {COMPRESS("a.pt", .flags = RM), COMPRESS("a.pt", .flags = RM)}},
        {"there and back", "a.pt=A",
         .runs = {COMPRESS("a.pt", .flags = RM), DECOMPRESS("a.pt.hansa", .flags = RM)}},
        {"there and back by force", "a.pt=A", COMPRESS("a.pt"),
         .runs = {COMPRESS("a.pt", .flags = RM | FORCE), DECOMPRESS("a.pt.hansa", .flags = RM | FORCE)}},
        {"two folders to one name", "m/model.safetensors=A m/config.json=a " OTHER_MODEL,
         .runs = {COMPRESS("m", "z", NULL, RM), COMPRESS("n", "z", NULL, RM)},
         .verifiable_below = FILE_SYSTEMS},
        {"two folders into an empty one", "m/model.safetensors=A m/config.json=a z/ " OTHER_MODEL,
         .runs = {COMPRESS("m", "z", NULL, RM), COMPRESS("n", "z", NULL, RM)},
         .verifiable_below = FILE_SYSTEMS},
        {"a folder and a file of it", OTHER_MODEL,
         .runs = {COMPRESS("n", "z", NULL, RM), COMPRESS("n/model.safetensors", .flags = RM)}},
        {"a folder there and back", OTHER_MODEL " z/",
         .runs = {COMPRESS("n", "z", NULL, RM), DECOMPRESS("z", "back", NULL, RM)}},
        {"a folder extended and restored", OTHER_MODEL, COMPRESS("n", "z"), "n/new.pt=A",
         .runs = {COMPRESS("n", "z", NULL, RM), DECOMPRESS("z", "back", NULL, RM)}},
        {"a borrower comes as its lender is restored", "m/a.pt=A", COMPRESS("m", "z", NULL, RM | SHARE),
         "z/b.pt=B",
         .runs = {COMPRESS("z", "z", NULL, RM | SHARE), DECOMPRESS("z/a.pt.hansa", "a.pt", NULL, RM)}},
        {"a borrower comes from outside as its lender is restored", "m/a.pt=A",
         COMPRESS("m", "m.hansa", NULL, RM | SHARE), "m/b.pt=B",
         .runs = {COMPRESS("m", "m.hansa", NULL, RM | SHARE),
                  DECOMPRESS("m.hansa/a.pt.hansa", "a.pt", NULL, RM)}},
        {"a borrower comes as its lender is replaced", "m/a.pt=A", COMPRESS("m", "z", NULL, SHARE),
         "z/b.pt=B c.pt=C",
         .runs = {COMPRESS("z", "z", NULL, RM | SHARE), COMPRESS("c.pt", "z/a.pt.hansa", NULL, FORCE)}},
        {"two files of a compressed folder replaced", "m/a.pt=A m/b.pt=B", COMPRESS("m", "z"),
         "c.pt=C d.pt=D",
         .runs = {COMPRESS("c.pt", "z/a.pt.hansa", NULL, FORCE),
                  COMPRESS("d.pt", "z/b.pt.hansa", NULL, FORCE)},
         .verifiable_below = HAS_PLAIN_RENAMES},
        {"two models over a third", "m/model.safetensors=A", COMPRESS("m", "z"),
         "n/model.safetensors=B o/model.pt=C",
         .runs = {COMPRESS("n", "z", NULL, FORCE), COMPRESS("o", "z", NULL, FORCE)},
         .verifiable_below = HAS_PLAIN_RENAMES},
    };
    tried = 0;
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        for (system_kind = 0; system_kind < FILE_SYSTEMS; system_kind++) {
            set_scene(&scenes[i]);
            play_two_runs();
        }
    print_message("%zu interleavings\n", tried);
}

/* Without this, a check that always passed would go unnoticed. */
static void the_judge_sees_a_loss(void **state) {
    (void)state;
    set_scene(&(scene){"a delta", "a.pt=A b.pt=B", COMPRESS("a.pt", NULL, "b.pt", RM)});
    assert_int_equal(originals, set_of("AB"));
    assert_int_equal(unlink("b.pt"), 0);
    disk found;
    read_disk(&found);
    assert_int_equal(restorable(&found, "", true), 0);
    free_disk(&found);

    set_scene(&(scene){"a borrower", "m/a.pt=A m/b.pt=B", COMPRESS("m", "z", NULL, RM | SHARE)});
    assert_int_equal(originals, set_of("AB"));
    assert_int_equal(rename("z/a.pt.hansa", "a.pt.hansa"), 0);
    read_disk(&found);
    assert_int_equal(restorable(&found, "", true), set_of("A"));
    free_disk(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(the_judge_sees_a_loss), SEEDED_TEST(a_crash_at_each_call),
                                       SEEDED_TEST(a_failure_of_each_call),
                                       SEEDED_TEST(another_program_at_each_call),
                                       SEEDED_TEST(another_run_at_each_call)};
    if (hansa_context_create(1, &context) != HANSA_OK)
        return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
    free_disk(&start);
    hansa_context_destroy(context);
    return failed;
}
