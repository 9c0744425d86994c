/* Several files cannot be replaced in one step, but two folders can swap names in one. So a folder of hard
 * links that shows the whole result takes the target's name while the target is changed, and then gives it
 * back. A crash at any point leaves the old model or the new one under that name, and the folder stays the
 * one that shells are in. */
#include "folder/commit.h"

#include "folder/tree.h"
#include "io/file.h"

#include <string.h>

/* The target may be a mount point, or lie in a folder that is not ours, or hold files that we may not link
 * to. */
static hansa_status judge(int error, const char *path) {
    bool cannot_be_done = error == ENOTSUP || error == EXDEV || error == EBUSY || error == EACCES ||
                          error == EPERM || error == EROFS;
    if (cannot_be_done)
        return HANSA_ERROR_UNSUPPORTED;
    return error ? FAIL_IO_AT(path, "cannot replace", error) : HANSA_OK;
}

static hansa_status show(stand_in *shown, const char *folder, const char *relative, const file_facts *facts) {
    path_text from;
    path_text to;
    TRY(hansa_join_path(folder, relative, &from));
    TRY(hansa_join_path(shown->path.text, relative, &to));
    TRY(hansa_add_item(&shown->made, relative, facts));
    int error = facts->kind == IS_FOLDER ? hansa_os->make_folder(to.text, facts->permissions | 0700)
                                         : hansa_os->add_name(from.text, to.text);
    if (error)
        hansa_drop_last_item(&shown->made);
    else if (facts->kind != IS_FOLDER) /* It may have been replaced since it was listed. */
        TRY(hansa_look_up(to.text, false, &items_of(&shown->made)[item_count(&shown->made) - 1].facts));
    /* A file that has the name of a new one is found out when that is put in place. */
    return judge(error == EEXIST ? 0 : error, from.text);
}

static hansa_status show_all(const transaction *change, tree *present, stand_in *shown) {
    for (size_t i = 0; i < item_count(&change->displaced); i++) {
        tree_entry *entry = hansa_find_entry(present, items_of(&change->displaced)[i].path);
        if (entry)
            entry->is_redundant = true;
    }
    for (size_t i = 1; i < present->count; i++) {
        const tree_entry *entry = &present->entries[i];
        TRY(hansa_check_cancel(change->plan.call->options.cancel));
        if (entry->flaw == IS_FORBIDDEN)
            return HANSA_ERROR_UNSUPPORTED;
        if (!entry->is_redundant)
            TRY(show(shown, change->target.text, entry->relative, &entry->facts));
    }
    for (size_t i = 1; i < item_count(&change->staged); i++)
        TRY(show(shown, change->stage.text, items_of(&change->staged)[i].path,
                 &items_of(&change->staged)[i].facts));
    TRY(show(shown, change->target.text, LOCK_NAME, &(file_facts){.kind = IS_FILE}));
    for (size_t i = 0; i < item_count(&shown->made); i++) {
        path_text folder;
        TRY(hansa_join_path(shown->path.text, items_of(&shown->made)[i].path, &folder));
        if (items_of(&shown->made)[i].facts.kind == IS_FOLDER)
            TRY(hansa_sync_folder(folder.text));
    }
    hansa_os->set_permissions(shown->path.text, change->replaced.permissions | 0700);
    return HANSA_OK;
}

/* Only what we put there is removed. Returns whether that was all. */
static bool take_down(stand_in *shown) {
    int error = 0;
    for (size_t i = item_count(&shown->made); i-- > 0;) {
        const item *each = &items_of(&shown->made)[i];
        path_text path;
        file_facts present;
        if (hansa_join_path(shown->path.text, each->path, &path) == HANSA_OK &&
            !hansa_os->describe(path.text, false, &present) &&
            (each->facts.kind == IS_FOLDER || same_file(&present, &each->facts)))
            error = hansa_os->remove(path.text, each->facts.kind == IS_FOLDER);
    }
    hansa_drop_items(&shown->made);
    return error != ENOTEMPTY;
}

static hansa_status put_up(const transaction *change, tree *present, stand_in *shown) {
    path_text parent;
    TRY(hansa_walk(change->plan.call, change->target.text, NULL, present));
    TRY(hansa_resolve_path(change->target.text, &shown->target));
    hansa_parent_path(shown->target.text, &parent);
    TRY(hansa_add_item(&shown->made, "", &change->replaced));
    int error = hansa_create_unique(parent.text, PARTIAL_PREFIX, CREATE_PRIVATE, shown->path.text, NULL);
    if (error)
        hansa_drop_last_item(&shown->made);
    TRY(judge(error, change->target.text));
    TRY(show_all(change, present, shown));
    return judge(hansa_os->rename(shown->path.text, shown->target.text, RENAME_SWAPPING),
                 change->target.text);
}

hansa_status hansa_stand_in_begin(const transaction *change, stand_in *shown) {
    tree present = {0};
    hansa_status status = put_up(change, &present, shown);
    hansa_tree_free(&present);
    if (status == HANSA_OK)
        return HANSA_OK;
    take_down(shown);
    shown->path.text[0] = '\0';
    return status == HANSA_ERROR_UNSUPPORTED ? HANSA_OK : status;
}

/* Whatever another program wrote under the target's name meanwhile belongs in the target, and is the
 * later. */
static hansa_status hand_over_strays(const stand_in *shown, tree *strays) {
    TRY(hansa_walk(&(path_call){0}, shown->path.text, NULL, strays));
    for (size_t i = 1; i < strays->count; i++) {
        const tree_entry *entry = &strays->entries[i];
        path_text final;
        TRY(hansa_join_path(shown->target.text, entry->relative, &final));
        int error = entry_is_folder(entry) ? hansa_os->make_folder(final.text, entry->facts.permissions)
                                           : hansa_os->rename(entry->path, final.text, RENAME_REPLACING);
        if (error && error != EEXIST)
            return FAIL_IO_AT(entry->path,
                              "another program wrote this while its folder was being replaced, and it cannot "
                              "be moved back there",
                              error);
    }
    for (size_t i = strays->count; i-- > 0;)
        if (entry_is_folder(&strays->entries[i]))
            hansa_os->remove(strays->entries[i].path, true);
    return HANSA_OK;
}

hansa_status hansa_stand_in_end(stand_in *shown, hansa_status status) {
    if (!*shown->path.text)
        return status;
    int error = hansa_os->rename(shown->path.text, shown->target.text, RENAME_SWAPPING);
    if (error) {
        hansa_drop_items(&shown->made);
        return FAIL_IO_AT(
            shown->path.text,
            "the new files are in place, but the old folder could not be deleted, and is left here", error);
    }
    if (take_down(shown))
        return status;
    tree strays = {0};
    hansa_status handed = hand_over_strays(shown, &strays);
    hansa_tree_free(&strays);
    return handed == HANSA_OK ? status : handed;
}
