/* The signals that end the command. */
#ifndef HANSA_CLI_POSIX_FATAL_SIGNALS_H
#define HANSA_CLI_POSIX_FATAL_SIGNALS_H

#include <signal.h>

/* In this thread and those that it starts, so that one of them can wait for these signals. */
void block_fatal_signals(sigset_t *blocked);

#endif
