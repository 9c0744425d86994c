#include "messages.h"

#include <hansa.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *usage_topic = "";

void set_usage_topic(const char *command_name) {
    usage_topic = command_name;
}

void usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("hansa: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry 'hansa %s%s--help'.\n", usage_topic, *usage_topic ? " " : "");
    exit(EXIT_USAGE);
}

bool flush_results(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    /* A reader such as head has simply seen enough. */
    if (errno != EPIPE)
        fprintf(stderr, "hansa: standard output: cannot write: %s\n", strerror(errno));
    return false;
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
