/* Deciding what becomes of each checkpoint of a run. */
#include "core/bytes.h"
#include "folder/linked_bases.h"
#include "series/leftovers.h"
#include "series/linking_base.h"
#include "series/readiness.h"
#include "series/relink.h"
#include "series/store.h"

#include <hansa/series.h>

#include <string.h>

typedef struct series {
    path_call call;
    unsigned most_depth;
    transaction claim;
    checkpoint_list list;
    item_list link_targets; /* of the symbolic links in the run's own folder */
    bool has_stored_file;
} series;

/* ---- Storing one ---- */

static hansa_status relink_to_successor(series *own, const tree_entry *old, const checkpoint *holder,
                                        bool *has_changed) {
    path_text spare;
    TRY(hansa_join_path(own->claim.stage.text, "link", &spare));
    for (size_t i = 0; i < holder->files.found.count; i++) {
        const tree_entry *link = &holder->files.found.entries[i];
        if (!is_linked_file(link) || !same_version(&link->facts, &old->facts))
            continue;
        *has_changed = true;
        hansa_cancel_hold(own->call.options.cancel);
        hansa_status status = hansa_check_cancel(own->call.options.cancel);
        if (status == HANSA_OK)
            status = hansa_relink(link, old->path, spare.text);
        hansa_cancel_release(own->call.options.cancel);
        TRY(status);
    }
    return HANSA_OK;
}

/* `stored` still has the survey from before. Each of its archives has been coded again under the same name,
 * and compared with the old one, so the new one can serve whoever needed that. */
static hansa_status relink_others(series *own, const checkpoint *stored) {
    const tree *old = &stored->files.found;
    for (size_t number = 0; stored->archive_count && number < checkpoint_count(&own->list); number++) {
        checkpoint *holder = &checkpoints_in(&own->list)[number];
        bool has_changed = false;
        for (const tree_entry *entry = old->entries; holder != stored && entry < old->entries + old->count;
             entry++)
            if (entry->role == ROLE_ARCHIVE && entry->facts.name_count > 1 && !hansa_find_resaved(old, entry))
                TRY(relink_to_successor(own, entry, holder, &has_changed));
        if (has_changed)
            TRY(hansa_survey_checkpoint(&own->list, holder));
    }
    return HANSA_OK;
}

static void reset_counts(path_call *call) {
    call->done = (hansa_progress){0};
    call->input_room = call->output_room = 0;
}

static hansa_status has_changed(const checkpoint *each, bool *has) {
    for (size_t i = 0; !*has && i < each->files.found.count; i++) {
        const tree_entry *entry = &each->files.found.entries[i];
        file_facts present;
        TRY(hansa_look_up(entry->path, false, &present));
        *has = !same_version(&present, &entry->facts);
    }
    return HANSA_OK;
}

/* A checkpoint that a trainer has gone on writing, or has deleted, is no fault. */
static hansa_status deliver(series *own, const checkpoint *each, const char *output, hansa_status status) {
    path_call *call = &own->call;
    kept_failure failure;
    bool is_in_use = false;
    hansa_keep_failure(hansa_blame_path(status, each->path), &failure);
    if (status != HANSA_OK && status != HANSA_ERROR_CANCELLED)
        TRY(has_changed(each, &is_in_use));
    if (is_in_use && !strstr(failure.cause.message, KEPT_PREFIX)) {
        /* python/hansa/trainer.py knows this warning by its last words. */
        hansa_warn(call, each->path, "left as it is: another program changed or deleted it meanwhile");
        return HANSA_OK;
    }
    return hansa_deliver_result(call, &(hansa_path_result){.input = each->path,
                                                           .output = status == HANSA_OK ? output : NULL,
                                                           .status = hansa_repeat_failure(&failure),
                                                           .is_folder = is_folder_checkpoint(each),
                                                           .read = call->done.read,
                                                           .written = call->done.written,
                                                           .input_room = call->input_room,
                                                           .output_room = call->output_room});
}

/* A base that is damaged, or deleted meanwhile, must not keep a sound checkpoint from being stored. */
static hansa_status store_folder(series *own, store_request request, uint64_t orphans) {
    path_call *call = &own->call;
    bool is_stored = false;
    bool is_in_use = false;
    reset_counts(call);
    hansa_status status = hansa_store_folder(call, request, &is_stored);
    kept_failure failure;
    hansa_keep_failure(status, &failure);
    if (request.base &&
        (status == HANSA_ERROR_WRONG_BASE || (status == HANSA_ERROR_IO && hansa_last_errno() == ENOENT)) &&
        has_changed(request.own, &is_in_use) == HANSA_OK && !is_in_use) {
        request.base = NULL;
        reset_counts(call);
        status = hansa_store_folder(call, request, &is_stored);
        if (status == HANSA_OK && is_stored)
            hansa_warn(call, request.own->path,
                       "this is stored whole, since the checkpoint before it cannot be read: %s",
                       failure.cause.message);
    } else {
        hansa_repeat_failure(&failure);
    }
    if (status == HANSA_OK && !is_stored)
        return HANSA_OK;
    call->input_room += orphans;
    TRY(deliver(own, request.own, request.own->path, status));
    return status == HANSA_OK ? relink_others(own, request.own) : HANSA_OK;
}

static hansa_status store_file(series *own, const checkpoint *each) {
    path_call *call = &own->call;
    path_text archive;
    for (size_t i = 0; i < item_count(&own->link_targets); i++) {
        if (same_file(&items_of(&own->link_targets)[i].facts, &each->files.found.entries->facts)) {
            hansa_warn(call, each->path, "left as it is: the link '%s' leads to it",
                       hansa_printable(items_of(&own->link_targets)[i].path).text);
            return HANSA_OK;
        }
    }
    if (!own->has_stored_file && own->most_depth)
        hansa_warn(call, own->claim.target.text,
                   "checkpoints that are single files are stored whole, so that each can be copied alone; "
                   "save each in a folder of its own to get deltas");
    own->has_stored_file = true;
    TRY(hansa_name_as(each->path, true, &archive));
    reset_counts(call);
    return deliver(own, each, archive.text, hansa_store_file(call, each->path, archive.text));
}

/* ---- Choosing ---- */

static uint64_t own_room(const checkpoint *each) {
    uint64_t room = 0;
    for (size_t i = 0; i < each->files.found.count; i++) {
        const tree_entry *entry = &each->files.found.entries[i];
        room += entry->facts.kind == IS_FILE && !is_linked_file(entry) ? entry->facts.size : 0;
    }
    return room;
}

/* Those that need it keep their place in the chain, so it may not become deeper. */
static hansa_status free_orphans(series *own, const checkpoint *each, const char *base) {
    uint64_t orphans = 0;
    unsigned depth = 0;
    const char *sign = NULL;
    TRY(hansa_measure_orphans(&own->list, each, &orphans));
    if (!orphans || hansa_find_obstacle(each))
        return HANSA_OK;
    TRY(hansa_find_sign_of_work(&own->call, each, NULL, false, &sign));
    TRY(hansa_checkpoint_depth(each, &depth));
    return sign
               ? HANSA_OK
               : store_folder(own, (store_request){each, base, depth, own_room(each) + orphans - 1}, orphans);
}

static hansa_status take_plain(series *own, const checkpoint *each, const checkpoint *previous,
                               const char *base, bool is_latest) {
    const char *reason = hansa_find_obstacle(each);
    if (!reason)
        TRY(hansa_find_sign_of_work(&own->call, each, previous, is_latest, &reason));
    if (reason) {
        hansa_warn(&own->call, each->path, "left as it is: %s", reason);
        return HANSA_OK;
    }
    /* The transaction finds any change that comes meanwhile. */
    if (is_latest)
        hansa_await_quiet(each);
    return is_folder_checkpoint(each)
               ? store_folder(own, (store_request){each, base, own->most_depth, UINT64_MAX}, 0)
               : store_file(own, each);
}

/* That is the last one that is finished, since a trainer cannot resume from any other. */
static hansa_status find_newest(series *own, const checkpoint *first, size_t count, size_t *newest) {
    const char *sign = "";
    for (*newest = count; sign && *newest;) {
        const checkpoint *each = first + --*newest;
        sign = NULL;
        if (each->plain_count)
            TRY(hansa_find_sign_of_work(&own->call, each, *newest ? each - 1 : NULL, true, &sign));
    }
    return HANSA_OK;
}

static hansa_status leave_plain(series *own, const checkpoint *each) {
    const char *sign = hansa_find_obstacle(each);
    if (!each->archive_count || sign)
        return HANSA_OK;
    TRY(hansa_find_sign_of_work(&own->call, each, NULL, false, &sign));
    hansa_status status = sign ? HANSA_OK : hansa_drop_resaved(&own->call, each);
    return status == HANSA_OK ? HANSA_OK : deliver(own, each, NULL, status);
}

static hansa_status lacks_a_link(const checkpoint *each, bool *lacks) {
    for (size_t i = 0; i < each->files.found.count && !*lacks; i++) {
        const tree_entry *entry = &each->files.found.entries[i];
        hansa_status status =
            entry->role == ROLE_ARCHIVE ? hansa_trace_own_links(entry->path, NULL, &(unsigned){0}) : HANSA_OK;
        TRY(hansa_is_fault_of_links(status) ? HANSA_OK : status);
        *lacks = status == HANSA_ERROR_IO && hansa_last_errno() == ENOENT;
    }
    return HANSA_OK;
}

/* cp writes through hard links. So an older copy of a checkpoint that is put back over it also changes what
 * the later ones need, and only its own folder gains that. */
static hansa_status mend_links(series *own, const checkpoint *first, checkpoint *each) {
    bool lacks = false;
    TRY(lacks_a_link(each, &lacks));
    for (const checkpoint *earlier = first; lacks && earlier < each; earlier++)
        TRY(hansa_share_links(&earlier->files.found, &each->files.found));
    return lacks ? hansa_survey_checkpoint(&own->list, each) : HANSA_OK;
}

static hansa_status do_sequence(series *own, checkpoint *first, size_t count, bool takes_all) {
    size_t newest = 0;
    const char *base = NULL;
    for (size_t i = 0; i < count; i++)
        TRY(mend_links(own, first, first + i));
    TRY(find_newest(own, first, count, &newest));
    for (size_t i = 0; i < count; i++) {
        checkpoint *each = first + i;
        uint64_t orphans = 0;
        TRY(hansa_measure_orphans(&own->list, each, &orphans));
        /* Storing the others may have taken a while. */
        bool has_work = each->plain_count || orphans;
        if (has_work)
            TRY(hansa_survey_checkpoint(&own->list, each));
        if (each->plain_count && (takes_all || i < newest))
            TRY(take_plain(own, each, i ? each - 1 : NULL, base, i >= newest));
        else if (has_work)
            TRY(each->plain_count ? leave_plain(own, each) : free_orphans(own, each, base));
        if (has_work)
            TRY(hansa_survey_checkpoint(&own->list, each));
        if (is_folder_checkpoint(each) && each->archive_count && !each->plain_count)
            base = each->path;
    }
    return HANSA_OK;
}

static hansa_status list_link_targets(series *own, const char *run) {
    TRY(hansa_list_names(run, &own->link_targets));
    for (size_t i = 0; i < item_count(&own->link_targets); i++) {
        item *each = &items_of(&own->link_targets)[i];
        path_text path;
        file_facts facts;
        TRY(hansa_join_path(run, each->path, &path));
        TRY(hansa_look_up(path.text, false, &facts));
        if (facts.kind == IS_LINK)
            hansa_os->describe(path.text, true, &each->facts);
    }
    return HANSA_OK;
}

static bool is_named_as_checkpoint(const char *name) {
    static const char *const words[] = {"checkpoint", "ckpt", "step", "epoch", "iter"};
    size_t i = 0;
    while (i < COUNT_OF(words) && !strstr(name, words[i]))
        i++;
    return i < COUNT_OF(words);
}

static hansa_status do_run(series *own, const char *run) {
    TRY(hansa_find_checkpoints(&own->call, run, &own->list));
    TRY(list_link_targets(own, run));
    size_t count = checkpoint_count(&own->list);
    checkpoint *first = checkpoints_in(&own->list);
    if (!count)
        hansa_warn(&own->call, run,
                   "no checkpoint is here; give the folder that holds the checkpoints, which are folders or "
                   "files of weights with a number in their names, such as checkpoint-100");
    bool has_sequence = false;
    for (size_t i = 0; i < count && !has_sequence; i++)
        has_sequence = hansa_sequence_length(&own->list, first + i) > 1;
    for (size_t i = 0, length = 0; i < count; i += length) {
        length = hansa_sequence_length(&own->list, first + i);
        /* Such as the final model, or a checkpoint under a temporary name. */
        bool is_stranger =
            length == 1 && (has_sequence || (count > 1 && !is_named_as_checkpoint(first[i].pattern)));
        bool takes_all = call_has(&own->call, HANSA_PATH_ALL);
        if (is_stranger && takes_all && first[i].plain_count)
            hansa_warn(&own->call, first[i].path,
                       "left as it is: its name is unlike those of the checkpoints");
        TRY(do_sequence(own, first + i, length, takes_all && !is_stranger));
    }
    return HANSA_OK;
}

static hansa_status claim_and_do(series *own, const char *run) {
    path_text tidy;
    TRY(hansa_tidy_path(run, &tidy));
    hansa_status status = hansa_claim_run(&own->call, tidy.text, &own->claim);
    if (status == HANSA_OK)
        status = do_run(own, tidy.text);
    hansa_checkpoint_list_free(&own->list);
    hansa_drop_items(&own->link_targets);
    hansa_transaction_end(&own->claim);
    return hansa_blame_path(status, run);
}

hansa_status hansa_series_path(hansa_context *context, const char *run, int chain,
                               const hansa_path_options *options) {
    REQUIRE_POINTER(run);
    TRY(hansa_check_chain(chain));
    series own = {.most_depth = (unsigned)chain - 1};
    hansa_status status = hansa_call_begin(context, options, HANSA_PATH_ALL | HANSA_COMPRESS_BEST, &own.call);
    if (status == HANSA_OK && own.call.options.base)
        status = FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a series chooses its own bases, so it takes no base");
    /* Each archive is then synced, read back and compared before its input goes. */
    own.call.options.flags |= HANSA_PATH_REMOVE;
    if (status == HANSA_OK)
        status = claim_and_do(&own, run);
    return hansa_call_end(&own.call, status);
}
