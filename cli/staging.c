#include "staging.h"

#include "paths.h"
#include "progress.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Recursive, because running out of memory discards the output wherever it happens. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static char *staged;
static sigset_t watched;

void staging_hold(void) {
    pthread_mutex_lock(&lock);
}

void staging_release(void) {
    pthread_mutex_unlock(&lock);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void forget(void) {
    free(staged);
    staged = NULL;
}

void staging_discard(void) {
    enum { OPEN_FOLDERS = 16 };
    staging_hold();
    if (staged)
        nftw(staged, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    forget();
    staging_release();
}

/* A thread rather than a handler, which could not safely walk a folder. */
static void *await_signal(void *unused) {
    int number = 0;
    sigwait(&watched, &number);
    staging_hold();
    staging_discard();
    progress_erase();
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
    raise(number);
    return unused;
}

void staging_watch_signals(void) {
    /* These then show up as failed writes. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM};
    sigemptyset(&watched);
    for (size_t i = 0; i < sizeof fatal / sizeof fatal[0]; i++) {
        struct sigaction present;
        /* A signal that the caller ignores, as nohup does, stays ignored. */
        if (sigaction(fatal[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(&watched, fatal[i]);
    }
    pthread_t thread;
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    if (pthread_create(&thread, NULL, await_signal, NULL) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
}

/* Returns a descriptor for a file, 0 for a folder, or -1. */
static int create(const char *final_path, bool folder) {
    char *parent = parent_of(final_path);
    char *pattern = join_path(parent, PARTIAL_PREFIX "XXXXXX");
    free(parent);
    staging_hold();
    staged = pattern;
    int result = folder ? (mkdtemp(staged) ? 0 : -1) : mkostemp(staged, O_CLOEXEC);
    if (result < 0) {
        fail_system(final_path, "cannot create");
        forget();
    }
    staging_release();
    return result;
}

int staging_create_file(const char *final_path) {
    return create(final_path, false);
}

const char *staging_create_folder(const char *final_path) {
    return create(final_path, true) == 0 ? staged : NULL;
}

static int rename_unless_taken(const char *from, const char *to) {
    int result = renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (result == 0 || errno == EEXIST)
        return result;
    /* Network file systems cannot do that in one step. */
    struct stat status;
    if (lstat(to, &status) != 0)
        return rename(from, to);
    errno = EEXIST;
    return -1;
}

bool staging_publish(const char *final_path, bool replace) {
    staging_hold();
    bool renamed = (replace ? rename(staged, final_path) : rename_unless_taken(staged, final_path)) == 0;
    if (renamed)
        forget();
    else
        fail_system(final_path, "cannot create");
    staging_release();
    return renamed;
}

bool sync_folder(const char *folder) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL is a file system's way of saying that its folders need no syncing. */
    bool synced = (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) || fail_system(folder, "cannot sync");
    if (fd >= 0)
        close(fd);
    return synced;
}

bool sync_name(const char *path) {
    char *parent = parent_of(path);
    bool synced = sync_folder(parent);
    free(parent);
    return synced;
}
