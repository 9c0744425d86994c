#include "folder/folder_plan.h"

#include "core/bytes.h"
#include "folder/base_files.h"
#include "folder/borrowers.h"
#include "folder/sharing.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_read(const folder_step *step) {
    return step->name && step->entry->facts.kind == IS_FILE && step->kind != LISTED_LINK;
}

static int by_identity(const void *a, const void *b) {
    return compare_identities(*(const file_facts *const *)a, *(const file_facts *const *)b);
}

static hansa_status measure_input(const folder_plan *plan) {
    const file_facts **files = malloc(plan->input.found.count * sizeof(file_facts *));
    if (!files)
        return FAIL_MEMORY("the list of files");
    size_t count = 0;
    uint64_t total = 0;
    for (const folder_step *step = plan->steps; step < plan->steps + plan->input.found.count; step++) {
        if (is_read(step) || step->entry->is_redundant)
            files[count++] = &step->entry->facts;
        total += is_read(step) && !step->is_reused ? step->entry->facts.size : 0;
    }
    qsort(files, count, sizeof(file_facts *), by_identity);
    for (size_t i = 0; i < count; i++)
        plan->call->input_room += i && same_file(files[i - 1], files[i]) ? 0 : files[i]->room;
    free(files);
    return hansa_begin_input(plan->call, total);
}

static hansa_status stage_open_file(folder_plan *plan, const folder_step *step, input_file *input,
                                    file_digest *digest) {
    path_text final;
    output_file output;
    TRY(hansa_join_path(plan->out_path, step->name, &final));
    /* It was chosen, and any link to it allowed, for what it was then. Others borrow what it held then. */
    if (!(step->shared ? same_version : same_file)(&input->facts, &step->entry->facts))
        return FAIL_FILE(input->path, EIO,
                         "it changed while it was being read; try again when nothing writes to it");
    TRY(hansa_place_as_known(plan, step, input->source));
    TRY(hansa_stage_file(&plan->change, step->name, &input->facts, &output));
    file_job job = {plan->call,
                    step->entry,
                    step->fate,
                    input,
                    &output,
                    final.text,
                    plan->gives_manifest ? digest : NULL,
                    .borrowed = step->shared ? &step->shared->borrowed : NULL};
    return hansa_run_staged_job(plan->how, &plan->change, &job);
}

static hansa_status stage_file(folder_plan *plan, const folder_step *step, file_digest *digest) {
    input_file input;
    hansa_status status = hansa_input_open(plan->call, step->entry->path, &input);
    if (status == HANSA_OK)
        status = stage_open_file(plan, step, &input, digest);
    hansa_input_close(&input);
    return status;
}

static hansa_status stage_link(folder_plan *plan, const folder_step *step, file_digest *digest) {
    path_text text;
    TRY(hansa_step_link_text(plan, step, &text));
    *digest = hansa_digest_link(text.text);
    return hansa_stage_link(&plan->change, step->name, text.text);
}

hansa_status hansa_stage_manifest(transaction *change, manifest *listing, const file_facts *folder) {
    path_text final;
    output_file output;
    TRY(hansa_join_path(change->target.text, MANIFEST_NAME, &final));
    /* Whoever may list the folder may read it. */
    file_facts like = *folder;
    like.permissions &= 0666;
    like.permissions |= 0600;
    TRY(hansa_stage_file(change, MANIFEST_NAME, &like, &output));
    hansa_status status = hansa_manifest_write(listing, &output.sink);
    if (status == HANSA_OK)
        status = hansa_sync_staged(change, &output);
    change->plan.call->output_room += output.sink.size;
    return hansa_blame_path(hansa_close_staged(&output, status), final.text);
}

static hansa_status stage_step(folder_plan *plan, const folder_step *step) {
    if (entry_is_folder(step->entry))
        return hansa_stage_folder(&plan->change, step->name, step->entry->facts.permissions);
    file_digest digest = {.kind = step->kind};
    TRY((step->kind == LISTED_LINK ? stage_link : stage_file)(plan, step, &digest));
    bool is_listed = plan->gives_manifest && !step->is_unlisted;
    return is_listed ? hansa_manifest_add(&plan->listing, step->name, digest) : HANSA_OK;
}

/* A shared archive follows its lenders, so that it can be read back. */
static hansa_status stage_all(folder_plan *plan, const sharing *shares) {
    for (int last_ones = 0; last_ones < 2; last_ones++)
        for (const folder_step *step = plan->steps; step < plan->steps + plan->input.found.count; step++)
            if (step->name && !step->is_reused && !step->shared &&
                (step->fate == FILE_IS_TREATED_LAST) == last_ones)
                TRY(stage_step(plan, step));
    for (size_t i = 0; i < shares->count; i++)
        if (shares->files[i].is_written)
            TRY(stage_step(plan, shares->files[i].step));
    return plan->gives_manifest
               ? hansa_stage_manifest(&plan->change, &plan->listing, &plan->input.found.entries[0].facts)
               : HANSA_OK;
}

static hansa_status stage_with_shares(folder_plan *plan) {
    path_call *call = plan->call;
    sharing shares = {0};
    hansa_status status = call_has(call, HANSA_PATH_SHARE) ? hansa_plan_sharing(plan, &shares) : HANSA_OK;
    if (status == HANSA_OK)
        status = stage_all(plan, &shares);
    plan->change.builds_on_old = shares.builds_on_old;
    hansa_sharing_free(&shares);
    bool may_advise =
        plan->how->direction == COMPRESSING && !call_has(call, HANSA_PATH_SHARE) && call->options.result;
    return status == HANSA_OK && may_advise ? hansa_estimate_sharing(plan, &call->repeated_size) : status;
}

static hansa_status write_folder(folder_plan *plan) {
    path_call *call = plan->call;
    uint64_t linked_size = 0;
    if (transaction_merges(&plan->change))
        TRY(hansa_plan_merge(plan));
    if (call_has(call, HANSA_PATH_REMOVE))
        TRY(hansa_plan_removal(plan, &linked_size));
    TRY(hansa_check_none_is_needed(&plan->change));
    TRY(measure_input(plan));
    TRY(stage_with_shares(plan));
    if (plan->how->direction == COMPRESSING)
        TRY(hansa_need_base(&plan->change, call->base));
    TRY(hansa_transaction_commit(&plan->change));
    if (linked_size)
        hansa_warn(call, plan->input.found.entries[0].path,
                   "links were removed, but not the %" PRIu64 " bytes that they pointed to", linked_size);
    return HANSA_OK;
}

hansa_status hansa_transfer_folder(path_call *call, treatment *how, const char *path, const char *out_path) {
    if (hansa_names_stream(call, out_path))
        return FAIL_AT(path, HANSA_ERROR_INVALID_ARGUMENT,
                       "a folder cannot be written to standard output; name an output folder");
    folder_plan plan = {.call = call, .how = how, .out_path = out_path};
    hansa_status status = hansa_plan_folder(&plan, path);
    if (status == HANSA_OK) {
        status = hansa_transaction_begin(
            &(transaction_plan){call, out_path, true, true, call->base, .input_folder = path}, &plan.change);
        if (status == HANSA_OK)
            status = write_folder(&plan);
        hansa_transaction_end(&plan.change);
    }
    hansa_folder_plan_free(&plan);
    return status;
}
