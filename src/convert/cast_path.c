/* Casting a file or a folder: all is decided first, then the shards are converted, and then the files that
 * describe them are rewritten. */
#include "convert/config.h"
#include "convert/convert.h"
#include "convert/loaders.h"
#include "convert/results.h"
#include "core/json.h"
#include "folder/shards.h"
#include "io/file.h"

#include <stdlib.h>

typedef struct cast_run {
    treatment treatment;
    cast_target target;
    const tree_entry *entries; /* of a folder */
    model_set models;
    result_list results;
    file_job *file;      /* that is being converted */
    saved_error failure; /* the callbacks of a conversion cannot fail it, so they keep theirs for the end */
} cast_run;

static bool has_other_weights(const tree_entry *entry) {
    return entry_holds_weights(entry) && entry->role != ROLE_NUMBERS &&
           !hansa_has_safetensors_name(entry->path);
}

static file_fate fate_of(const treatment *own, const tree_entry *entry) {
    const cast_run *run = (const cast_run *)own;
    const model_set *models = &run->models;
    const model_folder *folder = &models->folders[entry->parent];
    if (hansa_is_shard(entry))
        return FILE_IS_TREATED;
    if (folder->has_shards && (hansa_is_config(entry) || hansa_is_shard_index(entry)))
        return hansa_is_left_over(models, run->entries, entry) ? FILE_IS_LEFT_OUT : FILE_IS_TREATED_LAST;
    if (folder->has_shards && hansa_is_side_file(folder->settings, hansa_last_name(entry->path)))
        return FILE_IS_LEFT_OUT;
    /* Such weights would stay as they are, beside a config that says otherwise. */
    if ((has_other_weights(entry) || hansa_has_index_name(entry->path)) && hansa_is_stale_copy(models, entry))
        return FILE_IS_LEFT_OUT;
    return entry->role == ROLE_ARCHIVE ? FILE_IS_TREATED : FILE_IS_COPIED;
}

static void keep_failure(cast_run *run, hansa_status status) {
    if (status != HANSA_OK)
        hansa_save_error(status, &run->failure);
}

static bool is_kept(void *user, const hansa_conversion *tensor) {
    cast_run *run = user;
    bool keeps = false;
    keep_failure(run,
                 hansa_target_keeps(&run->target, (hansa_text){tensor->name, tensor->name_size}, &keeps));
    return keeps;
}

static void note_result(void *user, const hansa_conversion *result) {
    cast_run *run = user;
    keep_failure(run, hansa_add_result(&run->results, result));
    keep_failure(run, hansa_check_not_wiped_out(run->file->call, &run->target, &run->models, result));
}

static bool note_progress(void *user, const hansa_progress *progress) {
    const cast_run *run = user;
    return run->failure.status == HANSA_OK && hansa_job_progress(run->file, progress);
}

static hansa_convert_options options_of(cast_run *run) {
    const hansa_scheme *scheme = &run->target.scheme;
    return (hansa_convert_options){.struct_size = sizeof(hansa_convert_options),
                                   .scheme = scheme->scaling ? scheme : NULL,
                                   .dtype = scheme->dtype,
                                   .saturate = run->target.saturate,
                                   .keep = is_kept,
                                   .report = note_result,
                                   .progress = note_progress,
                                   .user = run};
}

static hansa_status decide(cast_run *run, const path_call *call) {
    hansa_convert_options options = options_of(run);
    TRY(hansa_check_conversion(&options));
    hansa_status status = hansa_decide_cast(call, &run->target, &options, &run->models);
    return run->failure.status == HANSA_OK ? status : hansa_restore_error(&run->failure);
}

static hansa_status plan_folder(treatment *own, path_call *call, const tree *found) {
    cast_run *run = (cast_run *)own;
    run->entries = found->entries;
    TRY(hansa_find_parts(call, found, &run->models));
    TRY(decide(run, call));
    for (const tree_entry *entry = found->entries; entry < found->entries + found->count; entry++)
        if (has_other_weights(entry) && !entry->is_redundant)
            hansa_warn(call, entry->path, "%s, since only safetensors files can be cast",
                       fate_of(own, entry) == FILE_IS_LEFT_OUT ? "leaving this out"
                                                               : "copying this as it is");
    return HANSA_OK;
}

static hansa_status advise(const cast_run *run, const path_call *call, hansa_status status) {
    if (status != HANSA_ERROR_NOT_FINITE)
        return status;
    if (run->target.scheme.scaling)
        return FAIL(status, "%s; to leave this tensor as it is, name it with %s", hansa_last_cause(),
                    hansa_option_name(call, "keep"));
    return FAIL(status, "%s; use %s to clip such values, or for an 8-bit type %s to fit them into its range",
                hansa_last_cause(), hansa_option_name(call, "saturate"), hansa_option_name(call, "scale"));
}

static hansa_status convert_file(cast_run *run, file_job *file, inventory *list, size_t place) {
    hansa_compress_options archive = {.struct_size = sizeof archive,
                                      .flags = file->call->options.flags & HANSA_COMPRESS_BEST};
    hansa_convert_options options = options_of(run);
    options.compress = hansa_has_archive_name(file->out_path) ? &archive : NULL;
    model_file *input = &list->files[place];
    for (const weight *each = input->first; each < input->end; each++)
        if (each->use == IS_DROPPED)
            TRY(hansa_add_dropped(&run->results, each->name));
    uint64_t size = 0;
    run->file = file;
    hansa_status status = hansa_write_converted(list, input, &options, &file->output->sink, &size);
    run->results.size_before += input->model->info.size;
    run->results.size_after += size;
    return run->failure.status == HANSA_OK ? advise(run, file->call, status)
                                           : hansa_restore_error(&run->failure);
}

static hansa_status convert_lone_file(cast_run *run, file_job *file) {
    TRY(hansa_part_of_file(file->call, file->input, &run->models));
    TRY(decide(run, file->call));
    return convert_file(run, file, &run->models.parts->list, 0);
}

static hansa_status list_sizes(const hansa_model *model, const char *name, json_t *contents) {
    json_t *sizes = json_array();
    int failed = json_object_set_new_nocheck(contents, name, sizes);
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; !failed && (entry = hansa_model_get_entry(model, i)); i++)
        failed = json_array_append_new(
            sizes, json_pack("[s%, I]", entry->name, entry->name_size, (json_int_t)entry->size));
    return failed ? FAIL_MEMORY("the index of shards") : HANSA_OK;
}

static hansa_status note_contents(const file_job *file, json_t *contents) {
    path_text name;
    input_file written = {.path = file->out_path};
    TRY(hansa_name_as(hansa_last_name(file->input->path), false, &name));
    TRY(hansa_source_of_written(file->output->fd, file->output->sink.size, &written.source));
    hansa_status status = hansa_input_list(file->call, &written);
    if (status == HANSA_OK)
        status = list_sizes(written.model, name.text, contents);
    hansa_input_close(&written);
    return status;
}

static hansa_status convert_shard(cast_run *run, file_job *file) {
    const shard *own = &run->models.shards[file->entry - run->entries];
    model_part *part = &run->models.parts[own->part];
    TRY(convert_file(run, file, &part->list, own->place));
    TRY(hansa_input_check_unchanged(&own->input));
    return part->is_indexed ? note_contents(file, part->folder->contents) : HANSA_OK;
}

static hansa_status write_document(const json_t *document, hansa_sink *sink) {
    buffer text = {0};
    hansa_status status = hansa_json_write_document(document, &text);
    if (status == HANSA_OK)
        status = hansa_sink_write(sink, text.data, text.size);
    hansa_buffer_free(&text);
    return status;
}

static hansa_status rewrite_index(const json_t *contents, const file_job *file) {
    shard_index index;
    hansa_status status = hansa_read_shard_index(file->input->path, &index);
    if (status == HANSA_OK)
        status = hansa_rewrite_shard_index(&index, contents);
    if (status == HANSA_OK)
        status = write_document(index.document, &file->output->sink);
    hansa_shard_index_free(&index);
    return status;
}

static hansa_status rewrite_config(const cast_run *run, const model_folder *folder, const file_job *file) {
    const model_set *models = &run->models;
    const inventory **lists = malloc(models->part_count * sizeof(inventory *));
    if (!lists)
        return FAIL_MEMORY("the config");
    described_models described = {&folder->kind, lists, 0};
    for (const model_part *part = models->parts; part < models->parts + models->part_count; part++)
        if (part->folder == folder && is_described(part))
            lists[described.count++] = &part->list;
    hansa_status status = hansa_rewrite_config(&run->target.scheme, described, folder->config);
    free(lists);
    return status == HANSA_OK ? write_document(folder->config, &file->output->sink) : status;
}

static hansa_status treat(treatment *own, file_job *file) {
    cast_run *run = (cast_run *)own;
    if (!file->entry)
        return convert_lone_file(run, file);
    if (hansa_is_shard(file->entry))
        return convert_shard(run, file);
    if (file->fate == FILE_IS_TREATED)
        return hansa_has_archive_name(file->out_path)
                   ? hansa_pour(file->call, file->input->source, &file->output->sink, true)
                   : hansa_restore_file(own, file);
    const model_folder *folder = &run->models.folders[file->entry->parent];
    return hansa_is_config(file->entry) ? rewrite_config(run, folder, file)
                                        : rewrite_index(folder->contents, file);
}

static hansa_status cast(path_call *call, cast_run *run, const char *input, const char *output,
                         const hansa_cast_target *target) {
    TRY(hansa_parse_target(call, target, &run->target));
    path_text tidy;
    TRY(hansa_tidy_path(output, &tidy));
    if (call_has(call, HANSA_COMPRESS_BEST) && !hansa_has_archive_name(tidy.text))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is a way to compress, so it needs an output that ends in " ARCHIVE_SUFFIX,
                    hansa_option_name(call, "best"));
    TRY(hansa_transfer_all(call, &run->treatment, &input, 1, output));
    bool any_converted = false;
    for (size_t i = 0; i < result_count(&run->results); i++)
        any_converted |= results_in(&run->results)[i].outcome == HANSA_CONVERTED;
    if (!any_converted && !call_has_failed(call))
        hansa_warn(call, hansa_names_stream(call, input) ? INPUT_STREAM_NAME : input,
                   "no tensor was converted; the report says why each was kept");
    return HANSA_OK;
}

hansa_status hansa_cast_path(hansa_context *context, const char *input, const char *output,
                             const hansa_cast_target *target, const hansa_path_options *options,
                             hansa_sink *report) {
    REQUIRE_POINTER(input);
    REQUIRE_POINTER(output);
    path_call call;
    cast_run run = {.treatment = {REWRITING, plan_folder, fate_of, treat}};
    hansa_status status = hansa_call_begin(
        context, options, HANSA_COMPRESS_BEST | HANSA_PATH_FORCE | HANSA_PATH_SYNC | HANSA_PATH_STREAMS,
        &call);
    if (status == HANSA_OK)
        status = cast(&call, &run, input, output, target);
    hansa_model_set_free(&run.models);
    status = hansa_call_end(&call, status);
    json_report text = {0};
    if (status == HANSA_OK && report)
        hansa_report_results(&run.results, &text);
    hansa_results_free(&run.results);
    hansa_target_free(&run.target);
    return hansa_report_finish(&text, status, report);
}
