/* File names. Every returned string is the caller's to free. */
#ifndef HANSA_CLI_PATHS_H
#define HANSA_CLI_PATHS_H

#include <stdbool.h>
#include <sys/stat.h>

#define ARCHIVE_SUFFIX ".hansa"
#define PARTIAL_PREFIX ".hansa-partial-"

bool is_pipe_name(const char *path);
bool has_archive_name(const char *path);
bool has_safetensors_name(const char *path);
bool has_weights_name(const char *path);

char *join_path(const char *folder, const char *name);
char *parent_of(const char *path);
const char *base_name(const char *path);
char *with_archive_suffix(const char *path);
char *without_archive_suffix(const char *path);

/* Drops trailing slashes, and resolves a path that ends in "." or "..", so that it has a name of its own. */
char *tidy_path(const char *path);

/* Whether `path` is `folder` or lies in it, once links are resolved. Neither need exist. */
bool lies_within(const char *path, const char *folder);

bool is_folder(const char *path);

static inline bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool same_version(const struct stat *a, const struct stat *b) {
    return same_file(a, b) && a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

#endif
