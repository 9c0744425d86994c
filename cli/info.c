/* Gathers what a model or a folder of them holds into one JSON value, which is also what the tables are drawn
 * from. */
#include "commands.h"

#include "histogram.h"
#include "info_table.h"
#include "models.h"
#include "output.h"
#include "paths.h"
#include "tree.h"

#include <hansa.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* JSON must be UTF-8, which a file's name need not be. */
static json_t *path_text(const char *path) {
    json_t *text = json_string(path);
    return text ? text : json_string(shown(path).text);
}

static void add_to(json_t *object, const char *key, uint64_t amount) {
    json_t *number = json_object_get(object, key);
    uint64_t sum = (uint64_t)json_integer_value(number) + amount;
    json_integer_set(number, (json_int_t)sum);
}

static void add_tensor(json_t *report, const hansa_model_entry *entry, const char *file) {
    json_t *tensor =
        checked(json_pack("{s:s%, s:s, s:o, s:I, s:I}", "name", entry->name, entry->name_size, "dtype",
                          entry->dtype_name, "shape", json_shape(entry->rank, entry->shape), "size",
                          (json_int_t)entry->size, "stored_size", (json_int_t)entry->stored_size));
    if (file)
        require(json_object_set_new(tensor, "file", path_text(file)));
    require(json_array_append_new(json_object_get(report, "tensors"), tensor));

    json_t *types = json_object_get(report, "types");
    if (!json_object_get(types, entry->dtype_name))
        require(json_object_set_new(types, entry->dtype_name,
                                    json_pack("{s:i, s:i, s:i}", "tensors", 0, "size", 0, "stored_size", 0)));
    json_t *total = json_object_get(types, entry->dtype_name);
    add_to(total, "tensors", 1);
    add_to(total, "size", entry->size);
    add_to(total, "stored_size", entry->stored_size);
}

static bool is_wanted(const options *settings, const hansa_model_entry *entry) {
    return !settings->tensor ||
           (strlen(entry->name) == entry->name_size && strcmp(entry->name, settings->tensor) == 0);
}

static json_t *base_facts(const hansa_base_info *base) {
    return json_pack("{s:o, s:I, s:I, s:o}", "name", path_text(base->name), "tensors",
                     (json_int_t)base->tensor_count, "size", (json_int_t)base->size, "fingerprint",
                     json_sprintf("%016" PRIx64, base->fingerprint));
}

/* `file` names the model within a folder, and is NULL for one on its own. */
static void add_model(const options *settings, json_t *report, const hansa_model *model, const char *file) {
    const hansa_model_info *info = hansa_model_get_info(model);
    json_t *facts =
        checked(json_pack("{s:s, s:b, s:I, s:I}", "format", info->format, "archive", info->is_archive, "size",
                          (json_int_t)info->size, "stored_size", (json_int_t)info->stored_size));
    if (info->needed_base) {
        require(json_object_set_new(facts, "base", base_facts(info->needed_base)));
        require(json_object_set(report, "base", json_object_get(facts, "base")));
    }
    if (file) {
        require(json_object_set_new(facts, "path", path_text(file)));
        require(json_array_append(json_object_get(report, "files"), facts));
        add_to(report, "size", info->size);
        add_to(report, "stored_size", info->stored_size);
        if (info->is_archive)
            require(json_object_set_new(report, "archive", json_true()));
    } else {
        require(json_object_update(report, facts));
    }
    json_decref(facts);
    for (size_t i = 0; i < info->tensor_count; i++)
        if (is_wanted(settings, hansa_model_get_entry(model, i)))
            add_tensor(report, hansa_model_get_entry(model, i), file);
}

static bool count_model(const options *settings, const model_file *opened, magnitudes *counts) {
    hansa_status status = hansa_model_set_base(opened->model, the_base());
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; status == HANSA_OK && (entry = hansa_model_get_entry(opened->model, i)); i++)
        status = is_wanted(settings, entry) ? count_magnitudes(opened->model, entry, counts) : HANSA_OK;
    return status == HANSA_OK || fail(opened->input.path, "%s", hansa_last_error());
}

/* `counts` is NULL unless a histogram is wanted. */
static bool add_file(const options *settings, json_t *report, magnitudes *counts, const char *path,
                     const char *file) {
    model_file opened;
    bool added = open_model(settings, path, &opened) && (!counts || count_model(settings, &opened, counts));
    if (added)
        add_model(settings, report, opened.model, file);
    close_model(&opened);
    return added;
}

static bool add_folder(const options *settings, json_t *report, magnitudes *counts, const char *path) {
    json_t *files = checked(json_array());
    require(json_object_set_new(report, "files", files));
    tree found;
    bool added = tree_scan(path, &found);
    for (size_t i = 0; added && i < found.count; i++) {
        const tree_entry *entry = &found.entries[i];
        if (entry_holds_weights(entry))
            added = add_file(settings, report, counts, entry->path, entry->relative);
    }
    tree_free(&found);
    return added && (json_array_size(files) || fail(path, "this folder holds no weight file or archive"));
}

bool show_info(const options *settings, const char *path) {
    json_t *report =
        checked(json_pack("{s:o, s:s, s:b, s:i, s:i, s:[], s:{}}", "path", path_text(path), "format",
                          "folder", "archive", false, "size", 0, "stored_size", 0, "tensors", "types"));
    magnitudes *counts = settings->histogram ? new_magnitudes() : NULL;
    bool found = is_folder(path) ? add_folder(settings, report, counts, path)
                                 : add_file(settings, report, counts, path, NULL);
    if (found && settings->tensor && !json_array_size(json_object_get(report, "tensors")))
        found = fail(path, "no tensor is called '%s'", shown(settings->tensor).text);
    if (found && counts) {
        require(json_object_set_new(report, "histogram", describe_magnitudes(counts)));
        found = json_integer_value(json_object_get(json_object_get(report, "histogram"), "values")) ||
                fail(path, "there is no float tensor to draw; only safetensors files list theirs");
    }
    if (found && settings->json)
        print_json(stdout, report);
    else if (found && counts)
        draw_histogram(json_object_get(report, "histogram"));
    else if (found)
        print_info_tables(report);
    free(counts);
    json_decref(report);
    return found;
}
