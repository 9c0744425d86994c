/* For the systems that have no FUSE of their own. */
#include "mounting.h"

#include <stdio.h>
#include <stdlib.h>

int run_mount(const options *settings) {
    (void)settings;
    fputs("hansa: mount and unmount work only on Linux. Use `hansa decompress` here, or load the compressed "
          "model from Python\n",
          stderr);
    return EXIT_FAILURE;
}

int run_unmount(const options *settings) {
    return run_mount(settings);
}
