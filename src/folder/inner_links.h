/* Links from one file of a folder to another. Sharing keeps them as links, and restoring gives them back.
 * Where the file becomes an archive or comes back from one, the link's name and text change with it, so that
 * a loader can follow it in the compressed folder too. */
#ifndef HANSA_FOLDER_INNER_LINKS_H
#define HANSA_FOLDER_INNER_LINKS_H

#include "folder/folder_plan.h"

typedef struct inner_link {
    path_text text; /* "" if the entry is no such link, and is stored as a file */
    bool is_renamed;
    const tree_entry *file; /* the one that it leads to in the end */
} inner_link;

hansa_status hansa_plan_inner_link(const folder_plan *plan, const tree_entry *entry, inner_link *link);

#endif
