#include "folder/transfer.h"

#include <inttypes.h>

typedef struct folder_job {
    path_call *call;
    treatment *how;
    const char *out_path;
    tree input;
    transaction change;
} folder_job;

static file_fate fate_of(const folder_job *job, const tree_entry *entry) {
    return entry_is_folder(entry) ? FILE_IS_COPIED : job->how->fate_of(job->how, entry);
}

static hansa_status name_output(const folder_job *job, const tree_entry *entry, path_text *name) {
    direction way = job->how->direction;
    if (fate_of(job, entry) != FILE_IS_TREATED)
        return hansa_print_path(name, "%s", entry->relative);
    return hansa_name_as(entry->relative,
                         way == REWRITING ? hansa_has_archive_name(job->out_path) : way == COMPRESSING, name);
}

/* Only the root and links can lead anywhere new. */
static hansa_status check_apart(const folder_job *job) {
    path_text out;
    TRY(hansa_resolve_path(job->out_path, &out));
    for (size_t i = 0; i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        path_text own;
        if (i && !entry->is_link)
            continue;
        TRY(hansa_resolve_path(entry->path, &own));
        if (entry_is_folder(entry) && hansa_lies_within(out.text, own.text))
            return FAIL_AT(job->out_path, HANSA_ERROR_INVALID_ARGUMENT,
                           "the output would lie inside the input");
        if (hansa_lies_within(own.text, out.text))
            return FAIL_AT(entry->path, HANSA_ERROR_INVALID_ARGUMENT, "this lies inside the output folder");
    }
    return HANSA_OK;
}

static uint64_t size_to_read(const folder_job *job) {
    uint64_t size = 0;
    for (size_t i = 0; i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        size += entry_is_folder(entry) || fate_of(job, entry) == FILE_IS_LEFT_OUT ? 0 : entry->facts.size;
    }
    return size;
}

static hansa_status stage_open_file(folder_job *job, const tree_entry *entry, const char *name,
                                    input_file *input) {
    path_text final;
    output_file output;
    TRY(hansa_join_path(job->out_path, name, &final));
    if (!input->is_named_file)
        return FAIL_FILE(entry->path, EIO, "it changed while it was being read");
    TRY(hansa_stage_file(&job->change, name, &input->facts, &output));
    return hansa_run_staged_job(
        job->how, &job->change,
        &(file_job){job->call, entry, fate_of(job, entry), input, &output, final.text});
}

static hansa_status stage_file(folder_job *job, const tree_entry *entry, const char *name) {
    input_file input;
    hansa_status status = hansa_input_open(job->call, entry->path, &input);
    if (status == HANSA_OK)
        status = stage_open_file(job, entry, name, &input);
    hansa_input_close(&input);
    return status;
}

static hansa_status stage_entries(folder_job *job, bool last_ones) {
    for (size_t i = 0; i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        file_fate fate = fate_of(job, entry);
        path_text name;
        if (fate == FILE_IS_LEFT_OUT || (fate == FILE_IS_TREATED_LAST) != last_ones)
            continue;
        TRY(name_output(job, entry, &name));
        hansa_status status = entry_is_folder(entry)
                                  ? hansa_stage_folder(&job->change, name.text, entry->facts.permissions)
                                  : stage_file(job, entry, name.text);
        if (status == HANSA_ERROR_EXISTS)
            return FAIL_AT(entry->path, status, "both this and another file would become '%s'",
                           hansa_printable(hansa_last_path()).text);
        TRY(status);
    }
    return HANSA_OK;
}

/* Only what was listed is removed, so a file that appears meanwhile stays, with its folder. Sets `linked` to
 * the bytes that stay because they were reached through links. */
static hansa_status retire_entries(folder_job *job, uint64_t *linked) {
    for (size_t i = 0; i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        if (!entry->is_behind_link)
            TRY(hansa_retire(&job->change, entry->path, &entry->facts, entry->is_link));
        if ((entry->is_link || entry->is_behind_link) && !entry_is_folder(entry))
            *linked += entry->facts.size;
    }
    return HANSA_OK;
}

static hansa_status warn_of_other_weights(const folder_job *job) {
    tree present;
    hansa_status status = hansa_walk(job->call, job->out_path, &present);
    for (size_t i = 0; status == HANSA_OK && i < present.count; i++) {
        const tree_entry *entry = &present.entries[i];
        path_text staged;
        file_facts facts;
        if (entry_holds_weights(entry) &&
            (status = hansa_join_path(job->change.stage.text, entry->relative, &staged)) == HANSA_OK &&
            (status = hansa_look_up(staged.text, false, &facts)) == HANSA_OK && facts.kind == IS_MISSING)
            hansa_warn(job->call, entry->path,
                       "this is not part of the input, and stays beside the new files");
    }
    hansa_tree_free(&present);
    return status;
}

static hansa_status write_folder(folder_job *job) {
    uint64_t linked = 0;
    if (call_has(job->call, HANSA_PATH_REMOVE))
        TRY(retire_entries(job, &linked));
    TRY(hansa_begin_input(job->call, size_to_read(job)));
    TRY(stage_entries(job, false));
    TRY(stage_entries(job, true));
    if (job->change.replaced.kind == IS_FOLDER)
        TRY(warn_of_other_weights(job));
    TRY(hansa_transaction_commit(&job->change));
    if (linked)
        hansa_warn(job->call, job->input.entries[0].path,
                   "links were removed, but not the %" PRIu64 " bytes that they pointed to", linked);
    return HANSA_OK;
}

static hansa_status transfer_tree(folder_job *job, const char *path) {
    TRY(hansa_walk(job->call, path, &job->input));
    TRY(hansa_check_tree(&job->input));
    TRY(check_apart(job));
    TRY(job->how->plan_folder(job->how, job->call, &job->input));
    if (job->input.has_partial_output)
        hansa_warn(job->call, path, "leaving out " PARTIAL_PREFIX "*, the unfinished output of another run");
    hansa_status status = hansa_transaction_begin(
        &(transaction_plan){job->call, job->out_path, true, true, job->call->base}, &job->change);
    if (status == HANSA_OK)
        status = write_folder(job);
    hansa_transaction_end(&job->change);
    return status;
}

hansa_status hansa_transfer_folder(path_call *call, treatment *how, const char *path, const char *out_path) {
    if (hansa_names_stream(call, out_path))
        return FAIL_AT(path, HANSA_ERROR_INVALID_ARGUMENT, "a folder cannot be written to standard output");
    folder_job job = {.call = call, .how = how, .out_path = out_path};
    hansa_status status = transfer_tree(&job, path);
    hansa_tree_free(&job.input);
    return status;
}
