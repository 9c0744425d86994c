#include "convert/inventory.h"

#include "convert/comfy.h"
#include "convert/recognize.h"
#include "convert/strays.h"
#include "convert/tile_evidence.h"
#include "convert/tiles.h"
#include "core/json.h"
#include "formats/recorded_types.h"
#include "formats/safetensors.h"

#include <stdlib.h>

hansa_status hansa_blame_weight(hansa_status status, const weight *tensor) {
    if (status == HANSA_OK)
        return HANSA_OK;
    hansa_set_error("tensor '%s': %s", SHOWN(tensor->name), hansa_last_cause());
    return tensor->file->path ? hansa_blame_path(status, tensor->file->path) : status;
}

hansa_status hansa_offer_override(const inventory *list, hansa_status status) {
    if (status == HANSA_OK || !list->override)
        return status;
    return FAIL(status, "%s (to cast its stored numbers anyway, use %s)", hansa_last_error(), list->override);
}

hansa_conversion hansa_weight_facts(const weight *tensor, const tensor_view *view) {
    return (hansa_conversion){.name = tensor->name.data,
                              .name_size = tensor->name.size,
                              .rank = view->rank,
                              .shape = view->shape,
                              .dtype = tensor->type->code,
                              .was_scaled = tensor->form != NULL,
                              .outcome = tensor->outcome};
}

hansa_status hansa_weight_view(const weight *tensor, tensor_view *view) {
    const hansa_model_entry *entry = tensor->entry;
    int32_t rank = entry->rank - has_trait(tensor, TRANSPOSED_BLOCKS);
    int64_t shape[HANSA_MAX_RANK];
    for (int32_t i = 0; i < rank && i < HANSA_MAX_RANK; i++)
        shape[i] = i + 1 == rank ? tensor->row_length : entry->shape[i];
    TRY(hansa_view_import_shape(
        &(hansa_tensor){
            .struct_size = sizeof(hansa_tensor), .dtype = tensor->type->code, .rank = rank, .shape = shape},
        view));
    if (view->nbytes != entry->size)
        return FAIL(HANSA_ERROR_CORRUPT, "it is %s, but has %zu bytes", hansa_view_text(view).text,
                    (size_t)entry->size);
    return HANSA_OK;
}

void hansa_reshape_as_plain(const weight *tensor, tensor_view *view) {
    if (!has_trait(tensor, TRANSPOSED_BLOCKS))
        return;
    view->shape[2] = view->shape[1];
    view->shape[1] = tensor->row_length;
}

hansa_status hansa_stored_scheme(const weight *tensor, quant_scheme *quant) {
    return hansa_scheme_import(&(hansa_scheme){sizeof(hansa_scheme), tensor->scaling, tensor->type->code,
                                               .block_rows = tensor->tile[0],
                                               .block_columns = tensor->tile[1]},
                               quant);
}

hansa_status hansa_read_whole(const inventory *list, const weight *tensor, buffer *bytes) {
    enum { LARGEST = 16 << 20 };
    const hansa_model_entry *entry = tensor->entry;
    if (entry->size > LARGEST)
        return FAIL(HANSA_ERROR_LIMIT, "'%s' is too large for what its name says", SHOWN(tensor->name));
    TRY(hansa_buffer_reserve(bytes, entry->size + 1));
    bytes->size = entry->size;
    return hansa_model_read_bytes(list->context, tensor->file->model, entry->offset, bytes->data,
                                  bytes->size);
}

/* Those of one name stay in the order of their files. */
static int by_name(const void *first, const void *second) {
    const weight *a = *(weight *const *)first;
    const weight *b = *(weight *const *)second;
    int order = compare_text(entry_name(a->entry), entry_name(b->entry));
    return order ? order : (a > b) - (a < b);
}

/* The first place whose tensor has a later name, or that name and is not in a file before `file`. */
static size_t place_of(const inventory *list, hansa_text name, const model_file *file) {
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = compare_text(entry_name(list->by_name[middle]->entry), name);
        if (order < 0 || (!order && list->by_name[middle]->file < file))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

hansa_status hansa_find_companion(inventory *list, const weight *owner, hansa_text ending, weight **found) {
    hansa_text start = owner->name;
    *found = NULL;
    if (!hansa_fit_ending(&start, &ending))
        return HANSA_OK;
    list->name.size = 0;
    TRY(hansa_buffer_append(&list->name, start.data, start.size));
    TRY(hansa_buffer_append(&list->name, ending.data, ending.size));
    hansa_text name = {(const char *)list->name.data, list->name.size};
    /* Where shards repeat a name, that in the owner's file is meant. */
    size_t place = place_of(list, name, owner->file);
    for (size_t back = 0; back < 2 && !*found; back++)
        if (place - back < list->count && same_text(entry_name(list->by_name[place - back]->entry), name))
            *found = list->by_name[place - back];
    return HANSA_OK;
}

/* Gives NULL if the metadata lacks the key, which it then does in any case. */
static hansa_status take_document(json_t *metadata, const char *key, json_t **document) {
    const json_t *text = json_object_get(metadata, key);
    json_error_t error;
    *document = NULL;
    if (!text)
        return HANSA_OK;
    TRY(hansa_json_parse(json_text(text), HEADER_SUBJECT, document, &error));
    json_object_del(metadata, key);
    if (json_is_object(*document) || json_is_null(*document))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_CORRUPT, "the metadata '%s' is invalid: %s", key,
                *document ? "it is not a JSON object" : hansa_printable(error.text).text);
}

/* The model has taken every record that makes sense, so one that is left over cannot be honoured. */
static hansa_status check_recorded_types(const model_file *file, const json_t *types) {
    for (const weight *each = file->first; each < file->end; each++) {
        json_t *type = NULL;
        TRY(hansa_json_find_member(types, each->name, &type));
        if (type && each->entry->dtype == HANSA_UINT8)
            return hansa_blame_weight(
                FAIL(HANSA_ERROR_CORRUPT, "the metadata gives it the type '%s'", SHOWN(json_text(type))),
                each);
    }
    return HANSA_OK;
}

static hansa_status read_metadata(inventory *list, model_file *file) {
    const hansa_model_info *info = &file->model->info;
    if (!info->metadata)
        return HANSA_OK;
    json_error_t error;
    TRY(hansa_json_parse((hansa_text){info->metadata, info->metadata_size}, HEADER_SUBJECT, &file->metadata,
                         &error));
    if (!file->metadata)
        return FAIL(HANSA_ERROR_CORRUPT, "the metadata is invalid: %s", hansa_printable(error.text).text);
    json_t *types = NULL;
    json_t *tile = NULL;
    json_t *settings = NULL;
    json_t *comfy = NULL;
    hansa_status status = take_document(file->metadata, RECORDED_TYPES_KEY, &types);
    if (status == HANSA_OK)
        status = check_recorded_types(file, types);
    if (status == HANSA_OK)
        status = take_document(file->metadata, RECORDED_TILE_KEY, &tile);
    if (status == HANSA_OK && tile)
        status = hansa_read_recorded_tile(tile, file->recorded_tile);
    if (status == HANSA_OK)
        status = take_document(file->metadata, SETTINGS_KEY, &settings);
    if (status == HANSA_OK)
        status = hansa_read_settings(settings, list->settings);
    if (status == HANSA_OK)
        status = take_document(file->metadata, COMFY_METADATA_KEY, &comfy);
    if (status == HANSA_OK && comfy)
        status = hansa_read_comfy_metadata(comfy, &file->comfy_layers);
    list->is_said_to_be_scaled |= json_object_size(settings) > 0;
    list->is_from_comfy |= comfy != NULL;
    json_decref(types);
    json_decref(tile);
    json_decref(settings);
    json_decref(comfy);
    return status;
}

static hansa_status check_entry(const weight *tensor) {
    TRY(hansa_entry_check_plain(tensor->entry));
    if (tensor->entry->dtype == HANSA_UNDEFINED)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it has the unknown type '%s'",
                    hansa_printable(tensor->entry->dtype_name).text);
    return hansa_weight_view(tensor, &(tensor_view){0});
}

static hansa_status list_file(inventory *list, model_file *file) {
    if (file->model->format != &hansa_safetensors_format || file->model->info.other_member_count)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "this is not a valid safetensors file, or an archive of one, and only those can be cast");
    file->first = file->end = list->weights + list->count;
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(file->model, i)); i++) {
        weight *added = list->by_name[list->count++] = file->end++;
        *added = (weight){.file = file,
                          .entry = entry,
                          .name = entry_name(entry),
                          .type = hansa_dtype_info(entry->dtype),
                          .row_length = entry->rank ? entry->shape[entry->rank - 1] : 1};
        TRY(hansa_blame_weight(check_entry(added), added));
        if (text_is(hansa_last_part(added->name), COMFY_OLD_MARKER)) {
            added->use = IS_DROPPED;
            list->is_from_comfy = true;
        }
    }
    return read_metadata(list, file);
}

static bool is_loose_scale(const inventory *list, const weight *tensor) {
    return hansa_is_among(hansa_last_part(tensor->name), LOOSE_SCALES) &&
           (list->settings->scales_caches || ((list->has_scaled || list->is_said_to_be_scaled) &&
                                              hansa_entry_element_count(tensor->entry) == 1));
}

hansa_status hansa_take_inventory(inventory *list) {
    size_t total = 0;
    for (size_t i = 0; i < list->file_count; i++)
        total += list->files[i].model->info.tensor_count;
    list->weights = calloc(total + 1, sizeof *list->weights);
    list->by_name = calloc(total + 1, sizeof(weight *));
    if (!list->weights || !list->by_name)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < list->file_count; i++) {
        model_file *file = &list->files[i];
        hansa_status status = list_file(list, file);
        TRY(file->path ? hansa_blame_path(status, file->path) : status);
    }
    qsort(list->by_name, list->count, sizeof(weight *), by_name);
    FOR_EACH_WEIGHT (each, list) {
        TRY(hansa_blame_weight(hansa_recognize(list, each), each));
        list->files[each->file - list->files].has_scaled |= each->form != NULL;
        list->has_scaled |= each->form != NULL;
    }
    TRY(hansa_check_assumed_tiles(list));
    FOR_EACH_WEIGHT (each, list) {
        TRY(hansa_blame_weight(hansa_check_is_marked(list, each), each));
        if (each->use == HOLDS_VALUES && is_loose_scale(list, each))
            each->use = IS_DROPPED;
    }
    for (size_t i = 0; list->has_scaled && i < list->file_count; i++)
        hansa_remove_method_names(list->files[i].metadata);
    return list->takes_as_stored ? HANSA_OK : hansa_refuse_strays(list);
}

void hansa_inventory_free(inventory *list) {
    for (size_t i = 0; i < list->file_count; i++) {
        json_decref(list->files[i].metadata);
        json_decref(list->files[i].comfy_layers);
    }
    free(list->files);
    free(list->weights);
    free(list->by_name);
    hansa_buffer_free(&list->name);
}
