/* Everything under a folder, with links followed. */
#ifndef HANSA_FOLDER_TREE_H
#define HANSA_FOLDER_TREE_H

#include "folder/call.h"

/* A flaw does not stop the walk, since only some callers need the entry. */
typedef enum entry_flaw { NO_FLAW, LEADS_NOWHERE, LEADS_BACK, IS_SPECIAL, IS_FORBIDDEN } entry_flaw;

typedef struct tree_entry {
    char *path;
    const char *relative; /* the end of `path`; "" for the folder itself */
    size_t parent;
    file_facts facts; /* of what a link points to */
    bool is_link;
    bool is_behind_link; /* reached through a link to a folder, and so not ours to delete */
    entry_flaw flaw;
} tree_entry;

/* Sorted by name, each folder before its content. */
typedef struct tree {
    tree_entry *entries;
    size_t count;
    bool has_partial_output; /* of another run; it is not listed */
} tree;

/* Free the tree whatever the result. */
hansa_status hansa_walk(const path_call *call, const char *root, tree *found);
void hansa_tree_free(tree *found);

/* Both fail with the flaw. */
hansa_status hansa_check_entry(const tree_entry *entry);
hansa_status hansa_check_tree(const tree *found);

static inline bool entry_is_folder(const tree_entry *entry) {
    return entry->facts.kind == IS_FOLDER;
}

/* Plain or archived. */
static inline bool entry_holds_weights(const tree_entry *entry) {
    return !entry_is_folder(entry) &&
           (hansa_has_weights_name(entry->path) || hansa_has_archive_name(entry->path));
}

#endif
