/* The two treatments that lose nothing: weight files become archives, or come back from them. */
#include "folder/base_files.h"
#include "folder/transfer.h"
#include "model/compression.h"

#include <string.h>

enum { TRANSFER_FLAGS = HANSA_PATH_FORCE | HANSA_PATH_REMOVE | HANSA_PATH_SYNC | HANSA_PATH_STREAMS };

static file_fate fate_of(const treatment *own, const tree_entry *entry) {
    bool is_treated = own->direction == COMPRESSING
                          ? entry->role == ROLE_WEIGHTS || entry->role == ROLE_NUMBERS
                          : entry->role == ROLE_ARCHIVE;
    return is_treated ? FILE_IS_TREATED : FILE_IS_COPIED;
}

static hansa_status plan_folder(treatment *own, path_call *call, const tree *folder) {
    for (size_t i = 0; i < folder->count; i++)
        if (fate_of(own, &folder->entries[i]) == FILE_IS_TREATED)
            return HANSA_OK;
    hansa_warn(call, folder->entries[0].path, "this folder holds no %s",
               own->direction == COMPRESSING
                   ? "weight file that is not compressed already, so it is only copied"
                   : "archive, so it is only copied");
    return HANSA_OK;
}

/* Compressing goes by content alone, but such a name is a promise that the content should keep. */
static void check_safetensors_name(const file_job *job) {
    const input_file *input = job->input;
    hansa_model *model = NULL;
    if (hansa_has_safetensors_name(input->path) && !hansa_has_archive_name(input->path) &&
        hansa_model_open(job->call->context, input->source, &model) == HANSA_OK &&
        strcmp(hansa_model_get_info(model)->format, "safetensors") != 0)
        hansa_warn(job->call, input->path,
                   "despite its name this is not a safetensors file, and may be a failed download");
    hansa_model_close(model);
}

hansa_status hansa_compress_job(treatment *own, file_job *job) {
    (void)own;
    const path_call *call = job->call;
    check_safetensors_name(job);
    const char *stands_alone = hansa_reason_against_delta(call, &job->input->facts);
    if (stands_alone)
        hansa_warn(call, job->input->path, "%s, so it is stored whole, not as a delta", stands_alone);
    /* Only a name says that a file is meant to be a whole model. A cache has unfinished downloads too. */
    uint64_t raw = job->entry && job->entry->role == ROLE_NUMBERS ? HANSA_COMPRESS_RAW : 0;
    hansa_compress_options options = {
        .struct_size = sizeof options,
        .flags = raw | (call->options.flags & (HANSA_COMPRESS_RAW | HANSA_COMPRESS_BEST)),
        .progress = hansa_job_progress,
        .warning = hansa_job_warning,
        .user = job,
        .base = stands_alone ? NULL : call->base};
    return hansa_advise(call, hansa_compress_file(call->context, job->input->source,
                                                  (file_setting){.borrowed = job->borrowed},
                                                  &job->output->sink, &options));
}

hansa_status hansa_restore_file(treatment *own, file_job *job) {
    (void)own;
    const path_call *call = job->call;
    hansa_decompress_options options = {sizeof options, hansa_job_progress, job, call->base};
    hansa_status status = hansa_decompress_stream(call->context, job->input->source,
                                                  job->output ? &job->output->sink : NULL, &options);
    if (status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_TRUNCATED)
        return FAIL(status, "%s; copy or download the archive again", hansa_last_error());
    return hansa_advise(call, status);
}

static hansa_status transfer(hansa_context *context, treatment how, uint64_t flags, const char *const *inputs,
                             size_t count, const char *output, const hansa_path_options *options) {
    path_call call;
    hansa_status status = hansa_call_begin(context, options, TRANSFER_FLAGS | flags, &call);
    if (status == HANSA_OK)
        status = hansa_transfer_all(&call, &how, inputs, count, output);
    return hansa_call_end(&call, status);
}

hansa_status hansa_compress_paths(hansa_context *context, const char *const *inputs, size_t count,
                                  const char *output, const hansa_path_options *options) {
    return transfer(context, (treatment){COMPRESSING, plan_folder, fate_of, hansa_compress_job},
                    HANSA_COMPRESS_RAW | HANSA_COMPRESS_BEST | HANSA_PATH_SHARE, inputs, count, output,
                    options);
}

hansa_status hansa_decompress_paths(hansa_context *context, const char *const *inputs, size_t count,
                                    const char *output, const hansa_path_options *options) {
    return transfer(context, (treatment){RESTORING, plan_folder, fate_of, hansa_restore_file}, 0, inputs,
                    count, output, options);
}
