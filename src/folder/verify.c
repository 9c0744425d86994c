#include "folder/base_files.h"
#include "folder/report.h"
#include "folder/transfer.h"

typedef struct verification {
    path_call call;
    json_report report;
    size_t unchecked_count;
} verification;

/* A sound folder has no line of its own in the report. */
static hansa_status deliver(verification *own, const hansa_path_result *result) {
    if (result->status != HANSA_OK) {
        json_t *line = json_pack("{s:o, s:b, s:o}", "path", hansa_json_path(result->input), "ok", false,
                                 "error", hansa_json_path(hansa_last_error()));
        hansa_status status = hansa_deliver_result(&own->call, result);
        hansa_report_add(&own->report, NULL, line);
        return status;
    }
    if (!result->is_folder)
        hansa_report_add(&own->report, NULL,
                         json_pack("{s:o, s:b, s:I, s:I}", "path", hansa_json_path(result->input), "ok", true,
                                   "size", (json_int_t)result->written, "stored_size",
                                   (json_int_t)result->read));
    return hansa_deliver_result(&own->call, result);
}

static hansa_status check_archive(path_call *call, input_file *input, bool is_alone) {
    if (is_alone)
        TRY(hansa_begin_input(call, input->source->size));
    return hansa_run_job(&(treatment){.treat = hansa_restore_file},
                         &(file_job){.call = call, .fate = FILE_IS_TREATED, .input = input});
}

static hansa_status verify_file(verification *own, const char *path, bool is_alone) {
    path_call *call = &own->call;
    if (is_alone)
        call->done = (hansa_progress){0};
    hansa_progress before = call->done;
    input_file input;
    hansa_status status = hansa_input_open(call, path, &input);
    if (status == HANSA_OK)
        status = check_archive(call, &input, is_alone);
    hansa_input_close(&input);
    return deliver(own, &(hansa_path_result){.input = path,
                                             .status = status,
                                             .read = call->done.read - before.read,
                                             .written = call->done.written - before.written});
}

static bool is_archive(const tree_entry *entry) {
    return !entry_is_folder(entry) && hansa_has_archive_name(entry->path);
}

static hansa_status verify_tree(verification *own, const tree *found, hansa_path_result *result) {
    TRY(hansa_check_tree(found));
    uint64_t total = 0;
    for (size_t i = 0; i < found->count; i++) {
        const tree_entry *entry = &found->entries[i];
        result->file_count += !entry_is_folder(entry);
        result->unchecked_count += !entry_is_folder(entry) && !is_archive(entry);
        total += is_archive(entry) ? entry->facts.size : 0;
    }
    if (result->unchecked_count == result->file_count)
        return FAIL_AT(result->input, HANSA_ERROR_WRONG_FORMAT, "this folder holds no archive");
    own->unchecked_count += result->unchecked_count;
    TRY(hansa_begin_input(&own->call, total));
    for (size_t i = 0; i < found->count; i++)
        if (is_archive(&found->entries[i]))
            TRY(verify_file(own, found->entries[i].path, false));
    result->read = own->call.done.read;
    result->written = own->call.done.written;
    return HANSA_OK;
}

static hansa_status verify_path(verification *own, const char *path) {
    REQUIRE_POINTER(path);
    file_facts facts = {IS_MISSING};
    if (!hansa_names_stream(&own->call, path))
        TRY(hansa_look_up(path, true, &facts));
    if (facts.kind != IS_FOLDER)
        return verify_file(own, path, true);
    path_text root;
    tree found;
    TRY(hansa_tidy_path(path, &root));
    hansa_path_result result = {.input = root.text, .is_folder = true};
    result.status = hansa_walk(&own->call, root.text, &found);
    if (result.status == HANSA_OK)
        result.status = verify_tree(own, &found, &result);
    hansa_tree_free(&found);
    return deliver(own, &result);
}

static hansa_status verify_all(verification *own, const char *const *inputs, size_t count) {
    if (count)
        REQUIRE_POINTER(inputs);
    TRY(hansa_open_base(&own->call, NULL, 0));
    hansa_report_open_list(&own->report, "files");
    for (size_t i = 0; i < count; i++)
        TRY(verify_path(own, inputs[i]));
    hansa_report_close_list(&own->report);
    hansa_report_add(&own->report, "unchecked", json_integer((json_int_t)own->unchecked_count));
    hansa_report_add(&own->report, "ok", json_boolean(own->call.first_fault.status == HANSA_OK));
    return HANSA_OK;
}

hansa_status hansa_verify_paths(hansa_context *context, const char *const *inputs, size_t count,
                                const hansa_path_options *options, hansa_sink *report) {
    verification own = {0};
    hansa_status status =
        hansa_call_begin(context, options, HANSA_PATH_FORCE | HANSA_PATH_STREAMS, &own.call);
    if (status == HANSA_OK)
        status = verify_all(&own, inputs, count);
    return hansa_call_end(&own.call, hansa_report_finish(&own.report, status, report));
}
