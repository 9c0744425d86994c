/* The command line. */
#ifndef HANSA_CLI_OPTIONS_H
#define HANSA_CLI_OPTIONS_H

#include <hansa.h>

#include <regex.h>

enum { EXIT_USAGE = 2 };

typedef enum command { COMPRESS, DECOMPRESS, VERIFY, INFO, CAST } command;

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
    bool histogram;
    const char *tensor;
    hansa_scheme scheme; /* for a plain cast, only the type is set */
    bool saturate;
    regex_t *keep;
    int keep_count;
} options;

/* Exits after --help, --version or bad usage. */
options parse_options(int argc, char **argv);

void free_options(options *settings);

__attribute__((noreturn, format(printf, 1, 2))) void usage_error(const char *format, ...);

#endif
