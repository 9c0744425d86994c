#include "series/leftovers.h"

#include "core/bytes.h"
#include "folder/tree.h"
#include "io/file.h"

#include <string.h>

enum { MILLISECONDS_BETWEEN_TRIES = 50 };

/* A walk leaves out working files, and a stage may hold another leftover. */
/* NOLINTNEXTLINE(misc-no-recursion): the length of a path bounds it. */
static hansa_status remove_all(path_text *path) {
    file_facts facts;
    item_list names = {0};
    size_t length = strlen(path->text);
    TRY(hansa_look_up(path->text, false, &facts));
    if (facts.kind == IS_FOLDER)
        hansa_os->set_permissions(path->text, 0700);
    hansa_status status = facts.kind == IS_FOLDER ? hansa_list_names(path->text, &names) : HANSA_OK;
    for (size_t i = 0; status == HANSA_OK && i < item_count(&names); i++) {
        if ((status = hansa_join_path(path->text, items_of(&names)[i].path, path)) == HANSA_OK)
            status = remove_all(path);
        path->text[length] = '\0';
    }
    hansa_drop_items(&names);
    TRY(status);
    int error = hansa_os->remove(path->text, facts.kind == IS_FOLDER);
    return error && error != ENOENT ? FAIL_IO_AT(path->text, "cannot remove", error) : HANSA_OK;
}

/* It is moved first. If the lock has failed to keep out a series on another machine, that one then finds its
 * stage gone, and cannot publish half of it. */
static hansa_status remove_stage(const char *path) {
    path_text moved;
    hansa_parent_path(path, &moved);
    TRY(hansa_print_path(&moved, "%s/" SERIES_PREFIX "%s", moved.text, hansa_unique_name().text));
    int error = hansa_os->rename(path, moved.text, RENAME_REPLACING);
    return error ? (error == ENOENT ? HANSA_OK : FAIL_IO_AT(path, "cannot remove", error))
                 : remove_all(&moved);
}

/* What was set aside is a user's checkpoint, so it is never deleted here. */
static hansa_status put_back(const char *run, const char *path) {
    const char *name = hansa_last_name(path) + strlen(ASIDE_PREFIX);
    size_t unique = strlen(hansa_unique_name().text);
    path_text own;
    file_facts facts;
    if (strlen(name) <= unique + 1 || name[unique] != '-' || !strpbrk(name + unique, DIGITS))
        return HANSA_OK;
    TRY(hansa_join_path(run, name + unique + 1, &own));
    TRY(hansa_look_up(path, false, &facts));
    int error = hansa_rename_if_free(path, own.text, facts.kind == IS_FOLDER);
    return error && error != EEXIST && error != ENOTEMPTY && error != ENOENT
               ? FAIL_IO_AT(path, "cannot give this its name back", error)
               : HANSA_OK;
}

static hansa_status clear_up(const transaction *claim) {
    const char *run = claim->target.text;
    item_list names = {0};
    hansa_status status = hansa_list_names(run, &names);
    for (size_t i = 0; status == HANSA_OK && i < item_count(&names); i++) {
        const char *name = items_of(&names)[i].path;
        path_text path;
        status = hansa_join_path(run, name, &path);
        if (status == HANSA_OK && starts_with(name, ASIDE_PREFIX))
            status = put_back(run, path.text);
        else if (status == HANSA_OK && starts_with(name, SERIES_PREFIX) &&
                 strcmp(name, hansa_last_name(claim->stage.text)) != 0)
            status = remove_stage(path.text);
    }
    hansa_drop_items(&names);
    return status;
}

hansa_status hansa_claim_run(path_call *call, const char *run, transaction *claim) {
    call->stage_prefix = SERIES_PREFIX;
    TRY(hansa_transaction_begin(&(transaction_plan){.call = call, .target = run, .is_folder = true}, claim));
    if (!transaction_merges(claim))
        return FAIL_FILE(run, ENOENT, "there is no such folder");
    hansa_status status = HANSA_OK;
    while ((status = hansa_stage_folder(claim, "", 0700)) == HANSA_ERROR_EXISTS && claim->lock == NO_FILE) {
        TRY(hansa_note_activity(call));
        hansa_pause(MILLISECONDS_BETWEEN_TRIES);
    }
    TRY(status);
    return claim->lock == NO_FILE ? HANSA_OK : clear_up(claim);
}
