#include "model/data_files.h"

#include "core/bytes.h"
#include "core/error.h"
#include "core/text_search.h"
#include "io/file.h"
#include "io/neighbours.h"

#include <stdio.h>
#include <stdlib.h>

static const file_format data_format = {.name = "onnx data", .has_whole_key = true};

static const char *inner_part(const char *location) {
    while (strncmp(location, "./", 2) == 0)
        location += 2;
    return location;
}

static bool is_fatal(hansa_status status) {
    int error = hansa_last_errno();
    return status == HANSA_ERROR_OUT_OF_MEMORY ||
           (status == HANSA_ERROR_IO && error != ENOENT && error != EACCES && error != ENAMETOOLONG);
}

/* The source holds no descriptor, since a model can have a file for each tensor. */
static hansa_status open_neighbour(const hansa_source *from, const char *name, model_extent extent,
                                   data_file *file) {
    if (from->open_neighbour) {
        TRY(hansa_ask_for_neighbour(from, "", name, &file->source));
        return file->source ? hansa_model_open_to(NULL, file->source, extent, &file->model) : HANSA_OK;
    }
    path_text path;
    file_facts facts = {.kind = IS_MISSING};
    bool is_there = false;
    TRY(hansa_find_neighbour(*from->place, hansa_last_name(from->place->path), name, &path, &is_there));
    if (is_there)
        TRY(hansa_look_up(path.text, true, &facts));
    if (facts.kind != IS_FILE)
        return HANSA_OK;
    file->facts = facts;
    TRY(hansa_source_on_demand(path.text, &facts, &file->source));
    TRY(hansa_source_set_place(file->source, (file_place){path.text, from->place->named_folder, ""}));
    return hansa_model_open_to(NULL, file->source, extent, &file->model);
}

static void close_file(data_file *file) {
    hansa_model_close(file->model);
    hansa_source_close(file->source);
}

/* ---- From a model to its data ---- */

/* Any bytes pass for tensors, so a link in a cloned model must not turn a private file into its weights. It
 * may lead to where the model's own link does, or with that to the blobs of a Hub cache. */
static hansa_status check_link(const char *model_path, const char *data_path) {
    path_text named;
    path_text reached;
    path_text data;
    TRY(hansa_resolve_name(model_path, &named));
    TRY(hansa_resolve_path(model_path, &reached));
    TRY(hansa_resolve_path(data_path, &data));
    hansa_parent_path(named.text, &named);
    hansa_parent_path(reached.text, &reached);
    bool are_cached = strcmp(hansa_last_name(reached.text), "blobs") == 0 || strstr(reached.text, "/blobs/");
    if (hansa_lies_within(data.text, named.text) || hansa_lies_within(data.text, reached.text) ||
        (are_cached && strstr(data.text, "/blobs/")))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_WRONG_FORMAT, "it is reached by a link that leads out of the model's folder");
}

/* The form that the model has is tried first. */
static hansa_status open_data_file(const hansa_model *model, const char *name, data_file *file) {
    path_text archived;
    if (!hansa_is_inner_name(name, strlen(name)))
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "that path leads out of the model's folder");
    if (!model->stored->place && !model->stored->open_neighbour)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "it can be found only if the model is opened by its path");
    TRY(hansa_print_path(&archived, "%s" ARCHIVE_SUFFIX, name));
    TRY(open_neighbour(model->stored, model->archive ? archived.text : name, ONLY_BYTES, file));
    if (!file->source)
        TRY(open_neighbour(model->stored, model->archive ? name : archived.text, ONLY_BYTES, file));
    if (!file->source)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "it is missing");
    return model->stored->place ? check_link(model->stored->place->path, file->source->place->path)
                                : HANSA_OK;
}

static hansa_status check_reach(const external_entry *first, size_t count, uint64_t size) {
    for (const external_entry *each = first; each < first + count; each++)
        if (each->entry.offset > size || each->entry.size > size - each->entry.offset)
            return FAIL(HANSA_ERROR_WRONG_FORMAT, "it is too short for them, perhaps from a failed download");
    return HANSA_OK;
}

static hansa_status note_fault(hansa_model *model, const char *name, size_t count) {
    char message[ERROR_MESSAGE_CAPACITY];
    model->list.other_members += count;
    if (model->info.why_unlisted)
        return HANSA_OK;
    snprintf(message, sizeof message, "the file '%s' should hold tensors of this model, but %s",
             hansa_printable(name).text, hansa_last_cause());
    return (model->info.why_unlisted = hansa_copy_text(message)) ? HANSA_OK : FAIL_MEMORY("a model");
}

/* For tensors that have one location. */
static hansa_status attach_file(hansa_model *model, const external_entry *first, size_t count) {
    const char *name = inner_part(first->location);
    data_file file = {.source = NULL};
    hansa_status status = open_data_file(model, name, &file);
    if (status == HANSA_OK)
        status = check_reach(first, count, file.model->info.size);
    if (status == HANSA_OK)
        status = hansa_buffer_append(&model->data_files, &file, sizeof file);
    if (status != HANSA_OK) {
        close_file(&file);
        return is_fatal(status) ? status : note_fault(model, name, count);
    }
    model->info.external_size += file.model->info.size;
    for (size_t i = 0; i < count; i++) {
        hansa_model_entry entry = first[i].entry;
        entry.holder = file.model;
        TRY(hansa_tensor_list_add(&model->list, &entry));
    }
    return HANSA_OK;
}

static int by_place(const void *first, const void *second) {
    const external_entry *a = first;
    const external_entry *b = second;
    int order = strcmp(inner_part(a->location), inner_part(b->location));
    order = order ? order : compare_u64(a->entry.offset, b->entry.offset);
    return order ? order : strcmp(a->entry.name, b->entry.name);
}

hansa_status hansa_attach_data_files(hansa_model *model) {
    tensor_list *list = &model->list;
    if (!list->external_count)
        return HANSA_OK;
    qsort(list->externals, list->external_count, sizeof *list->externals, by_place);
    for (size_t first = 0, end = 0; first < list->external_count; first = end) {
        const char *name = inner_part(list->externals[first].location);
        while (end < list->external_count && strcmp(inner_part(list->externals[end].location), name) == 0)
            end++;
        TRY(attach_file(model, &list->externals[first], end - first));
    }
    return hansa_tensor_list_number_repeats(list);
}

void hansa_close_data_files(hansa_model *model) {
    for (size_t i = 0; i < data_file_count(model); i++)
        close_file(&data_files_of(model)[i]);
    hansa_buffer_free(&model->data_files);
}

/* ---- From data to its model ---- */

enum { MOST_MODELS_ASKED = 16 };

static hansa_status take_tensors(const tensor_list *described, const hansa_source *source,
                                 tensor_list *list) {
    for (const external_entry *each = described->externals;
         each && each < described->externals + described->external_count; each++)
        if (strcmp(inner_part(each->location), hansa_last_name(source->place->path)) == 0 &&
            check_reach(each, 1, source->size) == HANSA_OK)
            TRY(hansa_tensor_list_add(list, &each->entry));
    return HANSA_OK;
}

static hansa_status ask_model(const hansa_source *source, const char *name, tensor_list *list) {
    data_file file = {.source = NULL};
    hansa_status status = open_neighbour(source, name, OWN_TENSORS, &file);
    if (file.model)
        status = take_tensors(&file.model->list, source, list);
    close_file(&file);
    return is_fatal(status) ? status : HANSA_OK;
}

/* The exporters name it after the model: model.onnx_data, model.onnx_data_1 or model.onnx.data. */
static hansa_status ask_namesake(const hansa_source *source, tensor_list *list) {
    const char *own = hansa_last_name(source->place->path);
    const char *suffix = strstr(own, ".onnx");
    path_text name;
    for (int archived = 0; suffix && suffix[strlen(".onnx")] && archived < 2 && !list->count; archived++) {
        TRY(hansa_print_path(&name, "%.*s.onnx%s", (int)(suffix - own), own, archived ? ARCHIVE_SUFFIX : ""));
        TRY(ask_model(source, name.text, list));
    }
    return HANSA_OK;
}

typedef struct model_search {
    uint64_t names_left;
    char names[MOST_MODELS_ASKED][256];
    size_t count;
} model_search;

static int note_model(void *user, const char *name) {
    model_search *search = user;
    const char *suffix = hansa_find_in_any_case(name, ".onnx");
    bool is_model = suffix && (!suffix[5] || strcmp(suffix + 5, ARCHIVE_SUFFIX) == 0) &&
                    strlen(name) < sizeof *search->names;
    if (!search->names_left-- || (is_model && search->count == MOST_MODELS_ASKED))
        return ECANCELED;
    if (is_model)
        memcpy(search->names[search->count++], name, strlen(name) + 1);
    return 0;
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

/* The search is given up where it would cost more than compressing the file, whatever the order of the names.
 */
static hansa_status ask_all_beside(const hansa_source *source, tensor_list *list) {
    path_text folder;
    model_search search = {.names_left = 64 + source->size / 256};
    hansa_parent_path(source->place->path, &folder);
    int error = hansa_os->list(folder.text, note_model, &search);
    if (error)
        return error == ECANCELED || error == EACCES || error == ENOENT
                   ? HANSA_OK
                   : FAIL_IO_AT(folder.text, "cannot read", error);
    qsort(search.names, search.count, sizeof *search.names, by_text);
    for (size_t i = 0; i < search.count && !list->count; i++)
        TRY(ask_model(source, search.names[i], list));
    return HANSA_OK;
}

hansa_status hansa_list_data_file(const hansa_source *source, const file_format **format, tensor_list *list) {
    enum { SMALLEST_SOUGHT = 64 << 10 };
    if (*format != &hansa_bytes_format || !source->place || !source_can_seek(source))
        return HANSA_OK;
    TRY(ask_namesake(source, list));
    if (!list->count && source->size >= SMALLEST_SOUGHT)
        TRY(ask_all_beside(source, list));
    hansa_tensor_list_finish(list);
    *format = list->count ? &data_format : *format;
    return HANSA_OK;
}
