/* Everything under a folder, with links followed. */
#ifndef HANSA_CLI_TREE_H
#define HANSA_CLI_TREE_H

#include "paths.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct tree_entry {
    char *path;
    const char *relative; /* the end of `path`; "" for the folder itself */
    struct stat status;   /* of what a link points to */
    bool is_link;
    bool is_behind_link; /* reached through a link to a folder, and so not ours to delete */
} tree_entry;

/* Sorted by name, each folder before its content. */
typedef struct tree {
    tree_entry *entries;
    size_t count;
    size_t capacity;
    bool has_partial_output; /* from a run that was killed; it is not listed */
} tree;

/* Reports a loop, a dangling link or anything that is neither file nor folder. Free the tree in either case.
 */
bool tree_scan(const char *root, tree *found);
void tree_free(tree *found);

static inline bool entry_is_folder(const tree_entry *entry) {
    return S_ISDIR(entry->status.st_mode);
}

/* Plain or archived. */
static inline bool entry_holds_weights(const tree_entry *entry) {
    return !entry_is_folder(entry) && (has_weights_name(entry->path) || has_archive_name(entry->path));
}

#endif
