#include "folder/base_files.h"
#include "folder/report.h"
#include "folder/shard_check.h"
#include "folder/transfer.h"

typedef struct verification {
    path_call call;
    json_report report;
    size_t unchecked_count, fault_count;
} verification;

static hansa_status deliver_fault(verification *own, hansa_status status, const char *path, bool is_folder) {
    kept_failure fault;
    hansa_keep_failure(hansa_blame_path(status, path), &fault);
    hansa_report_add(&own->report, NULL,
                     json_pack("{s:o, s:b, s:o}", "path", hansa_json_path(path), "ok", false, "error",
                               hansa_json_path(fault.cause.message)));
    own->fault_count++;
    return hansa_deliver_result(
        &own->call,
        &(hansa_path_result){.input = path, .status = hansa_repeat_failure(&fault), .is_folder = is_folder});
}

static hansa_status deliver_sound_file(verification *own, const char *path, uint64_t stored_size,
                                       uint64_t size) {
    hansa_report_add(&own->report, NULL,
                     json_pack("{s:o, s:b, s:I, s:I}", "path", hansa_json_path(path), "ok", true, "size",
                               (json_int_t)size, "stored_size", (json_int_t)stored_size));
    return hansa_deliver_result(&own->call,
                                &(hansa_path_result){.input = path, .read = stored_size, .written = size});
}

static hansa_status check_archive(path_call *call, input_file *input, const tree_entry *entry) {
    if (!entry)
        TRY(hansa_begin_input(call, input->source->size));
    TRY(hansa_run_job(&(treatment){.treat = hansa_restore_file},
                      &(file_job){.call = call, .fate = FILE_IS_TREATED, .input = input}));
    if (!entry)
        return input->is_named_file ? hansa_check_listed(input->path) : HANSA_OK;
    return entry->listed ? hansa_check_against(call, entry->path, entry->listed, false) : HANSA_OK;
}

/* `entry` is NULL for an archive on its own. */
static hansa_status verify_archive(verification *own, const char *path, const tree_entry *entry) {
    path_call *call = &own->call;
    if (!entry)
        call->done = (hansa_progress){0};
    hansa_progress before = call->done;
    input_file input;
    hansa_status status = hansa_input_open(call, path, &input);
    if (status == HANSA_OK)
        status = check_archive(call, &input, entry);
    hansa_input_close(&input);
    return status == HANSA_OK ? deliver_sound_file(own, path, call->done.read - before.read,
                                                   call->done.written - before.written)
                              : deliver_fault(own, status, path, false);
}

/* An archive that was only copied has its checksum in the manifest, and may need another base. */
static bool is_decoded(const tree_entry *entry) {
    return entry->role == ROLE_ARCHIVE || (entry->role == ROLE_COPIED_ARCHIVE && !entry->listed);
}

/* An archive's own check says more, and is followed by this one. */
static hansa_status note_difference(void *user, hansa_status status, const tree_entry *entry) {
    kept_failure fault;
    hansa_keep_failure(status, &fault);
    return entry && entry->role == ROLE_ARCHIVE ? HANSA_OK
                                                : deliver_fault(user, status, fault.path.text, false);
}

static hansa_status verify_tree(verification *own, survey *folder, hansa_path_result *result) {
    const tree *found = &folder->found;
    uint64_t total = 0;
    bool has_index = false;
    for (size_t i = 0; i < found->count; i++) {
        const tree_entry *entry = &found->entries[i];
        if (entry_holds_weights(entry) || entry->flaw == IS_FORBIDDEN)
            TRY(hansa_check_entry(entry));
        if (entry_is_folder(entry) || entry->role == ROLE_MANIFEST || entry->role == ROLE_LITTER ||
            (entry->role == ROLE_LINKED_BASE && !entry->listed))
            continue;
        result->file_count++;
        result->unchecked_count += !is_decoded(entry) && !entry->listed;
        total += is_decoded(entry) ? entry->facts.size : 0;
        has_index |= entry_is_index(entry);
    }
    own->unchecked_count += result->unchecked_count;
    size_t earlier_faults = own->fault_count;
    TRY(hansa_begin_input(&own->call, total));
    TRY(hansa_find_differences(folder, note_difference, own));
    for (size_t i = 0; i < found->count; i++) {
        const tree_entry *entry = &found->entries[i];
        if (is_decoded(entry))
            TRY(verify_archive(own, entry->path, entry));
        if (entry_is_index(entry))
            TRY(hansa_check_shards(folder, entry, note_difference, own));
        if (entry_holds_weights(entry) && hansa_has_checkpoint_index_name(entry->path))
            TRY(hansa_check_checkpoint(folder, entry, note_difference, own));
    }
    /* Nothing would load or restore such a folder. */
    hansa_status status = own->fault_count == earlier_faults ? hansa_find_redundant(folder) : HANSA_OK;
    if (status != HANSA_OK)
        TRY(note_difference(own, status, NULL));
    result->fault_count = own->fault_count - earlier_faults;
    result->read = own->call.done.read;
    result->written = own->call.done.written;
    if (result->unchecked_count == result->file_count && !has_index && !result->fault_count &&
        !hansa_own_manifest(folder))
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this folder holds no archive, manifest or index of shards to "
                                              "check; only compressing gives a model checksums");
    return HANSA_OK;
}

static hansa_status verify_path(verification *own, const char *path) {
    REQUIRE_POINTER(path);
    file_facts facts = {.kind = IS_MISSING};
    if (!hansa_names_stream(&own->call, path))
        TRY(hansa_look_up(path, true, &facts));
    if (facts.kind != IS_FOLDER)
        return verify_archive(own, path, NULL);
    path_text root;
    survey folder;
    TRY(hansa_tidy_path(path, &root));
    hansa_path_result result = {.input = root.text, .is_folder = true};
    hansa_status status = hansa_survey_folder(&own->call, root.text, FOLLOW_ALL_LINKS, &folder);
    if (status == HANSA_OK)
        status = verify_tree(own, &folder, &result);
    hansa_survey_free(&folder);
    return status == HANSA_OK ? hansa_deliver_result(&own->call, &result)
                              : deliver_fault(own, status, root.text, true);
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
    hansa_report_add(&own->report, "ok", json_boolean(!own->fault_count));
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
