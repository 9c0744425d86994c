/* What the tests use of POSIX, and MinGW lacks or does otherwise. None of it goes through the library. */
#ifndef HANSA_TESTS_C_WINDOWS_POSIX_H
#define HANSA_TESTS_C_WINDOWS_POSIX_H

#include <direct.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ESTALE ETIMEDOUT
#define UTIME_OMIT (-1)
#define mkdir(path, permissions) _mkdir(path)
#define setenv(name, value, replaces) _putenv_s(name, value)
#define rename rename_replacing
#define unlink unlink_at_once
#define tmpfile temporary_file

int rename_replacing(const char *from, const char *to);
int unlink_at_once(const char *path);
int empty_folder(const char *path);
FILE *temporary_file(void);
char *mkdtemp(char *pattern);
int futimens(int fd, const struct timespec times[2]);
void *memrchr(const void *memory, int wanted, size_t size);

/* Only the last name of a pattern may have wildcards. */
typedef struct glob_t {
    size_t gl_pathc;
    char gl_pathv[200][PATH_MAX];
} glob_t;

int glob(const char *pattern, int flags, void *on_error, glob_t *found);
#define globfree(found) (void)(found)

/* Memory between two pages that cannot be touched. */
enum { PAGE_SIZE = 4096 };
void *map_between_guards(size_t size);
void unmap_between_guards(void *start);

#endif
