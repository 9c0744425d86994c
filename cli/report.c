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

bool fail(const char *path, const char *format, ...) {
    progress_erase();
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "hansa: %s: ", is_pipe_name(path) ? "standard input" : shown(path).text);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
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

bool flush_results(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    /* A reader such as head has simply seen enough. */
    return errno != EPIPE && fail_system("standard output", "cannot write");
}

void *checked(void *allocation) {
    if (allocation)
        return allocation;
    fputs("hansa: out of memory\n", stderr);
    staging_discard();
    exit(EXIT_FAILURE);
}
