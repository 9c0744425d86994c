/* Ending at once, on a signal or for want of memory, with no unfinished output left behind. */
#ifndef HANSA_CLI_SIGNALS_H
#define HANSA_CLI_SIGNALS_H

#include <hansa.h>

#include <signal.h>

/* In this thread and those that it starts, so that one of them can wait for these signals. */
void block_fatal_signals(sigset_t *blocked);

/* Call first, before any other thread exists. Returns the handle that a signal cancels. */
hansa_cancel *watch_signals(void);

/* For a call that was cancelled: the signal is about to end the process. */
__attribute__((noreturn)) void await_end(void);

/* Passes a new allocation through, or exits if it failed. */
__attribute__((returns_nonnull)) void *checked(void *allocation);

#endif
