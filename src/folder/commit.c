#include "folder/commit.h"

#include "folder/borrowers.h"

typedef bool version_test(const file_facts *a, const file_facts *b);

static hansa_status check_needed(const transaction *change, version_test *is_same, const char *consequence) {
    for (size_t i = 0; i < item_count(&change->needed); i++) {
        const item *each = &items_of(&change->needed)[i];
        file_facts present;
        TRY(hansa_look_up(each->path, each->facts.kind != IS_LINK, &present));
        if (!is_same(&present, &each->facts))
            return FAIL_FILE(each->path, EBUSY,
                             "the output needs this file, and another program %s it during the run, so %s",
                             present.kind == IS_MISSING ? "removed" : "changed", consequence);
    }
    return HANSA_OK;
}

/* A folder's time shows whether it has gained or lost a name. */
static hansa_status check_retired(const transaction *change) {
    for (size_t i = 0; i < item_count(&change->retired); i++) {
        const item *each = &items_of(&change->retired)[i];
        file_facts present;
        TRY(hansa_look_up(each->path, false, &present));
        if (!is_untouched(&present, &each->facts) || may_hide_writes(each->path, &present))
            return FAIL_FILE(each->path, EBUSY,
                             "it changed while it was being read, so the input is kept; try again when "
                             "nothing writes to it");
    }
    return HANSA_OK;
}

hansa_status hansa_move_into_place(const char *staged, const char *final, bool is_folder) {
    int error = hansa_rename_if_free(staged, final, is_folder);
    if (error == EEXIST || error == ENOTEMPTY)
        return FAIL_AT(
            final, HANSA_ERROR_EXISTS,
            "another program has made this during the run, so it is not replaced; choose another output");
    return error ? FAIL_IO_AT(final, "cannot create", error) : HANSA_OK;
}

static hansa_status place_whole(transaction *change) {
    const char *target = change->target.text;
    if (change->present.kind == IS_MISSING && !change->plan.last_writer_wins)
        return hansa_move_into_place(change->stage.text, target, change->plan.is_folder);
    file_facts present;
    TRY(hansa_look_up(target, false, &present));
    if (!change->plan.last_writer_wins && present.kind != IS_MISSING &&
        !same_version(&present, &change->present))
        return FAIL_AT(target, HANSA_ERROR_EXISTS,
                       "another program has written this during the run, so it is not replaced; try again, "
                       "or choose another output");
    int error = hansa_rename_over(change->stage.text, target);
    return error ? FAIL_IO_AT(target, "cannot create", error) : HANSA_OK;
}

/* A folder's permissions come last, since it may be read-only. A file's facts are taken again, since moving
 * it has touched it. */
static hansa_status settle(transaction *change, const item *each) {
    path_text final;
    TRY(hansa_join_path(change->target.text, each->path, &final));
    if (each->facts.kind == IS_FOLDER && change->syncs)
        TRY(hansa_sync_folder(final.text));
    if (each->facts.kind == IS_FOLDER && !transaction_merges(change))
        hansa_os->set_permissions(final.text, each->facts.permissions);
    if (each->facts.kind == IS_FOLDER || !item_count(&change->retired))
        return HANSA_OK;
    file_facts present;
    TRY(hansa_look_up(final.text, false, &present));
    return hansa_add_item(&change->needed, final.text,
                          same_version(&present, &each->facts) ? &present : &each->facts);
}

/* A merge gives the files that were there already a second name for a while, which touches them. */
static hansa_status renew_needed(transaction *change) {
    for (size_t i = 0; i < item_count(&change->needed); i++) {
        item *each = &items_of(&change->needed)[i];
        file_facts present;
        TRY(hansa_look_up(each->path, each->facts.kind != IS_LINK, &present));
        if (same_version(&present, &each->facts))
            each->facts = present;
    }
    return HANSA_OK;
}

static hansa_status publish(transaction *change) {
    bool merges = transaction_merges(change);
    TRY(merges ? hansa_merge(change) : place_whole(change));
    if (!merges)
        change->stage.text[0] = '\0';
    hansa_status status = merges ? renew_needed(change) : HANSA_OK;
    for (size_t i = 0; status == HANSA_OK && i < item_count(&change->staged); i++)
        status = settle(change, &items_of(&change->staged)[i]);
    for (size_t i = 0; status == HANSA_OK && change->syncs && i < item_count(&change->made_parents); i++)
        status = hansa_sync_name(items_of(&change->made_parents)[i].path);
    hansa_drop_items(&change->made_parents);
    TRY(status);
    return change->syncs && !merges ? hansa_sync_name(change->target.text) : HANSA_OK;
}

static bool has_retired_back(const transaction *change) {
    for (size_t i = 0; i < item_count(&change->retired); i++) {
        const item *each = &items_of(&change->retired)[i];
        file_facts present;
        if (hansa_look_up(each->path, false, &present) != HANSA_OK ||
            (each->facts.kind != IS_FOLDER && !same_version(&present, &each->facts)))
            return false;
    }
    return true;
}

/* An output whose base has gone would pass for a copy of the input. Another run may be counting on it by now,
 * so it goes as an input does: hidden first, and deleted only if the input is still there. */
static hansa_status withdraw(transaction *change, hansa_status status) {
    kept_failure cause;
    hansa_keep_failure(status, &cause);
    item_list *output = &change->staged;
    const char *target = change->target.text;
    /* A lone file is staged with an empty path, which has no name to be set aside by. */
    item_list whole = {0};
    hansa_status listed = HANSA_OK;
    for (size_t i = 0; listed == HANSA_OK && i < item_count(output); i++) {
        path_text path;
        if ((listed = hansa_join_path(target, items_of(output)[i].path, &path)) == HANSA_OK)
            listed = hansa_add_item(&whole, path.text, &items_of(output)[i].facts);
    }
    if (listed == HANSA_OK && hansa_set_aside("", &whole) == HANSA_OK && has_retired_back(change))
        hansa_delete_aside("", &whole);
    status = hansa_put_back("", &whole, hansa_repeat_failure(&cause));
    hansa_drop_items(&whole);
    return status;
}

/* The order is the point. Of two runs that each need the other's input, each hides its own before it looks
 * for the other's, so at least one finds it gone and gives its own back. That takes no lock. */
static hansa_status delete_if_safe(transaction *change, const departures *going) {
    hansa_status status = hansa_set_aside("", &change->retired);
    if (status == HANSA_OK)
        status = hansa_check_unneeded(change, going);
    if (status != HANSA_OK)
        return hansa_put_back("", &change->retired, status);
    if ((status = check_needed(change, is_untouched, "the input is kept")) == HANSA_OK)
        return hansa_delete_aside("", &change->retired);
    status = hansa_put_back("", &change->retired, status);
    return change->present.kind == IS_MISSING ? withdraw(change, status) : status;
}

static hansa_status remove_retired(transaction *change) {
    if (!item_count(&change->retired))
        return HANSA_OK;
    if (change->builds_on_old)
        TRY(hansa_check_no_rival(change));
    departures going = {0};
    hansa_status status = hansa_list_departures(change, false, &going);
    if (status == HANSA_OK)
        status = delete_if_safe(change, &going);
    hansa_departures_free(&going);
    return status;
}

hansa_status hansa_commit_held(transaction *change) {
    if (change->plan.swaps_folder)
        return hansa_swap_folder(change);
    TRY(check_retired(change));
    TRY(check_needed(change, item_count(&change->retired) ? is_untouched : same_version,
                     "nothing is written"));
    TRY(hansa_check_none_is_needed(change));
    unlisting taken;
    hansa_status status = hansa_unlist(change, &taken);
    if (status == HANSA_OK)
        status = publish(change);
    /* Syncing takes a while. An input in the target itself has been touched by the merge. */
    if (status == HANSA_OK && !transaction_merges(change))
        status = check_retired(change);
    if (status == HANSA_OK)
        status = remove_retired(change);
    return hansa_relist(change, &taken, status);
}
