/* Messages, and the forms in which names and sizes are shown. */
#ifndef HANSA_CLI_REPORT_H
#define HANSA_CLI_REPORT_H

#include <stdbool.h>
#include <stdint.h>

/* Prints "hansa: PATH: message" and returns false. Text from files must go through shown() first. */
__attribute__((format(printf, 2, 3))) bool fail(const char *path, const char *format, ...);

/* The same for something that does not stop the work, unless set_quiet() has silenced it. */
__attribute__((format(printf, 2, 3))) void warning(const char *path, const char *format, ...);
void set_quiet(bool quiet);

/* As fail(), with the text for errno after `action`. */
bool fail_system(const char *path, const char *action);

/* Silent for a broken pipe: a reader such as head has simply seen enough. */
bool fail_to_write(const char *path, int error);

typedef struct shown_text {
    char text[4096];
} shown_text;

/* Escaped for the terminal. */
shown_text shown(const char *text);

typedef struct short_text {
    char text[32];
} short_text;

/* As in "269.1 MB". */
short_text shown_size(uint64_t bytes);

/* As in "66.5%", or "-" for a whole of nothing. */
short_text shown_share(uint64_t part, uint64_t whole);

/* 80 if it cannot be told. */
int terminal_columns(int fd);

/* False, with a message, if standard output could not be written. */
bool flush_results(void);

/* Passes a new allocation through. If it failed, removes any unfinished output and exits. */
__attribute__((returns_nonnull)) void *checked(void *allocation);

#endif
