/* The tensors of open models, as a base. */
#include "archive/base_list.h"
#include "archive/index.h"
#include "core/error.h"
#include "io/neighbours.h"
#include "model/model.h"
#include "model/narrow_tensors.h"

static base_part part_of(const hansa_model *model, const hansa_model_entry *entry) {
    return (base_part){.key = hansa_entry_key(entry),
                       .source = holder_of(model, entry)->original,
                       .offset = entry->offset,
                       .size = entry->size,
                       .wide = hansa_entry_is_wide(entry) ? hansa_dtype_info(entry->dtype) : NULL};
}

uint64_t hansa_entry_key(const hansa_model_entry *entry) {
    if (entry->has_recorded_type)
        return hansa_base_key_as_bytes(entry_name(entry), hansa_dtype_info(entry->dtype), entry->rank,
                                       entry->shape, entry->size);
    return hansa_base_key(entry_name(entry), entry->dtype, entry->rank, entry->shape, entry->size);
}

hansa_status hansa_base_from_models(const hansa_model *const *models, size_t count, const char *name,
                                    hansa_base **base) {
    REQUIRE_POINTER(base);
    *base = NULL;
    if (count)
        REQUIRE_POINTER(models);
    size_t parts = 0;
    unsigned depth = 0;
    for (size_t i = 0; i < count; i++) {
        REQUIRE_POINTER(models[i]);
        const hansa_base_info *needed = models[i]->info.needed_base;
        const hansa_base *earlier = needed ? models[i]->archive->base : NULL;
        if (needed && !earlier)
            return hansa_blame_base(hansa_refuse_base(needed, NULL, NULL));
        if (earlier && earlier->depth >= depth)
            depth = earlier->depth + 1;
        if (depth >= MOST_CHAIN_DEPTH)
            return hansa_refuse_long_chain();
        parts +=
            models[i]->info.tensor_count + models[i]->list.unlisted_count + models[i]->format->has_whole_key;
    }
    base_list *list = NULL;
    TRY(hansa_base_list_create(parts, name, &list));
    base_part *next = list->parts;
    for (size_t i = 0; i < count; i++) {
        hansa_model_entry whole = entry_for_bytes(models[i]->info.size);
        if (models[i]->format->has_whole_key)
            *next++ = part_of(models[i], &whole);
        for (size_t tensor = 0; tensor < models[i]->info.tensor_count; tensor++) {
            const hansa_model_entry *entry = hansa_model_get_entry(models[i], tensor);
            const hansa_model *holder = holder_of(models[i], entry);
            if (!holder->info.needed_base || holder->archive->base)
                *next++ = part_of(models[i], entry);
        }
        for (size_t gap = 0; gap < models[i]->list.unlisted_count; gap++)
            *next++ = part_of(models[i], &models[i]->list.unlisted[gap]);
    }
    list->count = (size_t)(next - list->parts);
    list->base.depth = depth;
    hansa_base_list_sort(list);
    *base = &list->base;
    return HANSA_OK;
}

hansa_status hansa_model_set_base(hansa_model *model, const hansa_base *base) {
    REQUIRE_POINTER(model);
    if (model->archive)
        TRY(hansa_archive_set_base(model->archive, base));
    TRY(hansa_model_list_with_base(model));
    for (const data_file *file = data_files_of(model);
         file && file < data_files_of(model) + data_file_count(model); file++) {
        hansa_status status =
            file->model->archive ? hansa_archive_set_base(file->model->archive, base) : HANSA_OK;
        TRY(file->source->place ? hansa_blame_path(status, file->source->place->path) : status);
    }
    return HANSA_OK;
}
