#include "mounting.h"

#include "messages.h"
#include "posix/fatal_signals.h"
#include "signals.h"

#include <jansson.h>
#include <mount.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

typedef struct mounting {
    const options *settings;
    json_t *report;
    mount_point point;
} mounting;

static bool is_in_background;

static void log_line(const char *message) {
    fprintf(stderr, "hansa: %s\n", message);
    if (is_in_background)
        syslog(LOG_DAEMON | LOG_ERR, "%s", message);
}

/* Other threads are still at work, and nothing needs saving. */
static void finish(void) {
    _exit(EXIT_SUCCESS);
}

static void note_warning(void *user, const hansa_path_warning *warning) {
    const mounting *own = user;
    json_t *text = checked(json_sprintf("%s: %s", shown(warning->path).text, warning->message));
    json_array_append_new(json_object_get(own->report, "warnings"), text);
    if (!own->settings->quiet && !own->settings->json)
        fprintf(stderr, "hansa: %s: warning: %s\n", shown(warning->path).text, warning->message);
}

static bool note_failure(const mounting *own, hansa_status status, int error_number, const char *path,
                         const char *message) {
    json_t *text = checked(json_sprintf("%s%s%s", path ? shown(path).text : "", path ? ": " : "", message));
    if (!own->settings->json)
        fprintf(stderr, "hansa: %s\n", json_string_value(text));
    json_object_set_new(own->report, "error",
                        json_pack("{so si si}", "message", text, "status", status, "errno", error_number));
    return false;
}

static bool succeeded(const mounting *own, const char *folder, mount_failure failure) {
    return !failure.status ||
           note_failure(own, failure.status, failure.error_number, folder, failure.message);
}

static mounting begin(const options *settings) {
    return (mounting){settings, checked(json_pack("{s[]}", "warnings")), {"", 0}};
}

static bool print_report(const mounting *own) {
    if (own->settings->json) {
        json_dumpf(own->report, stdout, 0);
        putchar('\n');
    }
    json_decref(own->report);
    return flush_results();
}

/* Each file that a program has open takes up to three descriptors. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool start(mounting *own, sigset_t *signals) {
    const options *settings = own->settings;
    const char *source = settings->paths[0];
    const char *folder = settings->paths[1];
    if (!succeeded(own, folder, mount_check_system()))
        return false;
    allow_many_files();
    hansa_set_num_threads(NULL, settings->threads);
    char resolved[PATH_MAX];
    mount_service service = {NULL, realpath(source, resolved) ? resolved : source,
                             hansa_get_num_threads(NULL), log_line, finish};
    /* The mount has threads of its own. */
    hansa_set_num_threads(NULL, 1);
    hansa_path_options how = {
        .struct_size = sizeof how, .warning = note_warning, .name_option = name_option, .user = own};
    give_bases(settings, &how);
    hansa_status status = hansa_folder_open(NULL, source, &how, &service.folder);
    if (status != HANSA_OK)
        return note_failure(own, status, status == HANSA_ERROR_IO ? hansa_last_errno() : 0, NULL,
                            hansa_last_error());
    block_fatal_signals(signals);
    if (!succeeded(own, folder, mount_start(&service, folder, &own->point)))
        return false;
    json_object_set_new(own->report, "pid", json_integer(getpid()));
    if (!settings->quiet && !settings->json)
        fprintf(stderr, "%s: shows %s, until `hansa unmount`\n", shown(folder).text, shown(source).text);
    return true;
}

/* Only the child returns, with a pipe on which to say that it is ready. It holds nothing else of the caller's
 * open, or whoever waits for the end of that would wait for the mount's. */
static int go_on_in_child(void) {
    int ends[2];
    pid_t child = -1;
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    if (pipe2(ends, O_CLOEXEC) != 0 || (child = fork()) < 0) {
        fprintf(stderr, "hansa: cannot start a process: %s\n", strerror(errno));
        exit(EXIT_FAILURE);
    }
    close(ends[child != 0]);
    if (!child)
        return ends[1];
    if (read(ends[0], &(char){0}, 1) == 1)
        _exit(EXIT_SUCCESS);
    waitpid(child, NULL, 0);
    _exit(EXIT_FAILURE);
}

/* Lines still go to a terminal or a file. They go to a pipe only if the mount ends with its owner. */
static void leave_caller(const options *settings, int ready) {
    struct stat facts;
    bool keeps_errors = settings->owner || isatty(STDERR_FILENO) ||
                        (fstat(STDERR_FILENO, &facts) == 0 && S_ISREG(facts.st_mode));
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= (keeps_errors ? STDOUT_FILENO : STDERR_FILENO); fd++)
        dup2(nothing, fd);
    close(nothing);
    setsid();
    is_in_background = true;
    if (write(ready, "", 1) != 1)
        kill(getpid(), SIGTERM);
    close(ready);
}

static bool detach(const mounting *own) {
    mount_failure failure = mount_detach(&own->point);
    if (failure.status)
        fprintf(stderr, "hansa: %s: %s\n", shown(own->point.path).text, failure.message);
    return !failure.status;
}

/* kill() would take a process for alive until its parent has noticed, which may be waiting for our pipe. */
static bool has_ended(pid_t process) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", process);
    return readlink(path, &(char){0}, 1) < 0 && errno == ENOENT;
}

/* The owner's children may outlive it, so its end only unmounts. */
static int await_signal(const mounting *own, const sigset_t *signals) {
    pid_t owner = own->settings->owner;
    while (sigtimedwait(signals, NULL, owner ? &(struct timespec){.tv_nsec = 250000000} : NULL) < 0) {
        if (owner && has_ended(owner)) {
            detach(own);
            owner = 0;
        }
    }
    _exit(detach(own) ? EXIT_SUCCESS : EXIT_FAILURE);
}

int run_mount(const options *settings) {
    int ready = settings->foreground ? -1 : go_on_in_child();
    mounting own = begin(settings);
    sigset_t signals;
    signal(SIGPIPE, SIG_IGN);
    bool is_mounted = start(&own, &signals);
    /* Otherwise the working folder's own file system could not be unmounted. */
    bool is_ready = print_report(&own) && is_mounted && chdir("/") == 0;
    if (!is_ready) {
        if (is_mounted)
            detach(&own);
        _exit(EXIT_FAILURE);
    }
    if (ready >= 0)
        leave_caller(settings, ready);
    return await_signal(&own, &signals);
}

int run_unmount(const options *settings) {
    mounting own = begin(settings);
    const char *folder = settings->paths[0];
    bool is_done = succeeded(&own, folder, mount_find(folder, &own.point)) &&
                   succeeded(&own, folder, mount_detach(&own.point));
    return print_report(&own) && is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
