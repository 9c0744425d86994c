/* Patching a receiver's tensors.
 *
 * An update is checked and applied in one pass, since a second would cost more than the first: each block is
 * hashed, patched and hashed again while it is in the cache. The values that were replaced are kept until all
 * hashes are known to be right. A snapshot replaces too much for that, so it is decoded twice. */
#include "core/error.h"
#include "sync/order.h"
#include "sync/passes.h"
#include "sync/targets.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct target_piece {
    sync_target *target;
    size_t index;
    uint8_t *old_values;
    sync_hand *hand; /* that has done it */
} target_piece;

typedef struct application {
    hansa_context *context;
    const hansa_sync_message *message;
    sync_targets matched;
    sync_crew crew;
    target_piece *pieces;
    size_t piece_count;
    size_t size;
    uint8_t *old_values;
} application;

static const message_piece *stored(const application *job, const target_piece *piece) {
    return piece_of(job->message, piece->target->entry, piece->index);
}

static piece_place place_of(const target_piece *piece) {
    return place_of_piece(&piece->target->given->view, piece->index);
}

static hansa_status list_pieces(application *job) {
    size_t changed = 0;
    for (size_t i = 0; i < job->matched.count; i++) {
        const message_entry *entry = job->matched.targets[i].entry;
        job->piece_count += pieces_in(entry->size);
        job->size += entry->size;
        changed += job->message->info.is_snapshot ? 0 : (size_t)entry->shown.changes * entry->width;
    }
    job->pieces = calloc(job->piece_count + 1, sizeof *job->pieces);
    job->old_values = malloc(changed + 1);
    if (!job->pieces || !job->old_values)
        return FAIL_MEMORY("the values that an update replaces");
    target_piece *piece = job->pieces;
    uint8_t *room = job->old_values;
    for (sync_target *target = job->matched.targets; target < job->matched.targets + job->matched.count;
         target++)
        for (size_t i = 0; i < pieces_in(target->entry->size); i++, piece++) {
            *piece = (target_piece){target, i, NULL, NULL};
            size_t size = changed ? stored(job, piece)->count * target->entry->width : 0;
            piece->old_values = size ? room : NULL;
            room += size;
        }
    return HANSA_OK;
}

static hansa_status run_pass(application *job, sync_task *task) {
    for (size_t i = 0; i < job->matched.count; i++) {
        sync_target *target = &job->matched.targets[i];
        target->hash_before = target->hash_after = 0;
        target->pieces_left = pieces_in(target->entry->size);
    }
    return hansa_sync_blame_message(
        hansa_crew_run(job->context, &job->crew, job->piece_count, job->size, task, job));
}

static hash_pair checksums(const application *job) {
    hash_pair sums = {0};
    for (size_t i = 0; i < job->message->header.tensor_count; i++) {
        tensor_label label = job->message->entries[i].label;
        sums.before += hansa_sync_tensor_term(label, job->matched.by_entry[i]->hash_before);
        sums.after += hansa_sync_tensor_term(label, job->matched.by_entry[i]->hash_after);
    }
    return sums;
}

static hansa_status check_result(const application *job, uint64_t checksum) {
    if (checksum == job->message->header.after.checksum)
        return HANSA_OK;
    return hansa_sync_blame_message(FAIL(HANSA_ERROR_CORRUPT, "it does not give the weights that it states"));
}

static hansa_status hash_piece(void *job, size_t item, sync_hand *hand) {
    const target_piece *piece = &((const application *)job)->pieces[item];
    hash_pair hashes = {0};
    TRY(hansa_piece_patch(hand, place_of(piece), KIND_VALUES, NULL, &hashes));
    piece->target->hash_before += hashes.before;
    return HANSA_OK;
}

static hansa_status checksum_as_they_are(application *job, uint64_t *checksum) {
    TRY(run_pass(job, hash_piece));
    *checksum = checksums(job).before;
    return HANSA_OK;
}

static hansa_status patch_piece(void *argument, size_t item, sync_hand *hand) {
    const application *job = argument;
    const message_header *header = &job->message->header;
    target_piece *piece = &job->pieces[item];
    sync_target *target = piece->target;
    piece_place place = place_of(piece);
    if (piece->old_values)
        TRY(hansa_changes_decode(hand, stored(job, piece), place.size, target->entry->width, header->kind));
    hash_pair hashes = {0};
    TRY(hansa_piece_patch(hand, place, header->kind, piece->old_values, &hashes));
    piece->hand = hand;
    target->hash_before += hashes.before;
    target->hash_after += hashes.after;
    if (--target->pieces_left || (uint32_t)target->hash_before == target->entry->original->hash_before)
        return HANSA_OK;
    return FAIL(HANSA_ERROR_WRONG_BASE,
                "update %" PRIu64 " is for other weights: tensor '%s' is not as it was in version %" PRIu64
                "; ask for a snapshot",
                header->after.version, PRINTABLE(target->given->name), header->after.version - 1);
}

static hansa_status apply_update(application *job) {
    const message_header *header = &job->message->header;
    hansa_status status = run_pass(job, patch_piece);
    hash_pair sums = checksums(job);
    if (status == HANSA_OK && sums.before != header->checksum_before)
        status = FAIL(HANSA_ERROR_WRONG_BASE, "update %" PRIu64 " is for other weights; ask for a snapshot",
                      header->after.version);
    if (status == HANSA_OK)
        status = check_result(job, sums.after);
    for (size_t i = 0; status != HANSA_OK && i < job->piece_count; i++) {
        const target_piece *piece = &job->pieces[i];
        if (piece->hand && piece->old_values)
            hansa_changes_undo(piece->hand, stored(job, piece), place_of(piece), piece->old_values);
    }
    return status;
}

/* A receiver that has had no message knows its version only by its weights. */
static hansa_status apply_first_update(application *job, bool *written) {
    const message_header *header = &job->message->header;
    hansa_status status = apply_update(job);
    if (status != HANSA_ERROR_WRONG_BASE)
        return status;
    saved_error refusal;
    hansa_save_error(status, &refusal);
    uint64_t own = 0;
    TRY(checksum_as_they_are(job, &own));
    *written = false;
    if (own == header->after.checksum)
        return HANSA_OK;
    return own == header->first_checksum ? hansa_sync_fail_early(header, header->first_version)
                                         : hansa_restore_error(&refusal);
}

static hansa_status check_whole_piece(void *argument, size_t item, sync_hand *hand) {
    const application *job = argument;
    target_piece *piece = &job->pieces[item];
    uint64_t hash = 0;
    TRY(hansa_spans_decode(hand, stored(job, piece), place_of(piece), false, &hash));
    piece->hand = hand;
    piece->target->hash_after += hash;
    return HANSA_OK;
}

static void write_whole_pieces(void *argument, sync_hand *hand) {
    const application *job = argument;
    for (const target_piece *piece = job->pieces; piece < job->pieces + job->piece_count; piece++) {
        uint64_t hash = 0;
        hansa_status status = piece->hand == hand
                                  ? hansa_spans_decode(hand, stored(job, piece), place_of(piece), true, &hash)
                                  : 0;
        assert(status == HANSA_OK);
        (void)status;
    }
}

static hansa_status apply_snapshot(application *job) {
    TRY(run_pass(job, check_whole_piece));
    TRY(check_result(job, checksums(job).after));
    hansa_crew_call_each(job->context, &job->crew, write_whole_pieces, job);
    return HANSA_OK;
}

static hansa_status apply(application *job, bool is_due, hansa_sync_position *position, bool *written) {
    TRY(list_pieces(job));
    /* An old snapshot still mends weights that something else has changed. */
    uint64_t own = 0;
    if (!is_due)
        TRY(checksum_as_they_are(job, &own));
    if (!is_due && own == position->checksum)
        return HANSA_OK;
    bool wrote = true;
    TRY(job->message->info.is_snapshot ? apply_snapshot(job)
        : position->run                ? apply_update(job)
                                       : apply_first_update(job, &wrote));
    *position = job->message->header.after;
    *written = wrote;
    return HANSA_OK;
}

hansa_status hansa_sync_apply(hansa_context *context, const hansa_sync_message *message,
                              const hansa_text *names, const hansa_tensor *const *tensors, size_t count,
                              hansa_sync_position *position, bool *written) {
    REQUIRE_POINTER(message);
    REQUIRE_POINTER(position);
    REQUIRE_POINTER(written);
    *written = false;
    bool is_due = true;
    if (position->run)
        TRY(hansa_sync_check_order(message, position, &is_due));
    if (!is_due && !message->info.is_snapshot)
        return HANSA_OK;
    application job = {.context = context, .message = message};
    hansa_status status = hansa_sync_match(message, names, tensors, count, &job.matched);
    if (status == HANSA_OK)
        status = apply(&job, is_due, position, written);
    hansa_sync_targets_free(&job.matched);
    hansa_crew_free(&job.crew);
    free(job.pieces);
    free(job.old_values);
    return status;
}
