#include "folder/transfer.h"

#include "archive/borrowing.h"
#include "folder/base_files.h"
#include "folder/borrowers.h"
#include "folder/compare.h"
#include "folder/links.h"
#include "folder/output.h"
#include "folder/trainer_files.h"
#include "io/file.h"

bool hansa_job_progress(void *user, const hansa_progress *progress) {
    const file_job *job = user;
    return hansa_note_progress(job->call, progress->read, progress->written) == HANSA_OK;
}

void hansa_job_warning(void *user, const char *message) {
    const file_job *job = user;
    hansa_warn(job->call, job->input->path, "%s", message);
}

hansa_status hansa_run_job(treatment *how, file_job *job) {
    path_call *call = job->call;
    const input_file *input = job->input;
    TRY(hansa_note_progress(call, 0, 0));
    hansa_status status = job->fate == FILE_IS_COPIED
                              ? hansa_pour(call, input->source, &job->output->sink, true)
                              : how->treat(how, job);
    TRY(hansa_blame_path(status, job->output && job->output->has_failed ? job->out_path : input->path));
    TRY(hansa_input_check_unchanged(input));
    call->done.read =
        source_can_seek(input->source) ? call->done.read + input->source->size : call->latest.read;
    call->done.written = job->output ? call->done.written + job->output->sink.size : call->latest.written;
    call->output_room += job->output ? job->output->sink.size : 0;
    return hansa_note_progress(call, 0, 0);
}

static hansa_status prove(const treatment *how, const file_job *job, hansa_source *written) {
    bool is_treated = job->fate != FILE_IS_COPIED;
    hansa_source *input = job->input->source;
    hansa_status status = is_treated && how->direction == RESTORING
                              ? hansa_compare_sources(job->call, written, input, job->input->path, true)
                              : hansa_compare_sources(job->call, input, written, job->out_path, is_treated);
    if (status == HANSA_OK || status == HANSA_ERROR_CANCELLED)
        return status;
    return FAIL(status, "the output did not read back as it was written, so the input is kept: %s",
                hansa_last_cause());
}

/* Its lenders are staged too, or else are in the target already. */
static hansa_status place_in_stage(const transaction *change, const char *name, hansa_source *written) {
    path_text stage;
    path_text target;
    path_text path;
    TRY(hansa_resolve_path(change->stage.text, &stage));
    TRY(hansa_resolve_path(change->target.text, &target));
    TRY(hansa_join_path(stage.text, name, &path));
    return hansa_source_set_place(written, (file_place){path.text, stage.text, target.text});
}

static hansa_status read_back(const treatment *how, const transaction *change, const file_job *job) {
    hansa_source *written = NULL;
    TRY(hansa_source_of_written(job->output->fd, staged_facts(change, job->output)->size, &written));
    const char *name = job->borrowed ? job->borrowed->own_name : job->staged_name;
    hansa_status status = name ? place_in_stage(change, name, written) : HANSA_OK;
    if (status == HANSA_OK && call_has(job->call, HANSA_PATH_REMOVE))
        status = prove(how, job, written);
    if (status == HANSA_OK && job->digest)
        status = hansa_digest_source(job->call, written, job->digest->kind, job->digest);
    hansa_source_close(written);
    return status;
}

static hansa_status finish_staged(treatment *how, transaction *change, file_job *job) {
    TRY(hansa_run_job(how, job));
    if (job->input->is_named_file && (job->fate == FILE_IS_COPIED || how->direction != REWRITING))
        hansa_os->copy_times(job->output->fd, &job->input->facts);
    TRY(hansa_sync_staged(change, job->output));
    return read_back(how, change, job);
}

hansa_status hansa_run_staged_job(treatment *how, transaction *change, file_job *job) {
    return hansa_blame_path(hansa_close_staged(job->output, finish_staged(how, change, job)), job->out_path);
}

static hansa_status write_through(treatment *how, file_job *job) {
    const path_call *call = job->call;
    if (call_has(call, HANSA_PATH_REMOVE))
        return FAIL_AT(job->out_path, HANSA_ERROR_INVALID_ARGUMENT,
                       "%s needs an output that is a regular file, since it reads the output back before it "
                       "deletes the input",
                       hansa_option_name(call, "remove"));
    if (how->direction != RESTORING && hansa_os->is_terminal(job->output->fd) &&
        !call_has(call, HANSA_PATH_FORCE))
        return FAIL_FILE(
            job->out_path, EINVAL,
            "this is a terminal, and the output is binary; redirect it, or use %s to write it anyway",
            hansa_option_name(call, "force"));
    return hansa_run_job(how, job);
}

static hansa_status plan_removal(transaction *change, const file_job *job, bool *removes_link) {
    const input_file *input = job->input;
    file_facts own;
    path_text cache = {""};
    TRY(hansa_look_up(input->path, false, &own));
    if (own.kind == IS_LINK)
        TRY(hansa_find_cache_of_link(input->path, &cache));
    if (*cache.text) {
        hansa_warn(job->call, input->path, CACHE_LINK_WARNING);
        return HANSA_OK;
    }
    *removes_link = own.kind == IS_LINK;
    return hansa_retire(change, input->path, &input->facts, *removes_link);
}

static hansa_status write_staged(treatment *how, transaction *change, file_job *job) {
    bool removes_link = false;
    if (call_has(job->call, HANSA_PATH_REMOVE))
        TRY(plan_removal(change, job, &removes_link));
    TRY(hansa_check_none_is_needed(change));
    TRY(hansa_run_staged_job(how, change, job));
    if (how->direction == COMPRESSING)
        TRY(hansa_need_base(change, job->call->base));
    TRY(hansa_transaction_commit(change));
    if (removes_link)
        hansa_warn(job->call, job->input->path,
                   "only the link was removed; the file that it pointed to is kept");
    return HANSA_OK;
}

static hansa_status transfer_open_file(path_call *call, treatment *how, input_file *input,
                                       const char *out_path) {
    if (call_has(call, HANSA_PATH_REMOVE) && !(input->is_named_file && source_can_seek(input->source)))
        return FAIL_AT(input->path, HANSA_ERROR_INVALID_ARGUMENT,
                       "%s deletes only regular files, and this is not one",
                       hansa_option_name(call, "remove"));
    if (how->direction == COMPRESSING && call_has(call, HANSA_PATH_REMOVE))
        TRY(hansa_check_state_may_go(input->path));
    if (how->direction == RESTORING)
        TRY(hansa_warn_of_compressed_state(call, out_path));
    if (how->direction != COMPRESSING && input->is_named_file)
        TRY(hansa_check_listed(input->path));
    if (call_has(call, HANSA_PATH_SHARE))
        hansa_warn(call, input->path,
                   "only the files of a folder can share tensors, so this one is compressed on its own");
    TRY(hansa_begin_input(call, input->source->size));
    lone_output output;
    hansa_status status = hansa_lone_output_begin(
        &(transaction_plan){.call = call, .target = out_path, .makes_parents = true, .base = call->base},
        input, &output);
    file_job job = {call, NULL, FILE_IS_TREATED, input, &output.file, .out_path = output.name};
    if (status == HANSA_OK)
        status = output.is_staged ? write_staged(how, &output.change, &job) : write_through(how, &job);
    hansa_lone_output_end(&output);
    call->input_room = input->is_named_file && input->facts.size ? input->facts.room : call->done.read;
    return status;
}

hansa_status hansa_transfer_file(path_call *call, treatment *how, const char *path, const char *out_path) {
    input_file input;
    hansa_status status = hansa_input_open(call, path, &input);
    if (status == HANSA_OK)
        status = transfer_open_file(call, how, &input, out_path);
    hansa_input_close(&input);
    return status;
}
