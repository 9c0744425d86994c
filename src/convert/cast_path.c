/* Casting a file or a folder: the shards are converted, and then the files that describe them are
 * rewritten. */
#include "convert/config.h"
#include "convert/results.h"
#include "convert/target.h"
#include "core/json.h"
#include "folder/shards.h"
#include "folder/transfer.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

typedef struct shard {
    const tree_entry *entry;
    input_file input;
    size_t first_result, end_result;
} shard;

/* What one folder of the input holds. A weight's scales may lie in any of its shards. */
typedef struct model_folder {
    bool has_shards;
    json_t *config;   /* NULL if it has none */
    json_t *contents; /* NULL unless it has an index; as hansa_rewrite_shard_index() takes them */
} model_folder;

typedef struct cast_run {
    treatment treatment;
    cast_target target;
    result_list results;
    shard *shards;
    size_t shard_count;
    model_folder *folders; /* by the numbers of the tree's entries */
    size_t entry_count;
} cast_run;

static bool is_shard(const tree_entry *entry) {
    return entry_holds_weights(entry) && !entry->is_redundant && hansa_has_safetensors_name(entry->path);
}

static bool is_config(const tree_entry *entry) {
    return strcmp(hansa_last_name(entry->path), CONFIG_NAME) == 0;
}

/* Weights of another format would stay as they are, beside a config that says otherwise. */
static file_fate fate_of(const treatment *own, const tree_entry *entry) {
    if (entry_holds_weights(entry) && entry->role != ROLE_NUMBERS)
        return is_shard(entry) ? FILE_IS_TREATED : FILE_IS_LEFT_OUT;
    bool describes_shards =
        !entry_is_folder(entry) && ((const cast_run *)own)->folders[entry->parent].has_shards &&
        (is_config(entry) ||
         (hansa_has_index_name(entry->path) && strstr(hansa_last_name(entry->path), ".safetensors.")));
    return describes_shards ? FILE_IS_TREATED_LAST : FILE_IS_COPIED;
}

static hansa_status list_with_base(path_call *call, input_file *input) {
    TRY(hansa_input_list(call, input));
    return hansa_blame_path(hansa_advise(call, hansa_model_set_base(input->model, call->base)), input->path);
}

static hansa_status add_shard(cast_run *run, path_call *call, const tree_entry *entry) {
    shard *added = &run->shards[run->shard_count];
    added->entry = entry;
    run->folders[entry->parent].has_shards = true;
    TRY(hansa_input_open_among(call, entry->path, &entry->facts, run->shard_count++, &added->input));
    return list_with_base(call, &added->input);
}

/* So that a flaw in one is found before the work, not after it. */
static hansa_status read_description(model_folder *folder, const tree_entry *entry) {
    if (is_config(entry))
        return hansa_read_json_file(entry->path, &folder->config);
    if (!folder->contents && !(folder->contents = json_object()))
        return FAIL_MEMORY("the index of shards");
    shard_index index;
    hansa_status status = hansa_read_shard_index(entry->path, &index);
    hansa_shard_index_free(&index);
    return status;
}

static hansa_status plan_folder(treatment *own, path_call *call, const tree *found) {
    cast_run *run = (cast_run *)own;
    run->shards = calloc(found->count, sizeof *run->shards);
    run->folders = calloc(found->count, sizeof *run->folders);
    if (!run->shards || !run->folders)
        return FAIL_MEMORY("the list of shards");
    run->entry_count = found->count;
    for (size_t i = 0; i < found->count; i++)
        if (is_shard(&found->entries[i]))
            TRY(add_shard(run, call, &found->entries[i]));
    if (!run->shard_count)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this folder holds no safetensors file, or archive of one");
    for (size_t i = 0; i < found->count; i++) {
        const tree_entry *entry = &found->entries[i];
        bool is_unread = entry->role == ROLE_LINK && (fate_of(own, entry) == FILE_IS_TREATED_LAST ||
                                                      hansa_has_safetensors_name(entry->path));
        if (is_unread)
            return FAIL_AT(entry->path, HANSA_ERROR_INVALID_ARGUMENT,
                           "a cast must rewrite this, but it is a link that leads out of the folder; put a "
                           "copy in its place");
        if (fate_of(own, entry) == FILE_IS_TREATED_LAST)
            TRY(read_description(&run->folders[entry->parent], entry));
        if (fate_of(own, entry) == FILE_IS_LEFT_OUT && !entry->is_redundant)
            hansa_warn(call, entry->path, "leaving this out, since only safetensors files can be cast");
    }
    return HANSA_OK;
}

/* The callbacks of a conversion cannot fail it, so they keep their failure for the end. */
typedef struct conversion_job {
    cast_run *run;
    file_job *file;
    saved_error failure;
} conversion_job;

static void keep_failure(conversion_job *job, hansa_status status) {
    if (status != HANSA_OK)
        hansa_save_error(status, &job->failure);
}

static bool is_kept(void *user, const hansa_conversion *tensor) {
    conversion_job *job = user;
    bool keeps = false;
    keep_failure(
        job, hansa_target_keeps(&job->run->target, (hansa_text){tensor->name, tensor->name_size}, &keeps));
    return keeps;
}

static void note_result(void *user, const hansa_conversion *result) {
    conversion_job *job = user;
    keep_failure(job, hansa_add_result(&job->run->results, result));
}

static bool note_progress(void *user, const hansa_progress *progress) {
    const conversion_job *job = user;
    return job->failure.status == HANSA_OK && hansa_job_progress(job->file, progress);
}

static hansa_status advise(const cast_run *run, const path_call *call, hansa_status status) {
    if (status != HANSA_ERROR_NOT_FINITE)
        return status;
    if (run->target.scheme.scaling)
        return FAIL(status, "%s (%s leaves a tensor as it is)", hansa_last_error(),
                    hansa_option_name(call, "keep"));
    return FAIL(status, "%s (%s clips such values, and %s fits them into an 8-bit type)", hansa_last_error(),
                hansa_option_name(call, "saturate"), hansa_option_name(call, "scale"));
}

/* `options` has the shards and what the config says. */
static hansa_status convert_model(cast_run *run, file_job *file, const hansa_model *model,
                                  hansa_convert_options *options) {
    const hansa_scheme *scheme = &run->target.scheme;
    hansa_compress_options archive = {.struct_size = sizeof archive,
                                      .flags = file->call->options.flags & HANSA_COMPRESS_BEST};
    conversion_job job = {.run = run, .file = file};
    options->scheme = scheme->scaling ? scheme : NULL;
    options->dtype = scheme->dtype;
    options->saturate = run->target.saturate;
    options->compress = hansa_has_archive_name(file->out_path) ? &archive : NULL;
    options->keep = is_kept;
    options->report = note_result;
    options->progress = note_progress;
    options->user = &job;
    hansa_status status = hansa_model_convert(file->call->context, model, &file->output->sink, options);
    return job.failure.status == HANSA_OK ? advise(run, file->call, status)
                                          : hansa_restore_error(&job.failure);
}

/* A file in which only some scales are missing is refused. It cannot be known when all are. */
static hansa_status convert_lone_file(cast_run *run, file_job *file) {
    const input_file *input = file->input;
    TRY(list_with_base(file->call, file->input));
    bool has_narrow = false;
    bool has_scales = false;
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(input->model, i)); i++) {
        has_narrow |= strncmp(entry->dtype_name, "float8", strlen("float8")) == 0;
        has_scales |= strstr(entry->name, "scale") != NULL;
    }
    if (has_narrow && !has_scales && strstr(hansa_last_name(input->path), "-of-"))
        hansa_warn(
            file->call, input->path,
            "this shard has 8-bit floats and no scales; if those are in other shards, the result is wrong, "
            "so cast the folder");
    return convert_model(run, file, input->model, &(hansa_convert_options)HANSA_CONVERT_OPTIONS_INIT);
}

static hansa_status list_sizes(const hansa_model *model, const char *name, json_t *contents) {
    json_t *sizes = json_object();
    int failed = json_object_set_new_nocheck(contents, name, sizes);
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; !failed && (entry = hansa_model_get_entry(model, i)); i++)
        failed =
            json_object_setn_new(sizes, entry->name, entry->name_size, json_integer((json_int_t)entry->size));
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
    const model_folder *folder = &run->folders[file->entry->parent];
    const hansa_model **beside = malloc(run->shard_count * sizeof(hansa_model *));
    if (!beside)
        return FAIL_MEMORY("the list of shards");
    hansa_convert_options options = {.struct_size = sizeof options, .shards = beside};
    shard *own = run->shards;
    for (shard *each = run->shards; each < run->shards + run->shard_count; each++) {
        own = each->entry == file->entry ? each : own;
        if (each->entry->parent == file->entry->parent)
            beside[options.shard_count++] = each->input.model;
    }
    hansa_read_stored_scheme(folder->config, &options);
    own->first_result = result_count(&run->results);
    hansa_status status = convert_model(run, file, own->input.model, &options);
    own->end_result = result_count(&run->results);
    free(beside);
    TRY(status);
    TRY(hansa_input_check_unchanged(&own->input));
    return folder->contents ? note_contents(file, folder->contents) : HANSA_OK;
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

static hansa_status rewrite_config(const cast_run *run, json_t *config, const file_job *file) {
    model_results own = {malloc((result_count(&run->results) + 1) * sizeof(hansa_conversion *)), 0};
    if (!own.each)
        return FAIL_MEMORY("the config");
    for (const shard *each = run->shards; each < run->shards + run->shard_count; each++)
        for (size_t i = each->first_result;
             each->entry->parent == file->entry->parent && i < each->end_result; i++)
            own.each[own.count++] = &results_in(&run->results)[i];
    const char *misreading = NULL;
    hansa_status status = hansa_rewrite_config(&run->target.scheme, own, config, &misreading);
    free(own.each);
    TRY(status);
    if (misreading)
        hansa_warn(file->call, file->input->path, "do not load this with transformers: %s", misreading);
    return write_document(config, &file->output->sink);
}

static hansa_status treat(treatment *own, file_job *file) {
    cast_run *run = (cast_run *)own;
    if (!file->entry)
        return convert_lone_file(run, file);
    if (file->fate == FILE_IS_TREATED)
        return convert_shard(run, file);
    const model_folder *folder = &run->folders[file->entry->parent];
    return is_config(file->entry) ? rewrite_config(run, folder->config, file)
                                  : rewrite_index(folder->contents, file);
}

static void close_inputs(cast_run *run) {
    for (size_t i = 0; i < run->shard_count; i++)
        hansa_input_close(&run->shards[i].input);
    for (size_t i = 0; i < run->entry_count; i++) {
        json_decref(run->folders[i].config);
        json_decref(run->folders[i].contents);
    }
    free(run->shards);
    free(run->folders);
}

static hansa_status cast(path_call *call, cast_run *run, const char *input, const char *output,
                         const hansa_cast_target *target) {
    TRY(hansa_parse_target(call, target, &run->target));
    path_text tidy;
    TRY(hansa_tidy_path(output, &tidy));
    if (call_has(call, HANSA_COMPRESS_BEST) && !hansa_has_archive_name(tidy.text))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s needs an output that ends in " ARCHIVE_SUFFIX,
                    hansa_option_name(call, "best"));
    TRY(hansa_transfer_all(call, &run->treatment, &input, 1, output));
    bool any_converted = false;
    for (size_t i = 0; i < result_count(&run->results); i++)
        any_converted |= results_in(&run->results)[i].outcome == HANSA_CONVERTED;
    if (!any_converted && !call_has_failed(call))
        hansa_warn(call, hansa_names_stream(call, input) ? INPUT_STREAM_NAME : input,
                   "no tensor was converted");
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
    close_inputs(&run);
    status = hansa_call_end(&call, status);
    json_report text = {0};
    if (status == HANSA_OK && report)
        hansa_report_results(&run.results, &text);
    hansa_results_free(&run.results);
    hansa_target_free(&run.target);
    return hansa_report_finish(&text, status, report);
}
