#include "folder/commit.h"

#include "folder/trainer_files.h"

#include <string.h>

typedef struct merge_job {
    transaction *change;
    const char *home; /* where the target's own folder is for now */
    path_text stage;
} merge_job;

static hansa_status name_item(const merge_job *job, const item *each, path_text *staged, path_text *final) {
    TRY(hansa_join_path(job->stage.text, each->path, staged));
    return hansa_join_path(job->home, each->path, final);
}

static hansa_status place(const merge_job *job, item *each) {
    path_text staged;
    path_text final;
    TRY(name_item(job, each, &staged, &final));
    if (each->facts.kind != IS_FOLDER) {
        TRY(hansa_move_into_place(staged.text, final.text, false));
        each->is_placed = true;
        return HANSA_OK;
    }
    int error = hansa_os->make_folder(final.text, each->facts.permissions | 0700);
    each->is_placed = !error;
    file_facts present = {.kind = IS_FOLDER};
    if (error == EEXIST)
        TRY(hansa_look_up(final.text, false, &present));
    if (present.kind != IS_FOLDER)
        return FAIL_AT(
            final.text, HANSA_ERROR_EXISTS,
            "this file is in the way of a folder that the output needs; move it, or choose another output");
    return error && error != EEXIST ? FAIL_IO_AT(final.text, "cannot create", error) : HANSA_OK;
}

/* The manifest goes first. A second run into the same folder then fails at once, and a folder that a crash
 * has left unfinished does not pass as whole. */
static hansa_status place_all(const merge_job *job) {
    enum { MANIFEST_TURN, USUAL_TURN, MODEL_TURN };
    const item_list *staged = &job->change->staged;
    for (int turn = MANIFEST_TURN; turn <= MODEL_TURN; turn++) {
        for (size_t i = 1; i < item_count(staged); i++) {
            item *each = &items_of(staged)[i];
            bool is_model = each->facts.kind != IS_FOLDER && hansa_has_trainer_model_name(each->path);
            if (turn == (strcmp(each->path, MANIFEST_NAME) == 0 ? MANIFEST_TURN
                         : is_model                             ? MODEL_TURN
                                                                : USUAL_TURN))
                TRY(place(job, each));
        }
    }
    return HANSA_OK;
}

static void withdraw(const merge_job *job) {
    const item_list *list = &job->change->staged;
    for (size_t i = item_count(list); i-- > 0;) {
        const item *each = &items_of(list)[i];
        path_text staged;
        path_text final;
        file_facts present;
        if (each->is_placed && name_item(job, each, &staged, &final) == HANSA_OK &&
            !hansa_os->describe(final.text, false, &present) &&
            (each->facts.kind == IS_FOLDER || same_file(&present, &each->facts)))
            hansa_os->remove(final.text, each->facts.kind == IS_FOLDER);
    }
}

/* All the old files go before any new one comes, so that even a crash cannot leave a mixture that loads. */
static hansa_status exchange_files(transaction *change, const char *home) {
    merge_job job = {.change = change, .home = home};
    TRY(hansa_join_path(home, hansa_last_name(change->stage.text), &job.stage));
    hansa_status status = hansa_set_aside(home, &change->displaced);
    if (status == HANSA_OK)
        status = place_all(&job);
    if (status == HANSA_OK)
        return HANSA_OK;
    withdraw(&job);
    return hansa_put_back(home, &change->displaced, status);
}

/* A manifest that is replaced alone leaves the model as it was. */
static bool replaces_a_model(const transaction *change) {
    for (size_t i = 0; i < item_count(&change->displaced); i++)
        if (strcmp(items_of(&change->displaced)[i].path, MANIFEST_NAME) != 0)
            return true;
    return false;
}

hansa_status hansa_merge(transaction *change) {
    stand_in shown = {0};
    hansa_status status = change->lock != NO_FILE && !hansa_os->never_swaps && replaces_a_model(change)
                              ? hansa_stand_in_begin(change, &shown)
                              : HANSA_OK;
    if (status == HANSA_OK)
        status = exchange_files(change, *shown.path.text ? shown.path.text : change->target.text);
    bool has_exchanged = status == HANSA_OK;
    status = hansa_stand_in_end(&shown, status);
    /* The new names must be on the disk before the old files are gone. */
    for (size_t i = 0;
         status == HANSA_OK && item_count(&change->displaced) && i < item_count(&change->staged); i++) {
        const item *each = &items_of(&change->staged)[i];
        path_text folder;
        if (each->facts.kind == IS_FOLDER &&
            (status = hansa_join_path(change->target.text, each->path, &folder)) == HANSA_OK)
            status = hansa_sync_folder(folder.text);
    }
    if (status == HANSA_OK || !has_exchanged)
        return status == HANSA_OK ? hansa_delete_replaced(change->target.text, &change->displaced) : status;
    return FAIL(status,
                "%s; the files that were replaced are kept, under names that start with " ASIDE_PREFIX,
                hansa_last_error());
}
