/* Which links may be followed. A cloned model can hold a link to any private file, and an output is made to
 * be handed on. */
#ifndef HANSA_FOLDER_LINKS_H
#define HANSA_FOLDER_LINKS_H

#include "folder/tree.h"

#define CACHE_LINK_WARNING                                                                                   \
    "links into a Hugging Face cache are left alone, since removing them would free nothing and break the "  \
    "cache"

/* For a link, or an entry behind one. Only within `root`, which is resolved; from a snapshot of a Hugging
 * Face cache to its blobs; to weights; or into a folder that has weights directly in it, whose entries are
 * then judged in their turn. */
hansa_status hansa_may_follow(const tree_entry *link, const char *root, bool *may);

/* Whether the text of a link, at a path within a folder, never leaves that folder on its way. */
bool hansa_stays_within(const char *relative, const char *text);

/* Whether a link such as latest -> step-2 names a folder within `root`, in a way that holds in a copy too. */
bool hansa_names_own_folder(const tree_entry *link, const char *root);

/* Sets `repository` to the folder of a Hugging Face cache into whose blobs a link leads, or else to "". */
hansa_status hansa_find_cache_of_link(const char *path, path_text *repository);

/* The text of a link that stands for an entry which is not followed, in a copy of the tree. */
hansa_status hansa_link_text(const tree *found, const tree_entry *entry, path_text *text);

#endif
