#include "commands.h"

#include "models.h"
#include "paths.h"
#include "progress.h"
#include "report.h"
#include "staging.h"
#include "transfer.h"

#include <fcntl.h>
#include <unistd.h>

static transfer_kind kind_of(const options *settings) {
    return settings->command == COMPRESS ? TRANSFER_COMPRESS
           : settings->command == CAST   ? TRANSFER_CAST
                                         : TRANSFER_DECOMPRESS;
}

/* Standard output, a device or a named pipe: there is nothing to stage. */
static bool write_through(const options *settings, const input_file *input, int out, const char *out_path) {
    if (settings->remove_input)
        return fail(out_path, "--rm needs an output that is a regular file");
    if (settings->command != DECOMPRESS && isatty(out) && !settings->force)
        return fail(out_path,
                    "this is a terminal, and no place for an archive or a model; redirect it, or use -f");
    totals sum = {0};
    if (!transfer(settings, kind_of(settings), input, out, out_path, &sum))
        return false;
    if (out == STDOUT_FILENO)
        progress_erase();
    else
        summarize(settings, out_path, sum);
    return true;
}

static bool write_to_device(const options *settings, const input_file *input, const char *out_path) {
    int out = open(out_path, O_WRONLY | O_CLOEXEC);
    if (out < 0)
        return fail_system(out_path, "cannot open");
    bool done = write_through(settings, input, out, out_path);
    close(out);
    return done;
}

static bool write_staged(const options *settings, const input_file *input, const char *out_path) {
    totals sum = {0};
    int out = staging_create_file(out_path);
    if (out < 0 || !transfer_to_new_file(settings, kind_of(settings), input, out, out_path, &sum) ||
        !staging_publish(out_path, settings->force))
        return false;
    if (settings->remove_input) {
        struct stat own;
        bool is_link = lstat(input->path, &own) == 0 && S_ISLNK(own.st_mode);
        if (!sync_name(out_path) || !check_unchanged(input->path, &input->status))
            return false;
        if (unlink(input->path) != 0)
            return fail_system(input->path, "cannot remove");
        if (is_link)
            warning(input->path, "only the link was removed; the file that it pointed to is kept");
    }
    summarize(settings, out_path, sum);
    return true;
}

static bool write_output(const options *settings, const input_file *input, const char *out_path) {
    struct stat standard = {0};
    struct stat target;
    struct stat own;
    fstat(STDOUT_FILENO, &standard);
    target = standard;
    bool piped = is_pipe_name(out_path);
    bool exists = piped || stat(out_path, &target) == 0;
    bool taken = !piped && lstat(out_path, &own) == 0;
    if (exists && S_ISREG(target.st_mode) && same_file(&target, &input->status))
        return fail(input->path, "the output is the same file as the input");
    if (exists && base_holds(&target))
        return fail(out_path, "this file belongs to the base, and must not be replaced");
    /* /dev/stdout is a link, which must not be replaced like the others. */
    if (piped || (exists && taken && S_ISLNK(own.st_mode) && same_file(&target, &standard)))
        return write_through(settings, input, STDOUT_FILENO, "standard output");
    if (exists && S_ISDIR(target.st_mode))
        return fail(out_path, "this is a folder, and the output is a file");
    if (exists && (S_ISCHR(target.st_mode) || S_ISFIFO(target.st_mode)))
        return write_to_device(settings, input, out_path);
    if (exists && !S_ISREG(target.st_mode))
        return fail(out_path, "this is neither a file, a pipe nor a character device");
    if (taken && !settings->force)
        return fail(out_path, "this file exists; use -f to replace it");
    return write_staged(settings, input, out_path);
}

bool convert_file(const options *settings, const char *path, const char *out_path) {
    input_file input;
    if (!open_input(path, &input))
        return false;
    bool regular = S_ISREG(input.status.st_mode);
    progress_start(!settings->quiet, regular ? (uint64_t)input.status.st_size : 0);
    bool done = settings->remove_input && !regular ? fail(path, "--rm deletes only regular files")
                                                   : write_output(settings, &input, out_path);
    staging_discard();
    close_input(&input);
    return done;
}
