/* The text of --help. */
#ifndef HANSA_CLI_HELP_H
#define HANSA_CLI_HELP_H

#include "syntax.h"

void print_help(command chosen);

#endif
