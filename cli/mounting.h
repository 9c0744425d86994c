/* The commands mount and unmount. Each returns the exit status. */
#ifndef HANSA_CLI_MOUNTING_H
#define HANSA_CLI_MOUNTING_H

#include "options.h"

int run_mount(const options *settings);
int run_unmount(const options *settings);

#endif
