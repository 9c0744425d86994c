#include "series/store.h"

#include "archive/index.h"
#include "folder/trainer_files.h"
#include "folder/transfer.h"
#include "series/linking_base.h"
#include "series/readiness.h"

#include <hansa/series.h>

#include <string.h>

static treatment compressing = {.direction = COMPRESSING, .treat = hansa_compress_job};
static treatment restoring = {.direction = RESTORING, .treat = hansa_restore_file};

typedef struct storing {
    link_maker maker;
    path_call *call;
    const survey *old;
    transaction change;
    manifest listing;
    const tree_entry *present; /* the file that is being written */
    bool was_resaved;
} storing;

static bool is_staged(const transaction *change, const char *relative) {
    for (size_t i = item_count(&change->staged); i-- > 0;)
        if (strcmp(items_of(&change->staged)[i].path, relative) == 0)
            return true;
    return false;
}

static hansa_status stage_link(link_maker *maker, const char *file, const char *name) {
    storing *own = (storing *)maker;
    const tree_entry *folder = &own->old->found.entries[own->present->parent];
    path_text path;
    TRY(hansa_join_path(folder->relative, LINKED_BASES, &path));
    if (!is_staged(&own->change, path.text))
        TRY(hansa_stage_folder(&own->change, path.text, folder->facts.permissions | 0700));
    TRY(hansa_join_path(path.text, name, &path));
    return is_staged(&own->change, path.text) ? HANSA_OK
                                              : hansa_stage_hard_link(&own->change, path.text, file);
}

static hansa_status stage_open_file(storing *own, const tree_entry *entry, input_file input) {
    /* Trainer then stops even if the weights are there plain, as after a save over them that was killed. */
    bool is_treated = entry_holds_weights(entry) || strcmp(hansa_last_name(entry->path), TRAINER_MARK) == 0;
    path_text name;
    path_text final;
    output_file output;
    TRY(is_treated ? hansa_name_as(entry->relative, true, &name)
                   : hansa_print_path(&name, "%s", entry->relative));
    TRY(hansa_join_path(own->change.target.text, name.text, &final));
    TRY(hansa_stage_file(&own->change, name.text, &input.facts, &output));
    own->present = entry;
    file_digest digest = {.kind = is_treated ? LISTED_ARCHIVE : LISTED_FILE};
    file_job job = {own->call, entry,   is_treated ? FILE_IS_TREATED : FILE_IS_COPIED,
                    &input,    &output, final.text,
                    &digest,   NULL,    name.text};
    TRY(hansa_run_staged_job(&compressing, &own->change, &job));
    /* A fresh checksum would vouch for whatever has happened to the file. */
    bool keeps_listing = !is_treated && entry->listed && !own->was_resaved;
    return entry->role == ROLE_LITTER
               ? HANSA_OK
               : hansa_manifest_add(&own->listing, name.text, keeps_listing ? entry->listed->digest : digest);
}

static hansa_status stage_file(storing *own, const tree_entry *entry) {
    input_file input;
    hansa_archive *archive = NULL;
    hansa_status status = hansa_input_open(own->call, entry->path, &input);
    if (status == HANSA_OK && entry->role == ROLE_ARCHIVE) {
        status = entry->listed ? hansa_check_against(own->call, entry->path, entry->listed, false) : HANSA_OK;
        if (status == HANSA_OK)
            status = hansa_archive_open(input.source, &archive);
        if (status == HANSA_OK)
            status = hansa_archive_set_base(archive, NULL);
    }
    input_file original = input;
    original.source = archive ? &archive->original : input.source;
    if (status == HANSA_OK)
        status = stage_open_file(own, entry, original);
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return hansa_blame_path(status, entry->path);
}

static hansa_status stage_symbolic_link(storing *own, const tree_entry *entry) {
    char text[PATH_CAPACITY];
    int error = hansa_os->read_link(entry->path, text);
    if (error)
        return FAIL_IO_AT(entry->path, "cannot read", error);
    TRY(hansa_stage_link(&own->change, entry->relative, text));
    return hansa_manifest_add(&own->listing, entry->relative, hansa_digest_link(text));
}

static hansa_status stage_entry(storing *own, const tree_entry *entry) {
    TRY(hansa_displace(&own->change, entry->relative, &entry->facts));
    hansa_os->await_later_stamps(entry->facts.touched);
    if (entry->role == ROLE_LINKED_BASE || entry->role == ROLE_MANIFEST ||
        hansa_find_resaved(&own->old->found, entry))
        return HANSA_OK;
    if (entry_is_folder(entry))
        return hansa_stage_folder(&own->change, entry->relative, entry->facts.permissions);
    return entry->role == ROLE_LINK ? stage_symbolic_link(own, entry) : stage_file(own, entry);
}

/* Verifying goes on saying that they are missing. */
static hansa_status list_missing_files(storing *own) {
    const manifest *old = hansa_own_manifest(own->old);
    for (size_t i = 0; old && !own->was_resaved && i < listed_count(old); i++) {
        const listed_file *listed = &listed_in(old)[i];
        if (listed->is_marked)
            continue;
        hansa_manifest_sort(&own->listing);
        if (!hansa_manifest_find(&own->listing, listed->name))
            TRY(hansa_manifest_add(&own->listing, listed->name, listed->digest));
    }
    return HANSA_OK;
}

static hansa_status check_resaved(path_call *call, const tree *found, bool *was_resaved) {
    for (const tree_entry *entry = found->entries; entry < found->entries + found->count; entry++) {
        const tree_entry *plain = hansa_find_resaved(found, entry);
        *was_resaved |= plain != NULL;
        if (plain)
            TRY(hansa_check_supersedes(call, plain->path, entry->path));
    }
    return HANSA_OK;
}

static hansa_status store(storing *own, store_request request, bool *is_stored) {
    path_call *call = own->call;
    const tree *found = &own->old->found;
    TRY(hansa_check_tree(found));
    TRY(check_resaved(call, found, &own->was_resaved));
    if (request.base)
        TRY(hansa_open_linking_base(call, request.base, request.most_depth, &own->maker, &call->base));
    for (size_t i = 0; i < found->count; i++)
        call->input_room += found->entries[i].facts.kind == IS_FILE && !is_linked_file(&found->entries[i])
                                ? found->entries[i].facts.size
                                : 0;
    TRY(hansa_begin_input(call, request.own->archive_count ? 0 : call->input_room));
    for (size_t i = 0; i < found->count; i++)
        TRY(stage_entry(own, &found->entries[i]));
    TRY(list_missing_files(own));
    TRY(hansa_stage_manifest(&own->change, &own->listing, &found->entries->facts));
    *is_stored = call->output_room <= request.most_room;
    return *is_stored ? hansa_transaction_commit(&own->change) : HANSA_OK;
}

hansa_status hansa_store_folder(path_call *call, store_request request, bool *is_stored) {
    storing own = {.maker = {stage_link}, .call = call, .old = &request.own->files};
    hansa_status status = hansa_transaction_begin(
        &(transaction_plan){
            .call = call, .target = request.own->path, .is_folder = true, .swaps_folder = true},
        &own.change);
    if (status == HANSA_OK)
        status = store(&own, request, is_stored);
    hansa_transaction_end(&own.change);
    hansa_manifest_free(&own.listing);
    hansa_base_close(call->base);
    call->base = NULL;
    return status;
}

hansa_status hansa_store_file(path_call *call, const char *path, const char *archive) {
    file_facts present;
    TRY(hansa_look_up(archive, false, &present));
    if (present.kind == IS_FILE) {
        TRY(hansa_check_supersedes(call, path, archive));
        call->options.flags |= HANSA_PATH_FORCE;
    }
    hansa_status status = hansa_transfer_file(call, &compressing, path, archive);
    call->options.flags &= ~(uint64_t)HANSA_PATH_FORCE;
    return status;
}

static hansa_status remove_old(const tree_entry *entry) {
    int error = hansa_os->remove(entry->path, entry_is_folder(entry));
    return error && error != ENOENT ? FAIL_IO_AT(entry->path, "cannot remove", error) : HANSA_OK;
}

/* The manifest goes first and the links go last, so that what a crash leaves is true and can be read. */
hansa_status hansa_drop_resaved(path_call *call, const checkpoint *own) {
    const tree *found = &own->files.found;
    bool was_resaved = false;
    TRY(check_resaved(call, found, &was_resaved));
    if (!was_resaved)
        return HANSA_OK;
    for (const tree_entry *entry = found->entries; entry < found->entries + found->count; entry++) {
        path_text plain;
        TRY(hansa_name_as(entry->path, false, &plain));
        if (entry->role == ROLE_ARCHIVE && !hansa_find_resaved(found, entry))
            TRY(hansa_transfer_file(call, &restoring, entry->path, plain.text));
    }
    for (size_t i = 0; i < found->count; i++) {
        const tree_entry *entry = &found->entries[i];
        TRY(entry_is_folder(entry)         ? hansa_sync_folder(entry->path)
            : entry->facts.kind == IS_FILE ? hansa_sync_file(entry->path)
                                           : HANSA_OK);
    }
    static const entry_role order[] = {ROLE_MANIFEST, ROLE_ARCHIVE, ROLE_LINKED_BASE};
    for (size_t turn = 0; turn < COUNT_OF(order); turn++)
        for (size_t i = found->count; i-- > 0;)
            if (found->entries[i].role == order[turn])
                TRY(remove_old(&found->entries[i]));
    return HANSA_OK;
}
