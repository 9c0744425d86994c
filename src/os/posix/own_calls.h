/* The calls about files that POSIX leaves to each system. os/linux and os/macos have them. */
#ifndef HANSA_OS_POSIX_OWN_CALLS_H
#define HANSA_OS_POSIX_OWN_CALLS_H

#include "os/files.h"

#include <errno.h>
#include <sys/types.h>

/* Repeats a call that a signal has interrupted. */
#define UNINTERRUPTED(call)                                                                                  \
    __extension__({                                                                                          \
        ssize_t outcome;                                                                                     \
        while ((outcome = (call)) < 0 && errno == EINTR)                                                     \
            ;                                                                                                \
        outcome;                                                                                             \
    })

/* A time of a struct stat, by its letter. */
#ifdef __APPLE__
#define STAMP_OF(status, letter) ((status)->st_##letter##timespec)
#else
#define STAMP_OF(status, letter) ((status)->st_##letter##tim)
#endif

/* These two return -1 and set errno if they fail. The second is not for RENAME_REPLACING. */
int hansa_flush_to_disk(int fd);
int hansa_rename_with_care(const char *from, const char *to, rename_mode mode);

/* As in the table of calls. */
void hansa_spell_as_stored(char path[PATH_CAPACITY]);
void hansa_drop_cached(int fd);
void hansa_expect_read(int fd, uint64_t offset, uint64_t size);
bool hansa_is_being_written(const char *path);

#endif
