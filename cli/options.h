/* The command line. */
#ifndef HANSA_CLI_OPTIONS_H
#define HANSA_CLI_OPTIONS_H

#include <hansa.h>

typedef enum command { COMPRESS, DECOMPRESS, VERIFY, INFO, CAST, SERIES, MOUNT, UNMOUNT } command;

typedef struct options {
    command command;
    const char *const *paths;
    size_t path_count;
    const char *output;
    const char **bases; /* from the latest of a chain; the first is NULL if there is none */
    size_t base_count;
    uint64_t flags; /* as the library takes them */
    int threads;
    int chain; /* 0 if it is not given */
    bool quiet;
    bool json;
    bool all;
    bool foreground;
    int owner; /* the process that a mount lasts for; or 0 */
    const char *tensor;
    hansa_cast_target target;
} options;

/* Exits after --help, --version or bad usage. */
options parse_options(int argc, char **argv);

void free_options(options *settings);

void give_bases(const options *settings, hansa_path_options *how);

bool is_pipe_name(const char *path);

/* Our spelling of an option that the library advises. */
const char *name_option(const char *option);

#endif
