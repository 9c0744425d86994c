#include "tree.h"

#include "paths.h"
#include "report.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A folder on the way down from the root. */
typedef struct ancestor {
    const struct ancestor *parent;
    tree_entry entry;
} ancestor;

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_child(const struct dirent *name) {
    return strcmp(name->d_name, ".") != 0 && strcmp(name->d_name, "..") != 0;
}

/* Takes the path over. */
static bool add_entry(char *path, const ancestor *parent, tree *found) {
    if (found->count == found->capacity) {
        found->capacity = 2 * found->capacity + 16;
        found->entries = checked(realloc(found->entries, found->capacity * sizeof *found->entries));
    }
    size_t root_length = strlen(parent ? found->entries[0].path : path);
    tree_entry *entry = &found->entries[found->count++];
    *entry =
        (tree_entry){.path = path,
                     .relative = path + root_length + (path[root_length] == '/'),
                     .is_behind_link = parent && (parent->entry.is_link || parent->entry.is_behind_link)};
    if (lstat(path, &entry->status) != 0)
        return fail_system(path, "cannot read");
    entry->is_link = S_ISLNK(entry->status.st_mode);
    if (entry->is_link && stat(path, &entry->status) != 0)
        return errno == ENOENT ? fail(path, "this link points to nothing") : fail_system(path, "cannot read");
    for (const ancestor *above = parent; above; above = above->parent)
        if (above->entry.status.st_dev == entry->status.st_dev &&
            above->entry.status.st_ino == entry->status.st_ino)
            return fail(path, "this link leads back to a folder that holds it");
    return entry_is_folder(entry) || S_ISREG(entry->status.st_mode) ||
           fail(path, "this is neither a file nor a folder");
}

/* glibc's fts would take a failure to read a folder for its end, and leave files out. */
/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth. */
static bool add_tree(char *path, const ancestor *parent, tree *found) {
    if (!add_entry(path, parent, found))
        return false;
    ancestor own = {parent, found->entries[found->count - 1]};
    struct dirent **names = NULL;
    int count = entry_is_folder(&own.entry) ? scandir(path, &names, is_child, by_name) : 0;
    bool sound = count >= 0 || fail_system(path, "cannot read");
    for (int i = 0; i < count; i++) {
        if (strncmp(names[i]->d_name, PARTIAL_PREFIX, strlen(PARTIAL_PREFIX)) == 0)
            found->has_partial_output = true;
        else
            sound = sound && add_tree(join_path(path, names[i]->d_name), &own, found);
        free(names[i]);
    }
    free(names);
    return sound;
}

bool tree_scan(const char *root, tree *found) {
    *found = (tree){0};
    return add_tree(checked(strdup(root)), NULL, found);
}

void tree_free(tree *found) {
    for (size_t i = 0; i < found->count; i++)
        free(found->entries[i].path);
    free(found->entries);
}
