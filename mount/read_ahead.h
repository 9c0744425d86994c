/* Decoding what a program will read next. The kernel asks for little at a time, and hardly looks further, so
 * without this one reader would keep only one core busy. */
#ifndef HANSA_MOUNT_READ_AHEAD_H
#define HANSA_MOUNT_READ_AHEAD_H

#include <hansa.h>

#include <sys/uio.h>

enum { MOST_DECODING_THREADS = 16, RUNS_PER_FILE = 8 };

/* Reads that followed each other. */
typedef struct read_run {
    uint64_t start, end;
} read_run;

/* Zero it, and set the first two. The threads of a program may each have their own run. */
typedef struct open_file {
    hansa_folder_file *original;
    uint64_t size;
    read_run runs[RUNS_PER_FILE]; /* from the latest */
} open_file;

/* False, with errno, if not one thread starts. */
bool start_read_ahead(int threads);

typedef void answer_fn(void *user, const struct iovec *parts, int count);

/* Takes note of a read, and answers it if its bytes are decoded or on their way. Otherwise the caller must
 * read them, and so meets any failure itself. */
bool answer_from_read_ahead(open_file *file, uint64_t offset, size_t size, answer_fn *answer, void *user);

/* Returns once nothing uses the file. */
void forget_read_ahead(const open_file *file);

#endif
