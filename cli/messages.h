/* What the command says on standard error, and the forms in which names and sizes are shown. */
#ifndef HANSA_CLI_MESSAGES_H
#define HANSA_CLI_MESSAGES_H

#include <stdbool.h>
#include <stdint.h>

enum { EXIT_USAGE = 2 };

/* From now on, usage_error() points to this command's help. */
void set_usage_topic(const char *command_name);

__attribute__((noreturn, format(printf, 1, 2))) void usage_error(const char *format, ...);

/* False, with a message, if standard output could not be written. */
bool flush_results(void);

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

#endif
