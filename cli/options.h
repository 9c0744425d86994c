/* The command line. */
#ifndef HANSA_CLI_OPTIONS_H
#define HANSA_CLI_OPTIONS_H

#include <stdbool.h>

enum { EXIT_USAGE = 2 };

typedef enum command { COMPRESS, DECOMPRESS, VERIFY, INFO } command;

typedef struct options {
    command command;
    char **paths;
    int path_count;
    const char *output;
    const char *base;
    int threads;
    bool force;
    bool quiet;
    bool raw;
    bool best;
    bool remove_input;
    bool json;
} options;

/* Exits after --help, --version or bad usage. */
options parse_options(int argc, char **argv);

__attribute__((noreturn, format(printf, 1, 2))) void usage_error(const char *format, ...);

#endif
