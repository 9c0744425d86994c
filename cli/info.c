/* Gathers what a model or a folder of them holds into one JSON value, which is also what the tables are drawn
 * from. */
#include "commands.h"

#include "info_table.h"
#include "models.h"
#include "paths.h"
#include "report.h"
#include "tree.h"

#include <hansa.h>

#include <inttypes.h>
#include <stdio.h>

static void require(int jansson_result) {
    if (jansson_result != 0)
        checked(NULL);
}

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
    json_t *shape = checked(json_array());
    for (int32_t axis = 0; axis < entry->rank; axis++)
        require(json_array_append_new(shape, json_integer(entry->shape[axis])));
    json_t *tensor = checked(json_pack(
        "{s:s%, s:s, s:o, s:I, s:I}", "name", entry->name, entry->name_size, "dtype", entry->dtype_name,
        "shape", shape, "size", (json_int_t)entry->size, "stored_size", (json_int_t)entry->stored_size));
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

static json_t *base_facts(const hansa_base_info *base) {
    return json_pack("{s:o, s:I, s:I, s:o}", "name", path_text(base->name), "tensors",
                     (json_int_t)base->tensor_count, "size", (json_int_t)base->size, "fingerprint",
                     json_sprintf("%016" PRIx64, base->fingerprint));
}

/* `file` names the model within a folder, and is NULL for one on its own. */
static void add_model(json_t *report, const hansa_model *model, const char *file) {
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
        add_tensor(report, hansa_model_get_entry(model, i), file);
}

static bool add_file(const options *settings, json_t *report, const char *path, const char *file) {
    model_file opened;
    bool added = open_model(settings, path, &opened);
    if (added)
        add_model(report, opened.model, file);
    close_model(&opened);
    return added;
}

static bool add_folder(const options *settings, json_t *report, const char *path) {
    json_t *files = checked(json_array());
    require(json_object_set_new(report, "files", files));
    tree found;
    bool added = tree_scan(path, &found);
    for (size_t i = 0; added && i < found.count; i++) {
        const tree_entry *entry = &found.entries[i];
        if (entry_holds_weights(entry))
            added = add_file(settings, report, entry->path, entry->relative);
    }
    tree_free(&found);
    return added && (json_array_size(files) || fail(path, "this folder holds no weight file or archive"));
}

bool show_info(const options *settings, const char *path) {
    json_t *report =
        checked(json_pack("{s:o, s:s, s:b, s:i, s:i, s:[], s:{}}", "path", path_text(path), "format",
                          "folder", "archive", false, "size", 0, "stored_size", 0, "tensors", "types"));
    bool found =
        is_folder(path) ? add_folder(settings, report, path) : add_file(settings, report, path, NULL);
    if (found && settings->json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (found) {
        print_info_tables(report);
    }
    json_decref(report);
    return found;
}
