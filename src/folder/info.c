/* What a model, or a folder of them, holds. */
#include "archive/index.h"
#include "folder/base_files.h"
#include "folder/cancel.h"
#include "folder/checkpoints.h"
#include "folder/histogram.h"
#include "folder/input.h"
#include "folder/report.h"
#include "folder/survey.h"
#include "model/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct listing {
    path_call call;
    const char *wanted; /* the one name to list, or NULL */
    json_report report;
    size_t tensor_count;
    json_t *types, *files;
    json_t *whole; /* what is said of one file, for all of them together */
    magnitudes *counts;
    bool may_be_run;
} listing;

static bool is_wanted(const listing *own, const hansa_model_entry *entry) {
    return !own->wanted || (strlen(entry->name) == entry->name_size && strcmp(entry->name, own->wanted) == 0);
}

static void add_to(json_t *object, const char *key, uint64_t amount) {
    json_t *number = json_object_get(object, key);
    uint64_t sum = (uint64_t)json_integer_value(number) + amount;
    json_integer_set(number, (json_int_t)sum);
}

static hansa_status add_tensor(listing *own, const hansa_model_entry *entry, json_t *file) {
    hansa_report_add(&own->report, NULL,
                     json_pack("{s:s%, s:s, s:o, s:I, s:I, s:O*}", "name", entry->name, entry->name_size,
                               "dtype", entry->dtype_name, "shape",
                               hansa_json_shape(entry->rank, entry->shape), "size", (json_int_t)entry->size,
                               "stored_size", (json_int_t)entry->stored_size, "file", file));
    own->tensor_count++;
    if (!json_object_get(own->types, entry->dtype_name) &&
        json_object_set_new(own->types, entry->dtype_name,
                            json_pack("{s:i, s:i, s:i}", "tensors", 0, "size", 0, "stored_size", 0)))
        return FAIL_MEMORY("the report");
    json_t *total = json_object_get(own->types, entry->dtype_name);
    add_to(total, "tensors", 1);
    add_to(total, "size", entry->size);
    add_to(total, "stored_size", entry->stored_size);
    return HANSA_OK;
}

static json_t *describe_base(const hansa_base_info *base) {
    return json_pack("{s:o, s:I, s:I, s:o}", "name", hansa_json_path(base->name), "tensors",
                     (json_int_t)base->tensor_count, "size", (json_int_t)base->size, "fingerprint",
                     json_sprintf("%016" PRIx64, base->fingerprint));
}

/* `file` names the model within a folder, and is NULL for one on its own. */
static hansa_status add_facts(listing *own, const hansa_model_info *info, json_t *file) {
    json_t *facts = json_pack("{s:O*, s:s, s:b, s:I, s:I}", "path", file, "format", info->format, "archive",
                              info->is_archive, "size", (json_int_t)info->size, "stored_size",
                              (json_int_t)info->stored_size);
    bool failed =
        json_array_append_new(own->files, facts) ||
        (info->needed_base && (json_object_set_new(facts, "base", describe_base(info->needed_base)) ||
                               json_object_set(own->whole, "base", json_object_get(facts, "base")))) ||
        (info->why_unlisted &&
         json_object_set_new(file ? facts : own->whole, "unlisted", hansa_json_path(info->why_unlisted))) ||
        (!file && json_object_set(own->whole, "format", json_object_get(facts, "format"))) ||
        (info->is_archive && json_object_set_new(own->whole, "archive", json_true()));
    add_to(own->whole, "size", info->size);
    add_to(own->whole, "stored_size", info->stored_size);
    return failed ? FAIL_MEMORY("the report") : HANSA_OK;
}

static hansa_status add_needs(listing *own, const borrowing *borrowed, bool is_alone) {
    json_t *facts = is_alone ? own->whole : json_array_get(own->files, json_array_size(own->files) - 1);
    for (size_t i = 0; i < lender_count(borrowed); i++) {
        const char *name = lenders_of(borrowed)[i].name;
        if (strcmp(name, borrowed->own_name) != 0 &&
            ((!json_object_get(facts, "needs") && json_object_set_new(facts, "needs", json_array())) ||
             json_array_append_new(json_object_get(facts, "needs"), hansa_json_path(name))))
            return FAIL_MEMORY("the report");
    }
    return HANSA_OK;
}

static hansa_status add_model(listing *own, hansa_model *model, json_t *file) {
    TRY(add_facts(own, hansa_model_get_info(model), file));
    if (model->archive)
        TRY(add_needs(own, &model->archive->borrowed, !file));
    if (own->counts)
        TRY(hansa_advise(&own->call, hansa_model_set_base(model, own->call.base)));
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++) {
        TRY(hansa_check_cancel(own->call.options.cancel));
        if (is_wanted(own, entry))
            TRY(add_tensor(own, entry, file));
        if (is_wanted(own, entry) && own->counts)
            TRY(hansa_count_magnitudes(&own->call, model, entry, own->counts));
    }
    return HANSA_OK;
}

static hansa_status add_file(listing *own, const char *path, const char *relative) {
    json_t *file = relative ? hansa_json_path(relative) : NULL;
    if (relative && !file)
        return FAIL_MEMORY("the report");
    input_file input;
    hansa_status status = hansa_input_open(&own->call, path, &input);
    if (status == HANSA_OK)
        status = hansa_input_list(&own->call, &input);
    if (status == HANSA_OK)
        status = hansa_blame_path(add_model(own, input.model, file), input.path);
    hansa_input_close(&input);
    json_decref(file);
    return status;
}

/* A link to another of the folder's files takes no room, and would count that file twice. */
static hansa_status is_second_name(const survey *folder, const tree_entry *entry, bool *is) {
    path_text target;
    if (!entry->is_link && !entry->is_behind_link)
        return HANSA_OK;
    TRY(hansa_resolve_path(entry->path, &target));
    const char *relative = hansa_path_below(target.text, folder->root.text);
    const tree_entry *first = relative ? hansa_find_entry(&folder->found, relative) : NULL;
    *is = first && first != entry && entry_holds_weights(first);
    return HANSA_OK;
}

static hansa_status add_tree(listing *own, const survey *folder) {
    for (size_t i = 0; i < folder->found.count; i++) {
        const tree_entry *entry = &folder->found.entries[i];
        bool is_counted = false;
        if (entry_holds_weights(entry) || entry->flaw == IS_FORBIDDEN)
            TRY(hansa_check_entry(entry));
        if (!entry_holds_weights(entry))
            continue;
        TRY(is_second_name(folder, entry, &is_counted));
        hansa_status status = is_counted ? HANSA_OK : add_file(own, entry->path, entry->relative);
        /* A cache has unfinished downloads, whose names promise nothing. */
        if (entry->role != ROLE_NUMBERS ||
            (status != HANSA_ERROR_FAILED_DOWNLOAD && status != HANSA_ERROR_WRONG_FORMAT))
            TRY(status);
    }
    return json_array_size(own->files)
               ? HANSA_OK
               : FAIL(HANSA_ERROR_WRONG_FORMAT, "this folder holds no weight file or archive");
}

static hansa_status add_folder(listing *own, const char *path) {
    survey folder;
    hansa_status status = hansa_survey_folder(&own->call, path, FOLLOW_ALL_LINKS, &folder);
    if (status == HANSA_OK)
        status = add_tree(own, &folder);
    own->may_be_run = !own->wanted && !hansa_own_manifest(&folder);
    hansa_survey_free(&folder);
    return status;
}

static hansa_status list_path(listing *own, const char *path, bool is_folder) {
    json_report *report = &own->report;
    hansa_report_add(report, "path", hansa_json_path(path));
    hansa_report_open_list(report, "tensors");
    TRY(is_folder ? add_folder(own, path) : add_file(own, path, NULL));
    hansa_report_close_list(report);
    if (own->wanted && !own->tensor_count)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "no tensor is called '%s'; give a whole name from the list of its tensors",
                    hansa_printable(own->wanted).text);
    if (is_folder) {
        hansa_report_open_list(report, "files");
        for (size_t i = 0; i < json_array_size(own->files); i++)
            hansa_report_add(report, NULL, json_incref(json_array_get(own->files, i)));
        hansa_report_close_list(report);
    }
    if (own->may_be_run)
        TRY(hansa_report_checkpoints(&own->call, path, report));
    hansa_report_add(report, "types", json_incref(own->types));
    for (void *member = json_object_iter(own->whole); member;
         member = json_object_iter_next(own->whole, member))
        hansa_report_add(report, json_object_iter_key(member), json_incref(json_object_iter_value(member)));
    json_t *histogram = NULL;
    if (own->counts) {
        TRY(hansa_describe_magnitudes(own->counts, &histogram));
        hansa_report_add(report, "histogram", histogram);
    }
    return HANSA_OK;
}

static hansa_status describe(listing *own, const char *path) {
    path_call *call = &own->call;
    own->types = json_object();
    own->files = json_array();
    own->whole =
        json_pack("{s:s, s:b, s:i, s:i}", "format", "folder", "archive", false, "size", 0, "stored_size", 0);
    if (!own->types || !own->files || !own->whole)
        return FAIL_MEMORY("the report");
    if (call_has(call, HANSA_PATH_HISTOGRAM))
        TRY(hansa_new_magnitudes(&own->counts));
    TRY(hansa_open_base(call, NULL, 0));
    bool is_stream = hansa_names_stream(call, path);
    file_facts facts = {.kind = IS_MISSING};
    path_text root;
    if (!is_stream)
        TRY(hansa_look_up(path, true, &facts));
    if (facts.kind == IS_FOLDER)
        TRY(hansa_tidy_path(path, &root));
    return hansa_blame_path(
        list_path(own, facts.kind == IS_FOLDER ? root.text : path, facts.kind == IS_FOLDER),
        is_stream ? INPUT_STREAM_NAME : path);
}

hansa_status hansa_info_path(hansa_context *context, const char *path, const char *tensor,
                             const hansa_path_options *options, hansa_sink *report) {
    REQUIRE_POINTER(path);
    REQUIRE_POINTER(report);
    listing own = {.wanted = tensor};
    hansa_status status = hansa_call_begin(
        context, options, HANSA_PATH_FORCE | HANSA_PATH_STREAMS | HANSA_PATH_HISTOGRAM, &own.call);
    if (status == HANSA_OK)
        status = describe(&own, path);
    json_decref(own.types);
    json_decref(own.files);
    json_decref(own.whole);
    free(own.counts);
    return hansa_call_end(&own.call, hansa_report_finish(&own.report, status, report));
}
