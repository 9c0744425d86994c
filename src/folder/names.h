/* What a file's name says of it. */
#ifndef HANSA_FOLDER_NAMES_H
#define HANSA_FOLDER_NAMES_H

#include "core/text_search.h"
#include "io/neighbours.h"

/* What has the first is an unfinished output. What has the second is a user's file, about to be deleted. */
#define PARTIAL_PREFIX ".hansa-partial-"
#define ASIDE_PREFIX ".hansa-aside-"
#define KEPT_PREFIX "kept-"
#define LOCK_NAME PARTIAL_PREFIX "lock"

/* Adds or drops the suffix of an archive, unless the path is so already. */
hansa_status hansa_name_as(const char *path, bool archive, path_text *out);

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
