#include "folder/tree.h"

#include "core/buffer.h"
#include "folder/cancel.h"

#include <stdlib.h>
#include <string.h>

typedef struct walk {
    buffer listed;
    buffer pending; /* entries that have only their path and parent, the next one last */
    size_t root_length;
    size_t folder; /* the one being listed */
    tree_visitor *visitor;
    bool has_working_files, has_changed;
    hansa_status status;
} walk;

static tree_entry *entries_in(const buffer *list) {
    return (tree_entry *)list->data;
}

static size_t count_in(const buffer *list) {
    return list->size / sizeof(tree_entry);
}

static hansa_status add_pending(walk *state, const char *folder, const char *name) {
    path_text path;
    TRY(hansa_join_path(folder, name, &path));
    tree_entry entry = {.path = hansa_copy_text(path.text), .parent = state->folder};
    hansa_status status =
        entry.path ? hansa_buffer_append(&state->pending, &entry, sizeof entry) : FAIL_MEMORY("a path");
    if (status != HANSA_OK)
        free(entry.path);
    return status;
}

static int add_name(void *user, const char *name) {
    walk *state = user;
    if (hansa_is_working_name(name))
        state->has_working_files = true;
    else
        state->status = add_pending(state, entries_in(&state->listed)[state->folder].path, name);
    return state->status == HANSA_OK ? 0 : ECANCELED;
}

static int last_first(const void *a, const void *b) {
    return strcmp(((const tree_entry *)b)->path, ((const tree_entry *)a)->path);
}

static hansa_status list_folder(walk *state, size_t number) {
    tree_entry *folder = &entries_in(&state->listed)[number];
    size_t earlier = count_in(&state->pending);
    state->folder = number;
    int error = hansa_os->list(folder->path, add_name, state);
    TRY(state->status);
    if (error == EACCES && number)
        folder->flaw = IS_FORBIDDEN;
    else if (error)
        return FAIL_IO_AT(folder->path, "cannot read", error);
    qsort(entries_in(&state->pending) + earlier, count_in(&state->pending) - earlier, sizeof *folder,
          last_first);
    return HANSA_OK;
}

static bool is_own_ancestor(const tree_entry *entries, size_t number) {
    for (size_t above = number; above;) {
        above = entries[above].parent;
        if (same_file(&entries[above].facts, &entries[number].facts))
            return true;
    }
    return false;
}

/* Fills in the last entry, or drops it if it has gone since it was listed. */
static hansa_status examine(walk *state) {
    size_t number = count_in(&state->listed) - 1;
    tree_entry *entry = &entries_in(&state->listed)[number];
    const tree_entry *parent = &entries_in(&state->listed)[entry->parent];
    entry->relative = entry->path + state->root_length + (entry->path[state->root_length] == '/');
    entry->is_behind_link = parent->is_link || parent->is_behind_link;
    int error = hansa_os->describe(entry->path, false, &entry->facts);
    if (error == ENOENT && number) {
        free(entry->path);
        state->listed.size -= sizeof *entry;
        state->has_changed = true;
        return HANSA_OK;
    }
    entry->is_link = entry->facts.kind == IS_LINK;
    if (entry->is_link && !state->visitor && number) {
        entry->role = ROLE_LINK;
        return HANSA_OK;
    }
    if (entry->is_link)
        error = hansa_os->describe(entry->path, true, &entry->facts);
    if (entry->is_link && (error == ENOENT || error == ENOTDIR || error == ELOOP))
        entry->flaw = LEADS_NOWHERE;
    else if (error == EACCES)
        entry->flaw = IS_FORBIDDEN;
    else if (error)
        return FAIL_IO_AT(entry->path, "cannot read", error);
    else if (!entry_is_folder(entry))
        entry->flaw = entry->facts.kind == IS_FILE ? NO_FLAW : IS_SPECIAL;
    else if (is_own_ancestor(entries_in(&state->listed), number))
        entry->flaw = LEADS_BACK;
    if (state->visitor)
        TRY(state->visitor->visit(state->visitor, entry));
    return entry_is_folder(entry) && !entry->flaw ? list_folder(state, number) : HANSA_OK;
}

static hansa_status walk_all(const path_call *call, const char *root, walk *state) {
    TRY(add_pending(state, root, ""));
    while (state->pending.size) {
        TRY(hansa_check_cancel(call->options.cancel));
        TRY(hansa_buffer_append(&state->listed, &entries_in(&state->pending)[count_in(&state->pending) - 1],
                                sizeof(tree_entry)));
        state->pending.size -= sizeof(tree_entry);
        TRY(examine(state));
    }
    return HANSA_OK;
}

hansa_status hansa_walk(const path_call *call, const char *root, tree_visitor *visitor, tree *found) {
    walk state = {.root_length = strlen(root), .visitor = visitor};
    hansa_status status = walk_all(call, root, &state);
    hansa_tree_free(&(tree){.entries = entries_in(&state.pending), .count = count_in(&state.pending)});
    *found = (tree){entries_in(&state.listed), count_in(&state.listed), state.has_working_files,
                    state.has_changed};
    return status;
}

void hansa_tree_free(tree *found) {
    for (size_t i = 0; i < found->count; i++)
        free(found->entries[i].path);
    free(found->entries);
    *found = (tree){0};
}

/* The walk's order is that of whole paths, if a slash comes before every other character. */
static int compare_relative(const void *wanted, const void *entry) {
    const unsigned char *a = wanted;
    const unsigned char *b = (const unsigned char *)((const tree_entry *)entry)->relative;
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : *a ? *a + 1 : 0) - (*b == '/' ? 1 : *b ? *b + 1 : 0);
}

tree_entry *hansa_find_entry(const tree *found, const char *relative) {
    return found->count
               ? bsearch(relative, found->entries, found->count, sizeof(tree_entry), compare_relative)
               : NULL;
}

hansa_status hansa_check_entry(const tree_entry *entry) {
    static const struct {
        int error;
        const char *words;
    } flaws[] = {
        [LEADS_NOWHERE] = {ENOENT,
                           "this link points to nothing; delete it, or restore the file that it pointed to"},
        [LEADS_BACK] = {ELOOP,
                        "this link leads back to a folder that holds it; delete the link, or move it out"},
        [IS_SPECIAL] = {EINVAL, "this is neither a file nor a folder, but a pipe, a socket or a device; move "
                                "it out of the folder"},
        [IS_FORBIDDEN] = {EACCES, "cannot read: Permission denied"}};
    return entry->flaw ? FAIL_FILE(entry->path, flaws[entry->flaw].error, "%s", flaws[entry->flaw].words)
                       : HANSA_OK;
}

hansa_status hansa_check_tree(const tree *found) {
    for (size_t i = 0; i < found->count; i++)
        TRY(hansa_check_entry(&found->entries[i]));
    return HANSA_OK;
}
