/* Building, resolving and comparing paths. */
#ifndef HANSA_IO_PATHS_H
#define HANSA_IO_PATHS_H

#include "os/files.h"
#include "os/names.h"

#include <hansa/status.h>

typedef struct path_text {
    char text[PATH_CAPACITY];
} path_text;

/* These fail only if the result is too long, and `out` may hold an argument. */
__attribute__((format(printf, 2, 3))) hansa_status hansa_print_path(path_text *out, const char *format, ...);
hansa_status hansa_join_path(const char *folder, const char *name, path_text *out);

/* For a path that fits. */
void hansa_parent_path(const char *path, path_text *out);

const char *hansa_last_name(const char *path);

/* Drops trailing slashes, and resolves a path that ends in "." or "..", so that it has a name of its own. */
hansa_status hansa_tidy_path(const char *path, path_text *out);

/* From the root, with no links. The last names need not exist. */
hansa_status hansa_resolve_path(const char *path, path_text *out);

/* The same for the name itself, which may be that of a link. Both spell each name as its folder lists it. */
hansa_status hansa_resolve_name(const char *path, path_text *out);

/* Whether one resolved path is the other, or lies in it. */
bool hansa_lies_within(const char *path, const char *folder);

/* What is left of such a path below the folder; or NULL. */
const char *hansa_path_below(const char *path, const char *folder);

/* For a name that a file gives. It fails if this system would take it for more than a name. */
hansa_status hansa_check_names(const char *relative);

/* The kind is IS_MISSING if nothing is there. Any other failure is an error. */
hansa_status hansa_look_up(const char *path, bool follows_links, file_facts *facts);

#endif
