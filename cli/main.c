#include "cast.h"
#include "commands.h"
#include "models.h"
#include "paths.h"
#include "report.h"
#include "staging.h"

#include <hansa.h>

#include <fcntl.h>
#include <jansson.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct job {
    char *path;
    char *out_path; /* NULL if there is none, or the input has no name to derive it from */
    struct stat status;
    bool exists;
    bool is_folder;
} job;

static char *default_output(const options *settings, const char *path) {
    if (is_pipe_name(path))
        return checked(strdup(path));
    if (settings->command == COMPRESS)
        return with_archive_suffix(path);
    if (has_archive_name(path))
        return without_archive_suffix(path);
    return settings->command == CAST ? checked(strdup(path)) : NULL;
}

/* As with cp, a folder after -o receives the outputs, except that for one folder it is the output itself. */
static char *choose_output(const options *settings, const char *path) {
    if (!settings->output)
        return default_output(settings, path);
    bool receives =
        is_folder(settings->output) && !is_pipe_name(path) && (settings->path_count > 1 || !is_folder(path));
    if (!receives && settings->path_count > 1)
        usage_error("with several inputs, -o must name a folder that exists");
    if (!receives)
        return is_folder(path) ? tidy_path(settings->output) : checked(strdup(settings->output));
    char *name = default_output(settings, base_name(path));
    char *out_path = name ? join_path(settings->output, name) : NULL;
    free(name);
    return out_path;
}

static bool reaches_into(const job *inner, const job *folder) {
    const char *inner_paths[] = {inner->path, inner->out_path};
    const char *folder_paths[] = {folder->path, folder->out_path};
    for (int pair = 0; pair < 4; pair++)
        if (folder_paths[pair % 2] && lies_within(inner_paths[pair / 2], folder_paths[pair % 2]))
            return true;
    return false;
}

/* With -f, one job could otherwise replace another's input or output, and --rm would then lose a file. */
static bool outputs_are_apart(const job *jobs, int count) {
    for (int i = 0; i < count; i++) {
        struct stat target;
        bool exists = jobs[i].out_path && stat(jobs[i].out_path, &target) == 0;
        for (int other = 0; jobs[i].out_path && other < count; other++) {
            if (other != i && exists && jobs[other].exists && same_file(&target, &jobs[other].status))
                return fail(jobs[i].out_path, "this is both an input and an output");
            if (other < i && jobs[other].out_path && strcmp(jobs[i].out_path, jobs[other].out_path) == 0)
                return fail(jobs[i].out_path, "two inputs would both be written here");
            if (other != i && jobs[other].is_folder && reaches_into(&jobs[i], &jobs[other]))
                return fail(jobs[i].path, "this or its output lies inside '%s' or its output",
                            shown(jobs[other].path).text);
        }
    }
    return true;
}

static bool run(const options *settings, const job *work) {
    if (is_pipe_name(work->path) && isatty(STDIN_FILENO) && !settings->force)
        return fail(work->path, "this is a terminal; redirect it, or use -f");
    if (settings->command == INFO)
        return show_info(settings, work->path);
    if (settings->command == VERIFY)
        return verify_path(settings, work->path);
    if (!work->out_path && !work->exists)
        return fail(work->path, "there is no such file or folder");
    if (!work->out_path)
        return fail(work->path, "this name does not end in " ARCHIVE_SUFFIX ", so name the output with -o");
    bool done = (work->is_folder ? convert_folder : convert_file)(settings, work->path, work->out_path);
    if (settings->command == CAST)
        cast_finish(settings, done, work->out_path);
    return done;
}

/* Otherwise an output file could become standard error, and take in messages. Each is opened the wrong way
 * round, so that using it still fails. */
static void fill_closed_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            exit(EXIT_FAILURE);
}

/* Jansson does not report every allocation that fails, and would write wrong text. */
static void *allocate_or_exit(size_t size) {
    return checked(malloc(size));
}

int main(int argc, char **argv) {
    json_set_alloc_funcs(allocate_or_exit, free);
    fill_closed_descriptors();
    setlocale(LC_CTYPE, "");
    options settings = parse_options(argc, argv);
    set_quiet(settings.quiet);
    staging_watch_signals();
    hansa_set_num_threads(NULL, settings.threads);

    job *jobs = checked(calloc((size_t)settings.path_count, sizeof *jobs));
    for (int i = 0; i < settings.path_count; i++) {
        job *work = &jobs[i];
        work->path =
            is_folder(settings.paths[i]) ? tidy_path(settings.paths[i]) : checked(strdup(settings.paths[i]));
        work->exists = stat(work->path, &work->status) == 0;
        work->is_folder = is_folder(work->path);
        if (settings.command != VERIFY && settings.command != INFO)
            work->out_path = choose_output(&settings, work->path);
    }
    bool ready = outputs_are_apart(jobs, settings.path_count) && open_base(&settings);
    bool succeeded = ready;
    for (int i = 0; i < settings.path_count; i++) {
        if (ready)
            succeeded &= run(&settings, &jobs[i]);
        free(jobs[i].path);
        free(jobs[i].out_path);
    }
    free(jobs);
    close_base();
    free_options(&settings);
    return flush_results() && succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
