#include "report.h"

#include "paths.h"
#include "progress.h"
#include "staging.h"

#include <hansa.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

static bool warnings_silenced;

static void say(const char *path, const char *label, const char *format, va_list arguments) {
    progress_erase();
    fprintf(stderr, "hansa: %s: %s", is_pipe_name(path) ? "standard input" : shown(path).text, label);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

bool fail(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(path, "", format, arguments);
    va_end(arguments);
    return false;
}

void warning(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!warnings_silenced)
        say(path, "warning: ", format, arguments);
    va_end(arguments);
}

void set_quiet(bool quiet) {
    warnings_silenced = quiet;
}

bool fail_system(const char *path, const char *action) {
    return fail(path, "%s: %s", action, strerror(errno));
}

shown_text shown(const char *text) {
    shown_text result;
    hansa_escape_text(text, strlen(text), result.text, sizeof result.text);
    return result;
}

short_text shown_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 999.95; unit++)
        value /= 1000;
    short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, value, units[unit]);
    return result;
}

short_text shown_share(uint64_t part, uint64_t whole) {
    short_text result = {"-"};
    if (whole)
        snprintf(result.text, sizeof result.text, "%.1f%%", 100.0 * (double)part / (double)whole);
    return result;
}

int terminal_columns(int fd) {
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

bool fail_to_write(const char *path, int error) {
    return error != EPIPE && fail(path, "cannot write: %s", strerror(error));
}

bool flush_results(void) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail_to_write("standard output", errno);
}

void *checked(void *allocation) {
    if (allocation)
        return allocation;
    fputs("hansa: out of memory\n", stderr);
    staging_discard();
    exit(EXIT_FAILURE);
}
