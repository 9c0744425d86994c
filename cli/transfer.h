/* Moving one file's bytes from an open input to an open output. */
#ifndef HANSA_CLI_TRANSFER_H
#define HANSA_CLI_TRANSFER_H

#include "options.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct input_file {
    const char *path;
    int fd;
    struct stat status;
} input_file;

/* Follows links, and takes "-" for standard input. All functions here report their own errors. */
bool open_input(const char *path, input_file *input);
void close_input(const input_file *input);

/* Fails unless `path` is still the file that `status` was taken from, as it was then. */
bool check_unchanged(const char *path, const struct stat *status);

typedef enum transfer_kind {
    TRANSFER_COMPRESS,
    TRANSFER_DECOMPRESS,
    TRANSFER_COPY,
    TRANSFER_CAST,
    TRANSFER_REWRITE /* a file that describes what was cast */
} transfer_kind;

typedef struct totals {
    uint64_t read;
    uint64_t written;
} totals;

enum { NO_OUTPUT = -1 };

/* Adds to `sum`. Decompressing to NO_OUTPUT verifies. */
bool transfer(const options *settings, transfer_kind kind, const input_file *input, int out,
              const char *out_path, totals *sum);

/* Transfers to a new, empty file and closes it. The file takes the input's owner, permissions and time. With
 * --rm it is also synced, read back and compared with the input. */
bool transfer_to_new_file(const options *settings, transfer_kind kind, const input_file *input, int out,
                          const char *out_path, totals *sum);

/* Ends the progress bar and prints one line about a finished output. */
void summarize(const options *settings, const char *out_path, totals sum);

#endif
