/* Planning and staging. commit.c has the rest. */
#include "folder/transaction.h"

#include "folder/base_files.h"
#include "folder/commit.h"
#include "io/file.h"

#include <string.h>

/* Removes what is still staged, and the folders that were made for it. It may come twice: first on a request
 * to cancel, when Windows may keep the name of a file that is still open, and then as the call ends. */
static void undo(cancel_duty *duty) {
    transaction *change = (transaction *)duty;
    int error = 0;
    for (size_t i = item_count(&change->staged); *change->stage.text && i-- > 0;) {
        const item *each = &items_of(&change->staged)[i];
        path_text path;
        if (hansa_join_path(change->stage.text, each->path, &path) == HANSA_OK)
            error = hansa_os->remove(path.text, each->facts.kind == IS_FOLDER);
    }
    if (error != ENOTEMPTY)
        change->stage.text[0] = '\0';
    path_text lock;
    if (change->lock != NO_FILE && hansa_join_path(change->target.text, LOCK_NAME, &lock) == HANSA_OK) {
        hansa_os->remove(lock.text, false);
        hansa_os->close(change->lock);
    }
    change->lock = NO_FILE;
    for (item_list *made = &change->made_parents; item_count(made); hansa_drop_last_item(made))
        if (hansa_os->remove(items_of(made)[item_count(made) - 1].path, true) == ENOTEMPTY)
            break;
}

/* A request to cancel sees all or nothing of what is done between these two. Release whatever the first
 * gives. */
static hansa_status hold(const transaction *change) {
    hansa_cancel_hold(change->plan.call->options.cancel);
    return hansa_check_cancel(change->plan.call->options.cancel);
}

static hansa_status release(const transaction *change, hansa_status status) {
    hansa_cancel_release(change->plan.call->options.cancel);
    return status;
}

static hansa_status check_not_of_base(const transaction *change, const char *path, const file_facts *facts) {
    if (hansa_base_holds(change->plan.base, facts))
        return FAIL_AT(path, HANSA_ERROR_INVALID_ARGUMENT,
                       "this file belongs to the base, and must not be replaced or deleted, or the deltas "
                       "could not be restored");
    return HANSA_OK;
}

static hansa_status check_target(transaction *change) {
    const path_call *call = change->plan.call;
    const char *target = change->target.text;
    TRY(hansa_look_up(target, false, &change->present));
    if (change->present.kind == IS_MISSING)
        return HANSA_OK;
    TRY(hansa_look_up(target, true, &change->replaced));
    file_kind kind = change->replaced.kind;
    if (change->plan.is_folder)
        return kind == IS_FOLDER ? HANSA_OK
                                 : FAIL_FILE(target, ENOTDIR, "this is a file, but a folder is needed here");
    TRY(check_not_of_base(change, target, &change->replaced));
    if (kind == IS_FOLDER)
        return FAIL_FILE(target, EISDIR, "this is a folder, but the output is a file; choose another output");
    if (kind != IS_FILE && kind != IS_MISSING)
        return FAIL_FILE(target, EINVAL,
                         "this is neither a file, a pipe nor a character device, so it cannot be the output");
    change->syncs = true;
    return call_has(call, HANSA_PATH_FORCE)
               ? HANSA_OK
               : FAIL_AT(target, HANSA_ERROR_EXISTS, "this file exists; use %s to replace it",
                         hansa_option_name(call, "force"));
}

/* A thing is listed before it is made, so that running out of memory cannot leave one that is not. */
static hansa_status make_parent(transaction *change, const char *path) {
    file_facts facts;
    TRY(hansa_look_up(path, true, &facts));
    if (facts.kind != IS_MISSING)
        return HANSA_OK;
    /* Once a folder had been made there, such a path would lead somewhere that was never checked. */
    if (strstr(change->target.text + strlen(path), "/../"))
        return FAIL_IO_AT(change->target.text, "cannot create", ENOENT);
    TRY(hansa_add_item(&change->made_parents, path, &facts));
    int error = hansa_os->make_folder(path, 0777);
    if (error)
        hansa_drop_last_item(&change->made_parents);
    return error && error != EEXIST ? FAIL_IO_AT(path, "cannot create", error) : HANSA_OK;
}

static hansa_status make_parents(transaction *change) {
    path_text path = change->target;
    use_slashes(path.text);
    for (char *slash = path.text + hansa_root_length(path.text); (slash = strchr(slash, '/'));
         *slash++ = '/') {
        *slash = '\0';
        TRY(make_parent(change, path.text));
    }
    return HANSA_OK;
}

hansa_status hansa_transaction_begin(const transaction_plan *plan, transaction *change) {
    *change = (transaction){.duty.undo = undo,
                            .plan = *plan,
                            .lock = NO_FILE,
                            .syncs = call_has(plan->call, HANSA_PATH_SYNC | HANSA_PATH_REMOVE)};
    hansa_status status = hold(change);
    hansa_cancel_add_duty(plan->call->options.cancel, &change->duty);
    TRY(release(change, status));
    if (!*plan->target)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the name of the output is empty");
    TRY(hansa_print_path(&change->target, "%s", plan->target));
    TRY(check_target(change));
    status = hold(change);
    return release(change, status == HANSA_OK && plan->makes_parents ? make_parents(change) : status);
}

void hansa_transaction_end(transaction *change) {
    hansa_cancel *cancel = change->plan.call->options.cancel;
    hansa_cancel_hold(cancel);
    undo(&change->duty);
    hansa_cancel_drop_duty(cancel, &change->duty);
    hansa_cancel_release(cancel);
    hansa_drop_items(&change->made_parents);
    hansa_drop_items(&change->staged);
    hansa_drop_items(&change->displaced);
    hansa_drop_items(&change->retired);
    hansa_drop_items(&change->needed);
}

static file_facts *last_staged(const transaction *change) {
    return &items_of(&change->staged)[item_count(&change->staged) - 1].facts;
}

typedef struct new_thing {
    file_facts facts; /* its kind, and a folder's permissions */
    const char *link_text;
    open_mode mode;
    int *fd; /* for a file */
} new_thing;

/* Returns an errno value. A folder that exists may be a mount point, so files for it are staged inside it. */
static int create_stage(transaction *change, const new_thing *thing) {
    path_text home = change->target;
    if (!transaction_merges(change))
        hansa_parent_path(home.text, &home);
    const char *prefix = change->plan.call->stage_prefix;
    int error = hansa_create_unique(home.text, prefix ? prefix : PARTIAL_PREFIX, thing->mode,
                                    change->stage.text, thing->fd);
    if (error)
        change->stage.text[0] = '\0';
    return error;
}

/* No file's safety rests on this. It lets a merge swap the folder's name, which two must not do at once. */
static hansa_status lock_target(transaction *change) {
    path_text path;
    int fd = NO_FILE;
    file_facts held;
    file_facts named;
    TRY(hansa_join_path(change->target.text, LOCK_NAME, &path));
    int error = hansa_os->open_locked(path.text, &fd);
    /* Its last holder may have removed it after we opened it. */
    if (!error && !(error = hansa_os->describe_open(fd, &held))) {
        hansa_os->describe(path.text, false, &named);
        error = same_file(&held, &named) ? 0 : EWOULDBLOCK;
    }
    if (!error)
        change->lock = fd;
    else if (fd != NO_FILE)
        hansa_os->close(fd);
    if (error == EWOULDBLOCK)
        return FAIL_AT(change->target.text, HANSA_ERROR_EXISTS,
                       "another run of Hansa is writing into this folder; try again when it has ended");
    return error && error != ENOTSUP ? FAIL_IO_AT(change->target.text, "cannot write", error) : HANSA_OK;
}

static hansa_status create(transaction *change, const char *relative, new_thing *thing) {
    if (!*relative && transaction_merges(change))
        TRY(lock_target(change));
    path_text staged;
    path_text final;
    TRY(hansa_join_path(change->stage.text, relative, &staged));
    TRY(hansa_join_path(change->target.text, relative, &final));
    TRY(hansa_add_item(&change->staged, relative, &thing->facts));
    int error = !*relative         ? create_stage(change, thing)
                : thing->link_text ? hansa_os->make_link(thing->link_text, staged.text)
                : thing->fd        ? hansa_os->open(staged.text, thing->mode, thing->fd)
                                   : hansa_os->make_folder(staged.text, 0700);
    if (error)
        hansa_drop_last_item(&change->staged);
    /* Names that differ may still be one to the file system. */
    if (error == EEXIST)
        return FAIL_AT(final.text, HANSA_ERROR_EXISTS,
                       "two files would both be written here; rename one of them");
    if (!error && thing->link_text)
        return hansa_look_up(staged.text, false, last_staged(change));
    return error ? FAIL_IO_AT(final.text, "cannot create", error) : HANSA_OK;
}

static hansa_status stage(transaction *change, const char *relative, new_thing thing) {
    hansa_status status = hold(change);
    return release(change, status == HANSA_OK ? create(change, relative, &thing) : status);
}

hansa_status hansa_stage_folder(transaction *change, const char *relative, uint32_t permissions) {
    return stage(change, relative, (new_thing){.facts = {.kind = IS_FOLDER, .permissions = permissions}});
}

hansa_status hansa_stage_link(transaction *change, const char *relative, const char *text) {
    return stage(change, relative, (new_thing){.facts.kind = IS_LINK, .link_text = text});
}

static hansa_status write_file(hansa_sink *sink, const uint8_t *data, size_t size) {
    output_file *file = (output_file *)sink;
    TRY(hansa_check_cancel(file->cancel));
    int error = hansa_os->write(file->fd, data, size);
    file->has_failed |= error != 0;
    return error ? FAIL_IO("cannot write", error) : HANSA_OK;
}

output_file hansa_output_file(const path_call *call, int fd) {
    return (output_file){.sink.write = write_file, .cancel = call->options.cancel, .fd = fd};
}

hansa_status hansa_stage_file(transaction *change, const char *relative, const file_facts *like,
                              output_file *file) {
    *file = hansa_output_file(change->plan.call, NO_FILE);
    TRY(stage(
        change, relative,
        (new_thing){.facts.kind = IS_FILE, .mode = like ? CREATE_PRIVATE : CREATE_USUAL, .fd = &file->fd}));
    file->number = item_count(&change->staged) - 1;
    if (like)
        hansa_os->copy_access(file->fd, like);
    return HANSA_OK;
}

hansa_status hansa_sync_staged(transaction *change, const output_file *file) {
    int error = change->syncs ? hansa_os->sync(file->fd) : 0;
    if (error)
        return FAIL_IO("cannot sync", error);
    if (call_has(change->plan.call, HANSA_PATH_REMOVE))
        hansa_os->drop_cached(file->fd);
    file_facts facts;
    if ((error = hansa_os->describe_open(file->fd, &facts)))
        return FAIL_IO("cannot write", error);
    hansa_status status = hold(change);
    *staged_facts(change, file) = facts;
    return release(change, status);
}

hansa_status hansa_close_staged(output_file *file, hansa_status status) {
    /* A network file system may report a full disk only now. */
    int error = file->fd == NO_FILE ? 0 : hansa_os->close(file->fd);
    file->fd = NO_FILE;
    return error && status == HANSA_OK ? FAIL_IO("cannot write", error) : status;
}

hansa_status hansa_displace(transaction *change, const char *relative, const file_facts *facts) {
    path_text path;
    file_facts reached;
    TRY(hansa_join_path(change->target.text, relative, &path));
    TRY(hansa_look_up(path.text, true, &reached));
    TRY(check_not_of_base(change, path.text, &reached));
    change->syncs = true;
    return hansa_add_item(&change->displaced, relative, facts);
}

hansa_status hansa_retire(transaction *change, const char *path, const file_facts *facts, bool is_link) {
    TRY(check_not_of_base(change, path, facts));
    change->syncs = true;
    file_facts own = *facts;
    if (is_link)
        TRY(hansa_look_up(path, false, &own));
    if (is_link && own.kind != IS_LINK)
        return FAIL_FILE(path, EBUSY,
                         "another program changed this during the run; try again when nothing else uses it");
    hansa_os->await_later_stamps(own.touched);
    return hansa_add_item(&change->retired, path, &own);
}

static hansa_status add_hard_link(transaction *change, const char *relative, const char *file) {
    path_text staged;
    TRY(hansa_join_path(change->stage.text, relative, &staged));
    TRY(hansa_add_item(&change->staged, relative, &(file_facts){.kind = IS_FILE}));
    hansa_status status = hansa_make_hard_link(file, staged.text, last_staged(change));
    if (status != HANSA_OK)
        hansa_drop_last_item(&change->staged);
    return status;
}

hansa_status hansa_stage_hard_link(transaction *change, const char *relative, const char *file) {
    TRY(hansa_sync_file(file));
    hansa_status status = hold(change);
    return release(change, status == HANSA_OK ? add_hard_link(change, relative, file) : status);
}

hansa_status hansa_need(transaction *change, const char *path, const file_facts *facts) {
    if (call_has(change->plan.call, HANSA_PATH_REMOVE) && facts->kind == IS_FILE)
        TRY(hansa_sync_file(path));
    return hansa_add_item(&change->needed, path, facts);
}

hansa_status hansa_transaction_commit(transaction *change) {
    hansa_status status = hold(change);
    return release(change, status == HANSA_OK ? hansa_commit_held(change) : status);
}
