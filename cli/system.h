/* What the command needs of the operating system. cli/posix and cli/windows each have all of it. */
#ifndef HANSA_CLI_SYSTEM_H
#define HANSA_CLI_SYSTEM_H

#include "options.h"

#include <stdio.h>

/* Makes the standard streams and the locale fit for use. Call it first. */
void prepare_process(void);

/* Does for the paths what the system's shells leave undone. They last until the process ends. */
void complete_paths(options *settings);

/* Whether a person watches the stream, in a terminal that understands escape sequences. */
bool is_terminal(FILE *stream);

/* 80 if it cannot be told. */
int terminal_columns(FILE *stream);

/* How wide the text is in a terminal. */
int columns_taken(const char *text);

/* From some fixed moment. */
double steady_seconds(void);

/* Has Ctrl-C and its like cancel the handle, and then end the process. */
void cancel_on_signals(hansa_cancel *cancel);

/* For a call that was cancelled: the signal is about to end the process. */
__attribute__((noreturn)) void await_end(void);

#endif
