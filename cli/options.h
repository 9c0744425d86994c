/* The command line. */
#ifndef HANSA_CLI_OPTIONS_H
#define HANSA_CLI_OPTIONS_H

#include "syntax.h"

#include <hansa.h>

/* A NULL follows the last. */
typedef struct word_list {
    const char **words;
    size_t count;
} word_list;

typedef struct options {
    command command;
    const char **paths;
    size_t path_count;
    const char *output;
    word_list bases; /* from the latest of a chain */
    uint64_t flags;  /* as the library takes them */
    int threads;
    int chain; /* 0 if it is not given */
    bool quiet;
    bool json;
    bool all;
    bool foreground;
    int owner; /* the process that a mount lasts for; or 0 */
    const char *tensor;
    word_list keep;
    hansa_cast_target target;
} options;

/* Exits after bad usage, and after printing the help, the version or a completion script. */
options parse_options(int argc, char **argv);

void free_options(options *settings);

void give_bases(const options *settings, hansa_path_options *how);

bool is_pipe_name(const char *path);

/* Our spelling of an option that the library advises. */
const char *name_option(const char *library_name);

#endif
