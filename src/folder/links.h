/* Which links may be followed. A cloned model can hold a link to any private file, and an output is made to
 * be handed on. */
#ifndef HANSA_FOLDER_LINKS_H
#define HANSA_FOLDER_LINKS_H

#include "folder/tree.h"

#define CACHE_LINK_WARNING                                                                                   \
    "links into a Hugging Face cache are left alone, since removing them would free nothing and break the "  \
    "cache"

/* Only within `root`, which is resolved; to weights; or from a snapshot of a Hugging Face cache to its
 * blobs. */
hansa_status hansa_may_follow(const tree_entry *link, const char *root, bool *may);

/* Sets `repository` to the folder of a Hugging Face cache into whose blobs a link leads, or else to "". */
hansa_status hansa_find_cache_of_link(const char *path, path_text *repository);

hansa_status hansa_read_link(const char *path, path_text *text);

#endif
