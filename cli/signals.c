#include "signals.h"

#include "system.h"

#include <stdlib.h>

/* It belongs to the process, as its signals do. */
static hansa_cancel *cancel;

hansa_cancel *watch_signals(void) {
    hansa_cancel_create(&cancel);
    cancel_on_signals(checked(cancel));
    return cancel;
}

void *checked(void *allocation) {
    if (allocation)
        return allocation;
    fputs("hansa: out of memory\n", stderr);
    hansa_cancel_request(cancel);
    exit(EXIT_FAILURE);
}
