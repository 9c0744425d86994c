/* POSIX extended regular expressions. */
#ifndef HANSA_OS_PATTERN_H
#define HANSA_OS_PATTERN_H

#include <stdbool.h>

/* Windows has none of its own. */
#ifdef _WIN32
#include <tre/tre.h>
#define POSIX_CALL(name) tre_##name
#else
#include <regex.h>
#define POSIX_CALL(name) name
#endif

typedef regex_t os_pattern;

typedef struct pattern_fault {
    char text[128];
    bool lacks_memory;
} pattern_fault;

static inline bool os_compile_pattern(const char *text, os_pattern *pattern, pattern_fault *fault) {
    int error = POSIX_CALL(regcomp)(pattern, text, REG_EXTENDED | REG_NOSUB);
    fault->lacks_memory = error == REG_ESPACE;
    POSIX_CALL(regerror)(error, pattern, fault->text, sizeof fault->text);
    return !error;
}

/* False if memory is short. */
static inline bool os_search(const os_pattern *pattern, const char *text, bool *found) {
    int result = POSIX_CALL(regexec)(pattern, text, 0, NULL, 0);
    *found = result == 0;
    return *found || result == REG_NOMATCH;
}

static inline void os_free_pattern(os_pattern *pattern) {
    POSIX_CALL(regfree)(pattern);
}

#endif
