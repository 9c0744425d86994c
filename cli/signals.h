/* Ending at once, on a signal or for want of memory, with no unfinished output left behind. */
#ifndef HANSA_CLI_SIGNALS_H
#define HANSA_CLI_SIGNALS_H

#include <hansa.h>

/* Call first, before any other thread exists. Returns the handle that a signal cancels. */
hansa_cancel *watch_signals(void);

/* Passes a new allocation through, or exits if it failed. */
__attribute__((returns_nonnull)) void *checked(void *allocation);

#endif
