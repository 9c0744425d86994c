/* Everything under a folder. */
#ifndef HANSA_FOLDER_TREE_H
#define HANSA_FOLDER_TREE_H

#include "folder/call.h"

/* A flaw does not stop the walk, since only some callers need the entry. */
typedef enum entry_flaw { NO_FLAW, LEADS_NOWHERE, LEADS_BACK, IS_SPECIAL, IS_FORBIDDEN } entry_flaw;

/* A walk leaves every entry ROLE_OTHER, and survey.h tells them apart. */
typedef enum entry_role {
    ROLE_OTHER,
    ROLE_LITTER,
    ROLE_MANIFEST,
    ROLE_LINKED_BASE,    /* LINKED_BASES, or a file in it */
    ROLE_LINK,           /* one that is not followed */
    ROLE_ARCHIVE,        /* it stands for the file that it restores to */
    ROLE_COPIED_ARCHIVE, /* it was one before its folder was compressed */
    ROLE_WEIGHTS,        /* plain, by its name */
    ROLE_NUMBERS         /* plain weights, by its content alone */
} entry_role;

typedef struct tree_entry {
    char *path;
    const char *relative; /* the end of `path`; "" for the folder itself */
    size_t parent;
    file_facts facts; /* of what a link points to, if links are followed */
    bool is_link;
    bool is_behind_link; /* reached through a link to a folder, and so not ours to delete */
    entry_flaw flaw;
    entry_role role;
    const struct listed_file *listed; /* what a manifest says of it, or NULL */
    bool is_redundant;                /* the archive beside it holds the same bytes */
} tree_entry;

/* Sorted by name, each folder before its content. */
typedef struct tree {
    tree_entry *entries;
    size_t count;
    bool has_working_files; /* of another run; they are not listed */
    bool has_changed;       /* a name was gone by the time that it was looked at */
} tree;

/* Sees each entry before its content is listed. A folder that it makes ROLE_LINK is not entered. */
typedef struct tree_visitor {
    hansa_status (*visit)(struct tree_visitor *own, tree_entry *entry);
} tree_visitor;

/* With no visitor, every link below the root stays a link. Free the tree whatever the result. */
hansa_status hansa_walk(const path_call *call, const char *root, tree_visitor *visitor, tree *found);
void hansa_tree_free(tree *found);

/* Both fail with the flaw. */
hansa_status hansa_check_entry(const tree_entry *entry);
hansa_status hansa_check_tree(const tree *found);

/* NULL if there is none. */
tree_entry *hansa_find_entry(const tree *found, const char *relative);

static inline bool entry_is_folder(const tree_entry *entry) {
    return entry->facts.kind == IS_FOLDER && entry->role != ROLE_LINK;
}

/* Plain or archived. */
static inline bool entry_holds_weights(const tree_entry *entry) {
    return entry->role >= ROLE_ARCHIVE;
}

#endif
