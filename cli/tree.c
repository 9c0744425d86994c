#include "tree.h"

#include "paths.h"
#include "report.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_entry(FTSENT *node, size_t root_length, tree *found) {
    if (found->count == found->capacity) {
        found->capacity = 2 * found->capacity + 16;
        found->entries = checked(realloc(found->entries, found->capacity * sizeof *found->entries));
    }
    tree_entry *entry = &found->entries[found->count++];
    struct stat own;
    *entry = (tree_entry){.path = checked(strdup(node->fts_path)),
                          .status = *node->fts_statp,
                          .is_link = lstat(node->fts_path, &own) != 0 || S_ISLNK(own.st_mode),
                          .is_behind_link = node->fts_level > FTS_ROOTLEVEL && node->fts_parent->fts_number};
    entry->relative = entry->path + root_length + (entry->path[root_length] == '/');
    node->fts_number = entry->is_link || entry->is_behind_link;
}

static bool refuse(const FTSENT *node) {
    if (node->fts_info == FTS_DC)
        return fail(node->fts_path, "this link leads back to a folder that holds it");
    if (node->fts_info == FTS_SLNONE)
        return fail(node->fts_path, "this link points to nothing");
    if (node->fts_info == FTS_DEFAULT)
        return fail(node->fts_path, "this is neither a file nor a folder");
    return fail(node->fts_path, "cannot read: %s", strerror(node->fts_errno));
}

bool tree_scan(const char *root, tree *found) {
    *found = (tree){0};
    FTS *walk = checked(fts_open((char *[]){(char *)root, NULL}, FTS_LOGICAL, by_name));
    bool sound = true;
    for (FTSENT *node; sound && (node = fts_read(walk));) {
        if (node->fts_level > FTS_ROOTLEVEL &&
            strncmp(node->fts_name, PARTIAL_PREFIX, strlen(PARTIAL_PREFIX)) == 0) {
            found->has_partial_output = true;
            fts_set(walk, node, FTS_SKIP);
        } else if (node->fts_info == FTS_F || node->fts_info == FTS_D) {
            add_entry(node, strlen(root), found);
        } else if (node->fts_info != FTS_DP) {
            sound = refuse(node);
        }
    }
    if (sound && errno)
        sound = fail_system(root, "cannot read");
    fts_close(walk);
    return sound;
}

void tree_free(tree *found) {
    for (size_t i = 0; i < found->count; i++)
        free(found->entries[i].path);
    free(found->entries);
}
