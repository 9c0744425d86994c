#include "model/model.h"

#include "archive/range.h"
#include "core/error.h"
#include "formats/recorded_types.h"
#include "model/data_files.h"
#include "model/survey.h"

#include <stdlib.h>

/* The original of an archive that describes its one tensor. It is never a file, so it needs no reader. */
static const file_format tensor_format = {.name = "tensor"};

/* Whether the file starts as a format that has always opened as plain bytes, whatever its state. */
static hansa_status may_open_as_bytes(const hansa_model *model, bool *may) {
    uint8_t start[SNIFF_SIZE];
    size_t size = min_u64(SNIFF_SIZE, model->info.size);
    if (model->archive && size)
        size = min_u64(size, hansa_archive_chunk_end(model->archive, 0));
    format_match match;
    TRY(hansa_source_read(model->original, 0, start, size));
    hansa_recognise_format(start, size, &match);
    *may = match.header_size && match.format->has_whole_key;
    return HANSA_OK;
}

/* Decides whether what the survey found is a reason to stop, or only to list nothing. */
static hansa_status judge_survey(hansa_model *model, hansa_status found) {
    if (found == HANSA_OK || found == HANSA_ERROR_IO || found == HANSA_ERROR_OUT_OF_MEMORY)
        return found;
    saved_error fault;
    hansa_save_error(found, &fault);
    bool opens = model->archive && (found == HANSA_ERROR_WRONG_BASE || found == HANSA_ERROR_FAILED_DOWNLOAD ||
                                    found == HANSA_ERROR_WRONG_FORMAT);
    if (!opens)
        TRY(may_open_as_bytes(model, &opens));
    if (!opens)
        return hansa_restore_error(&fault);
    hansa_tensor_list_free(&model->list);
    model->format = &hansa_bytes_format;
    model->awaits_base = found == HANSA_ERROR_WRONG_BASE;
    model->info.why_unlisted = hansa_copy_text(fault.message);
    return model->info.why_unlisted ? HANSA_OK : FAIL_MEMORY("a model");
}

static hansa_status list_file(hansa_model *model, model_extent extent) {
    source_reader reader = {.source = model->original};
    hansa_status status = model->archive ? hansa_survey_archive(model->archive, &model->format, &model->list)
                                         : hansa_survey(&reader, SNIFF_SIZE, &model->format, &model->list);
    hansa_reader_close(&reader);
    TRY(judge_survey(model, status));
    if (extent == ALL_TENSORS)
        TRY(hansa_attach_data_files(model));
    for (size_t i = 0; i < model->list.count; i++) {
        hansa_model_entry *entry = &model->list.entries[i];
        const hansa_archive *archive = holder_of(model, entry)->archive;
        if (archive)
            TRY(hansa_archive_stored_size(archive, entry->offset, entry->size, &entry->stored_size));
    }
    return HANSA_OK;
}

static hansa_status list_archived_tensor(hansa_model *model, const hansa_tensor *tensor) {
    model->format = &tensor_format;
    model->info.format = model->format->name;
    model->info.tensor_count = 1;
    model->only_tensor = (hansa_model_entry){.name = "",
                                             .dtype = tensor->dtype,
                                             .dtype_name = hansa_dtype_name(tensor->dtype),
                                             .rank = tensor->rank,
                                             .shape = tensor->shape,
                                             .size = model->info.size};
    return hansa_archive_stored_size(model->archive, 0, model->info.size, &model->only_tensor.stored_size);
}

static hansa_status starts_as_archive(const hansa_source *source, bool *is_archive) {
    buffer room = {0};
    const uint8_t *start = NULL;
    size_t size = min_u64(source->size, MAGIC_SIZE);
    hansa_status status = hansa_source_view(source, 0, size, &room, &start);
    *is_archive = status == HANSA_OK && hansa_is_archive(start, size);
    hansa_buffer_free(&room);
    return status;
}

static int compare_names(const void *a, const void *b) {
    return compare_text(entry_name(*(const hansa_model_entry *const *)a),
                        entry_name(*(const hansa_model_entry *const *)b));
}

static hansa_status sort_names(hansa_model *model) {
    size_t count = model->info.tensor_count;
    model->by_name = malloc((count + 1) * sizeof(hansa_model_entry *));
    if (!model->by_name)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < count; i++)
        model->by_name[i] = hansa_model_get_entry(model, i);
    qsort(model->by_name, count, sizeof(hansa_model_entry *), compare_names);
    return HANSA_OK;
}

static hansa_status read_metadata(hansa_context *context, hansa_model *model) {
    size_t size = model->list.metadata_size;
    if (!size)
        return HANSA_OK;
    char *text = calloc(size + 1, 1);
    if (!text)
        return FAIL_MEMORY("the metadata");
    model->info.metadata = text;
    model->info.metadata_size = size;
    return hansa_model_read_bytes(context, model, model->list.metadata_start, text, size);
}

static void give_recorded_type(void *user, hansa_text name, const dtype_info *type) {
    hansa_model *model = user;
    const hansa_model_entry *found = NULL;
    if (hansa_model_find(model, name.data, name.size, &found) != HANSA_OK || found->dtype != HANSA_UINT8)
        return;
    hansa_model_entry *entry = &model->list.entries[found - model->list.entries];
    if (entry->rank <= HANSA_MAX_RANK && recount_rows(entry->rank, (int64_t *)entry->shape, 8, type->bits)) {
        entry->dtype = type->code;
        entry->dtype_name = type->name;
        entry->has_recorded_type = true;
    }
}

static void note_list(hansa_model *model) {
    model->info.format = model->format->name;
    model->info.tensor_count = model->list.count;
    model->info.other_member_count = model->list.other_members;
}

static hansa_status load(hansa_context *context, hansa_source *source, model_extent extent,
                         hansa_model *model) {
    model->format = &hansa_bytes_format;
    model->stored = model->original = source;
    model->info.size = model->info.stored_size = source->size;
    TRY(starts_as_archive(source, &model->info.is_archive));
    if (model->info.is_archive) {
        TRY(hansa_archive_open(source, &model->archive));
        model->original = &model->archive->original;
        model->info.size = hansa_archive_size(model->archive);
        model->info.needed_base = hansa_archive_needed_base(model->archive);
        const hansa_tensor *tensor = hansa_archive_tensor(model->archive);
        if (tensor)
            return list_archived_tensor(model, tensor);
    }
    if (extent != ONLY_BYTES)
        TRY(list_file(model, extent));
    note_list(model);
    return read_metadata(context, model);
}

hansa_status hansa_model_open_to(hansa_context *context, hansa_source *source, model_extent extent,
                                 hansa_model **model) {
    REQUIRE_POINTER(model);
    *model = NULL;
    REQUIRE_POINTER(source);
    if (!source_can_seek(source))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "opening a model needs a source that can seek, not a pipe; save it to a file first");
    hansa_model *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY("a model");
    hansa_status status = load(context, source, extent, opened);
    if (status == HANSA_OK)
        status = sort_names(opened);
    if (status == HANSA_OK && opened->info.metadata)
        status = hansa_read_recorded_types((hansa_text){opened->info.metadata, opened->info.metadata_size},
                                           give_recorded_type, opened);
    if (status == HANSA_OK)
        *model = opened;
    else
        hansa_model_close(opened);
    return status;
}

hansa_status hansa_model_open(hansa_context *context, hansa_source *source, hansa_model **model) {
    return hansa_model_open_to(context, source, ALL_TENSORS, model);
}

static void free_listing(hansa_model *model) {
    hansa_tensor_list_free(&model->list);
    hansa_close_data_files(model);
    free(model->by_name);
    free((void *)model->info.why_unlisted);
}

hansa_status hansa_model_list_with_base(hansa_model *model) {
    if (!model->awaits_base || !model->archive->base)
        return HANSA_OK;
    hansa_model listed = {
        .info = model->info, .stored = model->stored, .original = model->original, .archive = model->archive};
    listed.info.why_unlisted = NULL;
    hansa_status status = list_file(&listed, ALL_TENSORS);
    note_list(&listed);
    if (status == HANSA_OK)
        status = sort_names(&listed);
    bool is_listed = status == HANSA_OK && !listed.awaits_base;
    free_listing(is_listed ? model : &listed);
    if (is_listed)
        *model = listed;
    return status == HANSA_ERROR_IO || status == HANSA_ERROR_OUT_OF_MEMORY ? status : HANSA_OK;
}

void hansa_model_close(hansa_model *model) {
    if (model) {
        free_listing(model);
        hansa_archive_close(model->archive);
        free((void *)model->info.metadata);
    }
    free(model);
}

const hansa_model_info *hansa_model_get_info(const hansa_model *model) {
    return model ? &model->info : NULL;
}

const hansa_model_entry *hansa_model_get_entry(const hansa_model *model, size_t index) {
    if (!model || index >= model->info.tensor_count)
        return NULL;
    return model->list.entries ? &model->list.entries[index] : &model->only_tensor;
}

hansa_status hansa_model_find(const hansa_model *model, const char *name, size_t name_size,
                              const hansa_model_entry **entry) {
    REQUIRE_POINTER(entry);
    *entry = NULL;
    REQUIRE_POINTER(model);
    REQUIRE_POINTER(name);
    const hansa_model_entry *wanted = &(hansa_model_entry){.name = name, .name_size = name_size};
    const hansa_model_entry **end = model->by_name + model->info.tensor_count;
    const hansa_model_entry **found = bsearch(&wanted, model->by_name, model->info.tensor_count,
                                              sizeof(hansa_model_entry *), compare_names);
    if (!found)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no tensor is called '%s'",
                    hansa_printable_text(name, name_size).text);
    if ((found > model->by_name && !compare_names(found - 1, found)) ||
        (found + 1 < end && !compare_names(found, found + 1)))
        return FAIL(HANSA_ERROR_CORRUPT, "two tensors are called '%s'",
                    hansa_printable_text(name, name_size).text);
    *entry = *found;
    return HANSA_OK;
}
