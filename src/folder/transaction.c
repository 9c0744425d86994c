#include "folder/transaction.h"

#include "folder/base_files.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

typedef struct item {
    char *path;
    file_facts facts;
    bool is_folder;
    bool is_published; /* on its own, into a folder that was there */
} item;

static item *items_in(const buffer *list) {
    return (item *)list->data;
}

static size_t count_in(const buffer *list) {
    return list->size / sizeof(item);
}

/* A thing is listed before it is made, so that running out of memory cannot leave one that is not. */
static hansa_status add_item(buffer *list, const char *path, bool is_folder, const file_facts *facts) {
    item added = {.path = hansa_copy_text(path), .facts = *facts, .is_folder = is_folder};
    hansa_status status =
        added.path ? hansa_buffer_append(list, &added, sizeof added) : FAIL_MEMORY("a path");
    if (status != HANSA_OK)
        free(added.path);
    return status;
}

static void drop_last_item(buffer *list) {
    list->size -= sizeof(item);
    free(items_in(list)[count_in(list)].path);
}

static void drop_items(buffer *list) {
    while (list->size)
        drop_last_item(list);
    hansa_buffer_free(list);
    *list = (buffer){0};
}

static bool may_replace(const transaction *change) {
    return call_has(change->plan.call, HANSA_PATH_FORCE);
}

static bool merges(const transaction *change) {
    return change->plan.is_folder && change->replaced.kind == IS_FOLDER;
}

static void remove_within(const char *folder, const item *each) {
    path_text path;
    if (hansa_join_path(folder, each->path, &path) == HANSA_OK)
        hansa_os->remove(path.text, each->is_folder);
}

/* Removes what is still staged, and the folders that were made for it. It may come twice. */
static void undo(cancel_duty *duty) {
    transaction *change = (transaction *)duty;
    for (size_t i = count_in(&change->staged); *change->stage.text && i-- > 0;)
        remove_within(change->stage.text, &items_in(&change->staged)[i]);
    change->stage.text[0] = '\0';
    for (; change->made_parents.size; drop_last_item(&change->made_parents))
        hansa_os->remove(items_in(&change->made_parents)[count_in(&change->made_parents) - 1].path, true);
}

/* Runs a step that makes or moves names, which a request to cancel must see either all or nothing of. */
#define WHILE_HELD(change, step)                                                                             \
    (hansa_cancel_hold((change)->plan.call->options.cancel),                                                 \
     release_after((change), hansa_check_cancel((change)->plan.call->options.cancel) ? HANSA_ERROR_CANCELLED \
                                                                                     : (step)))

static hansa_status release_after(const transaction *change, hansa_status status) {
    hansa_cancel_release(change->plan.call->options.cancel);
    return status;
}

static hansa_status check_not_of_base(const transaction *change, const char *path, const file_facts *facts) {
    if (hansa_base_holds(change->plan.base, facts))
        return FAIL_AT(path, HANSA_ERROR_INVALID_ARGUMENT,
                       "this file belongs to the base, and must not be replaced or deleted");
    return HANSA_OK;
}

static int keep_any_name(void *user, const char *name) {
    if (strncmp(name, PARTIAL_PREFIX, strlen(PARTIAL_PREFIX)) == 0)
        return 0;
    *(printable *)user = hansa_printable(name);
    return ENOTEMPTY;
}

static hansa_status check_target_folder(const transaction *change) {
    const char *target = change->target.text;
    if (change->replaced.kind != IS_FOLDER)
        return FAIL_FILE(target, ENOTDIR, "this is a file, and the output is a folder");
    printable name;
    int error = may_replace(change) ? 0 : hansa_os->list(target, keep_any_name, &name);
    if (error == ENOTEMPTY)
        return FAIL_AT(
            target, HANSA_ERROR_EXISTS,
            "this folder exists and is not empty; name a new one, or use %s to replace files in it, "
            "such as '%s'",
            hansa_option_name(change->plan.call, "force"), name.text);
    return error ? FAIL_IO_AT(target, "cannot read", error) : HANSA_OK;
}

static hansa_status check_target(transaction *change) {
    const char *target = change->target.text;
    file_facts own;
    TRY(hansa_look_up(target, false, &own));
    if (own.kind == IS_MISSING)
        return HANSA_OK;
    TRY(hansa_look_up(target, true, &change->replaced));
    change->syncs |= may_replace(change);
    if (change->plan.is_folder)
        return check_target_folder(change);
    TRY(check_not_of_base(change, target, &change->replaced));
    if (change->replaced.kind == IS_FOLDER)
        return FAIL_FILE(target, EISDIR, "this is a folder, and the output is a file");
    if (change->replaced.kind != IS_FILE && change->replaced.kind != IS_MISSING)
        return FAIL_FILE(target, EINVAL, "this is neither a file, a pipe nor a character device");
    return may_replace(change) ? HANSA_OK
                               : FAIL_AT(target, HANSA_ERROR_EXISTS, "this file exists; use %s to replace it",
                                         hansa_option_name(change->plan.call, "force"));
}

static hansa_status make_parent(transaction *change, const char *path) {
    file_facts facts;
    TRY(hansa_look_up(path, true, &facts));
    if (facts.kind != IS_MISSING)
        return HANSA_OK;
    /* Once a folder had been made there, such a path would lead somewhere that was never checked. */
    const char *rest = change->target.text + strlen(path);
    if (strstr(rest, "/../"))
        return FAIL_IO_AT(change->target.text, "cannot create", ENOENT);
    TRY(add_item(&change->made_parents, path, true, &facts));
    int error = hansa_os->make_folder(path, 0777);
    if (error)
        drop_last_item(&change->made_parents);
    return error && error != EEXIST ? FAIL_IO_AT(path, "cannot create", error) : HANSA_OK;
}

static hansa_status make_parents(transaction *change) {
    path_text path = change->target;
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        TRY(make_parent(change, path.text));
    }
    return HANSA_OK;
}

hansa_status hansa_transaction_begin(const transaction_plan *plan, transaction *change) {
    *change = (transaction){
        .duty.undo = undo, .plan = *plan, .syncs = call_has(plan->call, HANSA_PATH_SYNC | HANSA_PATH_REMOVE)};
    hansa_cancel_hold(plan->call->options.cancel);
    hansa_cancel_add_duty(plan->call->options.cancel, &change->duty);
    hansa_cancel_release(plan->call->options.cancel);
    if (!*plan->target)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the name of the output is empty");
    TRY(hansa_print_path(&change->target, "%s", plan->target));
    TRY(check_target(change));
    return plan->makes_parents ? WHILE_HELD(change, make_parents(change)) : HANSA_OK;
}

void hansa_transaction_end(transaction *change) {
    hansa_cancel *cancel = change->plan.call->options.cancel;
    hansa_cancel_hold(cancel);
    undo(&change->duty);
    hansa_cancel_drop_duty(cancel, &change->duty);
    hansa_cancel_release(cancel);
    drop_items(&change->made_parents);
    drop_items(&change->staged);
    drop_items(&change->retired);
}

/* Returns an errno value. A folder that exists may be a mount point, so files for it are staged inside it. */
static int create_stage(transaction *change, open_mode mode, int *fd) {
    path_text home = change->target;
    if (!merges(change))
        hansa_parent_path(home.text, &home);
    int error = hansa_create_unique(home.text, PARTIAL_PREFIX, mode, change->stage.text, fd);
    if (error)
        change->stage.text[0] = '\0';
    return error;
}

/* With a NULL `fd` it is a folder. */
static hansa_status create(transaction *change, const char *relative, const file_facts *like, open_mode mode,
                           int *fd) {
    path_text staged;
    path_text final;
    TRY(hansa_join_path(change->stage.text, relative, &staged));
    TRY(hansa_join_path(change->target.text, relative, &final));
    TRY(add_item(&change->staged, relative, !fd, like));
    int error = !*relative ? create_stage(change, mode, fd)
                : fd       ? hansa_os->open(staged.text, mode, fd)
                           : hansa_os->make_folder(staged.text, 0700);
    if (!error)
        return HANSA_OK;
    drop_last_item(&change->staged);
    return error == EEXIST ? FAIL_AT(final.text, HANSA_ERROR_EXISTS, "two files would both be written here")
                           : FAIL_IO_AT(final.text, "cannot create", error);
}

hansa_status hansa_stage_folder(transaction *change, const char *relative, uint32_t permissions) {
    return WHILE_HELD(change, create(change, relative, &(file_facts){.permissions = permissions}, 0, NULL));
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
    TRY(WHILE_HELD(change, create(change, relative, &(file_facts){.kind = IS_FILE},
                                  like ? CREATE_PRIVATE : CREATE_USUAL, &file->fd)));
    if (like)
        hansa_os->copy_access(file->fd, like);
    return HANSA_OK;
}

hansa_status hansa_sync_staged(const transaction *change, const output_file *file) {
    int error = change->syncs ? hansa_os->sync(file->fd) : 0;
    if (call_has(change->plan.call, HANSA_PATH_REMOVE))
        hansa_os->drop_cached(file->fd);
    return error ? FAIL_IO("cannot sync", error) : HANSA_OK;
}

hansa_status hansa_close_staged(output_file *file, hansa_status status) {
    /* A network file system may report a full disk only now. */
    int error = file->fd == NO_FILE ? 0 : hansa_os->close(file->fd);
    file->fd = NO_FILE;
    return error && status == HANSA_OK ? FAIL_IO("cannot write", error) : status;
}

hansa_status hansa_retire(transaction *change, const char *path, const file_facts *facts, bool is_link) {
    TRY(check_not_of_base(change, path, facts));
    change->syncs = true;
    return add_item(&change->retired, path, facts->kind == IS_FOLDER && !is_link, facts);
}

typedef hansa_status item_step(transaction *change, item *each, const char *staged, const char *final);

static hansa_status for_each_staged(transaction *change, item_step *step) {
    for (size_t i = 0; i < count_in(&change->staged); i++) {
        item *each = &items_in(&change->staged)[i];
        path_text staged;
        path_text final;
        TRY(hansa_join_path(change->stage.text, each->path, &staged));
        TRY(hansa_join_path(change->target.text, each->path, &final));
        TRY(step(change, each, staged.text, final.text));
    }
    return HANSA_OK;
}

static hansa_status sync_folder(const char *path) {
    int error = hansa_os->sync_folder(path);
    return error ? FAIL_IO_AT(path, "cannot sync", error) : HANSA_OK;
}

static hansa_status sync_name(const char *path) {
    path_text parent;
    hansa_parent_path(path, &parent);
    return sync_folder(parent.text);
}

/* A file may replace a file or a link, and a folder needs a real folder or nothing. */
static hansa_status check_room(transaction *change, item *each, const char *staged, const char *final) {
    (void)staged;
    file_facts present;
    TRY(hansa_look_up(final, true, &present));
    TRY(check_not_of_base(change, final, &present));
    TRY(hansa_look_up(final, false, &present));
    if (!*each->path || present.kind == IS_MISSING || (present.kind == IS_FOLDER) == each->is_folder)
        return HANSA_OK;
    return FAIL_AT(final, HANSA_ERROR_EXISTS, "this is in the way of a %s",
                   each->is_folder ? "folder" : "file");
}

static hansa_status move_into_place(const transaction *change, const char *staged, const char *final) {
    bool replaces = may_replace(change) && !(change->plan.is_folder && !merges(change));
    int error = hansa_os->rename(staged, final, replaces);
    if (error == EEXIST || error == ENOTEMPTY)
        return FAIL_AT(final, HANSA_ERROR_EXISTS, "another program has made this meanwhile");
    return error ? FAIL_IO_AT(final, "cannot create", error) : HANSA_OK;
}

static hansa_status merge(transaction *change, item *each, const char *staged, const char *final) {
    if (!each->is_folder) {
        TRY(move_into_place(change, staged, final));
        each->is_published = true;
        return HANSA_OK;
    }
    int error = *each->path ? hansa_os->make_folder(final, each->facts.permissions | 0700) : EEXIST;
    each->is_published = !error;
    return error && error != EEXIST ? FAIL_IO_AT(final, "cannot create", error) : HANSA_OK;
}

static hansa_status merge_all(transaction *change) {
    TRY(for_each_staged(change, check_room));
    hansa_status status = for_each_staged(change, merge);
    for (size_t i = count_in(&change->staged); status != HANSA_OK && !may_replace(change) && i-- > 0;)
        if (items_in(&change->staged)[i].is_published)
            remove_within(change->target.text, &items_in(&change->staged)[i]);
    return status;
}

/* Permissions come last, since a folder may be read-only. */
static hansa_status settle_folder(transaction *change, item *each, const char *staged, const char *final) {
    (void)staged;
    if (each->is_folder && change->syncs)
        TRY(sync_folder(final));
    if (each->is_folder && !merges(change))
        hansa_os->set_permissions(final, each->facts.permissions);
    return HANSA_OK;
}

static hansa_status publish(transaction *change) {
    TRY(merges(change) ? merge_all(change)
                       : move_into_place(change, change->stage.text, change->target.text));
    if (!merges(change))
        change->stage.text[0] = '\0';
    hansa_status status = for_each_staged(change, settle_folder);
    for (size_t i = 0; status == HANSA_OK && change->syncs && i < count_in(&change->made_parents); i++)
        status = sync_name(items_in(&change->made_parents)[i].path);
    drop_items(&change->made_parents);
    TRY(status);
    return change->syncs && !merges(change) ? sync_name(change->target.text) : HANSA_OK;
}

static hansa_status remove_retired(const transaction *change) {
    const item *retired = items_in(&change->retired);
    size_t count = count_in(&change->retired);
    for (size_t i = 0; i < count; i++) {
        file_facts present;
        TRY(hansa_look_up(retired[i].path, true, &present));
        if (retired[i].facts.kind != IS_FOLDER && !same_version(&present, &retired[i].facts))
            return FAIL_FILE(retired[i].path, EIO, "it changed while it was being read");
    }
    for (size_t i = count; i-- > 0;) {
        int error = hansa_os->remove(retired[i].path, retired[i].is_folder);
        if (error)
            return FAIL_IO_AT(retired[i].path, "cannot remove", error);
    }
    return HANSA_OK;
}

static hansa_status commit(transaction *change) {
    TRY(publish(change));
    return remove_retired(change);
}

hansa_status hansa_transaction_commit(transaction *change) {
    return WHILE_HELD(change, commit(change));
}
