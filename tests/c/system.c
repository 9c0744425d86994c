#include "system.h"

#include "os/files.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

static const file_calls *real;
static file_system present_kind;
static call_hook *hook;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WATCHED(name, parameters, call)                                                                      \
    static int watched_##name parameters {                                                                   \
        int error = hook();                                                                                  \
        return error ? error : (call);                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
WATCHED(open, (const char *path, open_mode mode, int *fd), real->open(path, mode, fd))
WATCHED(read_at, (int fd, uint64_t at, void *out, size_t most, size_t *size), real->read_at(fd, at, out, most, size))
WATCHED(write, (int fd, const void *data, size_t size), real->write(fd, data, size))
WATCHED(sync, (int fd), fd < 0 ? EBADF : 0)
WATCHED(sync_folder, (const char *path), real->describe(path, true, &(file_facts){0}))
WATCHED(describe, (const char *path, bool follows, file_facts *facts), real->describe(path, follows, facts))
WATCHED(describe_open, (int fd, file_facts *facts), real->describe_open(fd, facts))
WATCHED(list, (const char *path, name_visitor *visit, void *user), real->list(path, visit, user))
WATCHED(resolve, (const char *path, char resolved[PATH_CAPACITY]), real->resolve(path, resolved))
WATCHED(make_folder, (const char *path, uint32_t permissions), real->make_folder(path, permissions))
WATCHED(rename, (const char *from, const char *to, rename_mode mode),
        present_kind != HAS_EVERYTHING && mode != RENAME_REPLACING ? ENOTSUP : real->rename(from, to, mode))
WATCHED(add_name, (const char *path, const char *new_name),
        present_kind == HAS_NO_HARD_LINKS ? ENOTSUP : real->add_name(path, new_name))
WATCHED(open_locked, (const char *path, int *fd),
        present_kind != HAS_EVERYTHING ? ENOTSUP : real->open_locked(path, fd))
WATCHED(remove, (const char *path, bool is_folder), real->remove(path, is_folder))
/* clang-format on */

static int describe_or_clear(const char *path, bool follows, file_facts *facts) {
    *facts = (file_facts){.kind = IS_MISSING};
    return watched_describe(path, follows, facts);
}

static void wait_for_nothing(file_time time) {
    (void)time;
}

static void keep_cached(int fd) {
    (void)fd;
}

void watch_calls(file_system kind, call_hook *before) {
    static file_calls watched;
    real = real ? real : hansa_os;
    present_kind = kind;
    hook = before;
    watched = *real;
    watched.open = watched_open;
    watched.read_at = watched_read_at;
    watched.write = watched_write;
    watched.sync = watched_sync;
    watched.sync_folder = watched_sync_folder;
    watched.describe = describe_or_clear;
    watched.describe_open = watched_describe_open;
    watched.list = watched_list;
    watched.resolve = watched_resolve;
    watched.make_folder = watched_make_folder;
    watched.rename = watched_rename;
    watched.add_name = watched_add_name;
    watched.open_locked = watched_open_locked;
    watched.remove = watched_remove;
    watched.await_later_stamps = wait_for_nothing;
    watched.drop_cached = keep_cached;
    hansa_os = &watched;
}

void stop_watching(void) {
    hansa_os = real;
}

static struct {
    schedule *plan;
    void (*job)(int number);
    sem_t may_run[2];
    bool has_ended[2];
    size_t turn, calls_in_turn;
} play;

static _Thread_local int own_number;

static int take_turns(void) {
    while (play.turn < play.plan->turn_count && play.calls_in_turn == play.plan->turns[play.turn] &&
           !play.has_ended[!own_number]) {
        play.turn++;
        play.calls_in_turn = 0;
        sem_post(&play.may_run[!own_number]);
        sem_wait(&play.may_run[own_number]);
    }
    play.calls_in_turn++;
    play.plan->taken[own_number]++;
    return 0;
}

static void *run_job(void *is_second) {
    own_number = is_second != NULL;
    sem_wait(&play.may_run[own_number]);
    play.job(own_number);
    play.has_ended[own_number] = true;
    sem_post(&play.may_run[!own_number]);
    return NULL;
}

void run_in_turns(file_system kind, schedule *plan, void (*job)(int number)) {
    memset(&play, 0, sizeof play);
    play.plan = plan;
    play.job = job;
    plan->taken[0] = plan->taken[1] = 0;
    sem_init(&play.may_run[0], 0, 1);
    sem_init(&play.may_run[1], 0, 0);
    watch_calls(kind, take_turns);
    pthread_t second;
    assert_int_equal(pthread_create(&second, NULL, run_job, &play), 0);
    run_job(NULL);
    pthread_join(second, NULL);
    stop_watching();
    sem_destroy(&play.may_run[0]);
    sem_destroy(&play.may_run[1]);
}
