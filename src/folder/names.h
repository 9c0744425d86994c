/* Paths, and what a file's name says of it. */
#ifndef HANSA_FOLDER_NAMES_H
#define HANSA_FOLDER_NAMES_H

#include "os/files.h"

#include <hansa/status.h>

#define ARCHIVE_SUFFIX ".hansa"
#define MANIFEST_NAME ".hansa-manifest"
/* What has the first is an unfinished output. What has the second is a user's file, about to be deleted. */
#define PARTIAL_PREFIX ".hansa-partial-"
#define ASIDE_PREFIX ".hansa-aside-"
#define LOCK_NAME PARTIAL_PREFIX "lock"

typedef struct path_text {
    char text[PATH_CAPACITY];
} path_text;

/* These fail only if the result is too long, and `out` may hold an argument. */
__attribute__((format(printf, 2, 3))) hansa_status hansa_print_path(path_text *out, const char *format, ...);
hansa_status hansa_join_path(const char *folder, const char *name, path_text *out);
/* Adds or drops the suffix of an archive, unless the path is so already. */
hansa_status hansa_name_as(const char *path, bool archive, path_text *out);

/* For a path that fits. */
void hansa_parent_path(const char *path, path_text *out);

const char *hansa_last_name(const char *path);

/* Drops trailing slashes, and resolves a path that ends in "." or "..", so that it has a name of its own. */
hansa_status hansa_tidy_path(const char *path, path_text *out);

/* From the root, with no links. The last names need not exist. */
hansa_status hansa_resolve_path(const char *path, path_text *out);

/* The same for the name itself, which may be that of a link. */
hansa_status hansa_resolve_name(const char *path, path_text *out);

/* Whether one resolved path is the other, or lies in it. */
bool hansa_lies_within(const char *path, const char *folder);

/* What is left of such a path below the folder; or NULL. */
const char *hansa_path_below(const char *path, const char *folder);

/* The kind is IS_MISSING if nothing is there. Any other failure is an error. */
hansa_status hansa_look_up(const char *path, bool follows_links, file_facts *facts);

/* Of what a run has under way, or left when it was killed. */
bool hansa_is_working_name(const char *name);

/* Of what file managers leave about, such as ._NAME and .DS_Store. */
bool hansa_has_litter_name(const char *path);

bool hansa_has_archive_name(const char *path);
/* These go by the name that the file has when it is not archived. */
bool hansa_has_safetensors_name(const char *path);
bool hansa_has_weights_name(const char *path);
/* Weights have it, but so may other things. */
bool hansa_has_likely_weights_name(const char *path);
bool hansa_has_tokenizer_name(const char *path);
/* `extensions` ends with NULL. */
bool hansa_has_extension(const char *path, const char *const *extensions);

/* Of the index of a distributed checkpoint, and of any of its files. Their reader wants them as archives. */
bool hansa_has_checkpoint_index_name(const char *path);
bool hansa_has_checkpoint_name(const char *path);

/* The name that a file would have if it were plain and its model were in one piece, which is without such a
 * counter as -00001-of-00002. */
hansa_status hansa_name_unsharded(const char *path, path_text *out);

#endif
