#include "os/cores.h"

#include <unistd.h>

/* There are neither affinity masks nor quotas. */
int hansa_usable_cores(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores < 1 ? 1 : (int)cores;
}
