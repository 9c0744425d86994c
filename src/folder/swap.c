/* Putting a staged folder in the place of the one that it stands for, in one step. Whatever happens, that
 * name then leads to all of the old files or to all of the new. */
#include "folder/commit.h"

/* An archive is touched whenever it gains a hard link, and a folder when it is moved. */
static bool is_as_noted(const item *each, const file_facts *present) {
    return each->facts.kind == IS_FILE && each->facts.name_count == 1 && !hansa_has_archive_name(each->path)
               ? is_untouched(present, &each->facts)
               : same_version(present, &each->facts);
}

/* A folder's time shows whether it has gained or lost a name. */
static hansa_status check_old(const transaction *change, const char *home) {
    for (size_t i = 0; i < item_count(&change->displaced); i++) {
        const item *each = &items_of(&change->displaced)[i];
        path_text path;
        file_facts present;
        TRY(hansa_join_path(home, each->path, &path));
        TRY(hansa_look_up(path.text, false, &present));
        if (!is_as_noted(each, &present) || may_hide_writes(path.text, &present))
            return FAIL_FILE(
                change->target.text, EBUSY,
                "it changed while it was being read, so it is kept; try again when nothing writes to it");
    }
    return HANSA_OK;
}

/* Trainers choose which checkpoints to delete by their folders' times. */
static hansa_status copy_folder_facts(const char *path, const file_facts *old) {
    int fd = NO_FILE;
    int error = hansa_os->open(path, OPEN_TO_READ, &fd);
    if (error)
        return FAIL_IO_AT(path, "cannot open", error);
    hansa_os->copy_access(fd, old);
    hansa_os->copy_times(fd, old);
    hansa_os->close(fd);
    return HANSA_OK;
}

static hansa_status finish_folders(const transaction *change) {
    for (size_t i = 0; i < item_count(&change->staged); i++) {
        const item *each = &items_of(&change->staged)[i];
        path_text path;
        file_facts old;
        if (each->facts.kind != IS_FOLDER)
            continue;
        TRY(hansa_join_path(change->target.text, each->path, &path));
        TRY(hansa_look_up(path.text, false, &old));
        TRY(hansa_join_path(change->stage.text, each->path, &path));
        if (old.kind == IS_FOLDER)
            TRY(copy_folder_facts(path.text, &old));
        else
            hansa_os->set_permissions(path.text, each->facts.permissions);
        TRY(hansa_sync_folder(path.text));
    }
    return HANSA_OK;
}

/* Without swapping, the target's folder is briefly set aside. It ends up at `*other`. */
static hansa_status exchange(const char *target, path_text *other) {
    int error = hansa_os->rename(other->text, target, RENAME_SWAPPING);
    if (error != ENOTSUP)
        return error ? FAIL_IO_AT(target, "cannot replace", error) : HANSA_OK;
    path_text aside;
    TRY(hansa_name_beside(target, ASIDE_PREFIX, &aside));
    if ((error = hansa_os->rename(target, aside.text, RENAME_REPLACING)))
        return FAIL_IO_AT(target, "cannot replace", error);
    if ((error = hansa_os->rename(other->text, target, RENAME_REPLACING))) {
        hansa_os->rename(aside.text, target, RENAME_REPLACING);
        return FAIL_IO_AT(target, "cannot replace", error);
    }
    if (hansa_os->rename(aside.text, other->text, RENAME_REPLACING))
        *other = aside;
    return HANSA_OK;
}

static hansa_status keep_in_sight(const char *target, const path_text *old, hansa_status status) {
    kept_failure cause;
    path_text kept;
    hansa_keep_failure(status, &cause);
    if (hansa_name_beside(target, KEPT_PREFIX, &kept) != HANSA_OK ||
        hansa_os->rename(old->text, kept.text, RENAME_REPLACING))
        kept = *old;
    hansa_repeat_failure(&cause);
    return FAIL_AT(target, HANSA_ERROR_IO, "%s; what is left of the old folder is now beside it as '%s'",
                   hansa_last_cause(), hansa_printable(hansa_last_name(kept.text)).text);
}

static hansa_status delete_old(const transaction *change, const path_text *old) {
    const item *items = items_of(&change->displaced);
    path_text path;
    for (size_t i = 0; i < item_count(&change->displaced); i++)
        if (items[i].facts.kind == IS_FOLDER && (items[i].facts.permissions & 0700) != 0700 &&
            hansa_join_path(old->text, items[i].path, &path) == HANSA_OK)
            hansa_os->set_permissions(path.text, 0700);
    for (size_t i = item_count(&change->displaced); i-- > 0;) {
        TRY(hansa_join_path(old->text, items[i].path, &path));
        int error = hansa_os->remove(path.text, items[i].facts.kind == IS_FOLDER);
        if (error == ENOTEMPTY)
            return keep_in_sight(change->target.text, old,
                                 FAIL_IO("it gained files as it was replaced", error));
        if (error && error != ENOENT)
            return FAIL_IO_AT(path.text, "the new folder is in place, but this old file could not be deleted",
                              error);
    }
    return HANSA_OK;
}

hansa_status hansa_swap_folder(transaction *change) {
    const char *target = change->target.text;
    TRY(finish_folders(change));
    TRY(check_old(change, target));
    path_text other = change->stage;
    TRY(exchange(target, &other));
    change->stage.text[0] = '\0';
    hansa_status status = check_old(change, other.text);
    if (status == HANSA_OK)
        status = hansa_sync_name(target);
    if (status == HANSA_OK)
        return delete_old(change, &other);
    kept_failure cause;
    hansa_keep_failure(status, &cause);
    if (exchange(target, &other) != HANSA_OK)
        return keep_in_sight(target, &other, hansa_repeat_failure(&cause));
    change->stage = other;
    return hansa_repeat_failure(&cause);
}
