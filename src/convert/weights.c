/* Recognises the conventions by which files hold scaled weights. */
#include "convert/weights.h"

#include "core/bytes.h"
#include "core/json.h"
#include "formats/safetensors.h"

#include <stdlib.h>

typedef struct weight_search {
    const hansa_model *model;
    const hansa_convert_options *options;
    json_t *types;
    buffer name;
    const hansa_model_entry *bare; /* a narrow float weight with no scales */
    bool any_scaled;
    /* Layers that have a narrow float with no scales, and those with a wider tensor that is named like one.
     */
    json_t *bare_layers, *suspects;
} weight_search;

/* Takes the first of these names after the layer's prefix that any shard has. A file with an `owner` of its
 * own is another copy of the model, and not a shard. */
static hansa_status find(weight_search *search, const hansa_model_entry *owner, hansa_text prefix,
                         const char *const *lasts, stored_tensor *found) {
    *found = (stored_tensor){0};
    for (; *lasts && !found->entry; lasts++) {
        search->name.size = 0;
        TRY(hansa_buffer_append(&search->name, prefix.data, prefix.size));
        TRY(hansa_buffer_append(&search->name, *lasts, strlen(*lasts)));
        for (size_t i = 0; i <= search->options->shard_count && !found->entry; i++) {
            found->model = i ? search->options->shards[i - 1] : search->model;
            const hansa_model_entry *rival = NULL;
            if (i && owner &&
                hansa_model_find(found->model, owner->name, owner->name_size, &rival) == HANSA_OK)
                continue;
            hansa_status status = hansa_model_find(found->model, (const char *)search->name.data,
                                                   search->name.size, &found->entry);
            if (status == HANSA_ERROR_CORRUPT)
                return status;
        }
    }
    return found->entry ? hansa_blame_tensor(hansa_entry_check_plain(found->entry), found->entry->name)
                        : HANSA_OK;
}

static bool is_narrow(const hansa_model_entry *entry) {
    return hansa_dtype_bits(entry->dtype) <= 8 || last_name_is(entry_name(entry), "weight_packed");
}

static hansa_status find_scales(weight_search *search, hansa_text prefix, weight *tensor) {
    const hansa_model_entry *owner = tensor->elements.entry;
    TRY(find(search, owner, prefix, (const char *[]){"weight_scale_inv", "weight_scale", "scale", NULL},
             &tensor->scales));
    /* A layer may have a parameter of that last name. */
    if (tensor->scales.entry && last_name_is(entry_name(tensor->scales.entry), "scale") &&
        tensor->scales.entry->rank < 2)
        tensor->scales.entry = NULL;
    TRY(find(search, owner, prefix, (const char *[]){"weight_global_scale", "weight_scale_2", NULL},
             &tensor->global));
    tensor->global_divides =
        tensor->global.entry && text_ends_with(entry_name(tensor->global.entry), "global_scale");
    return HANSA_OK;
}

/* The length that cuts `whole` into so many groups: the one that the settings give, 128, or one that divides.
 */
static int32_t group_length(int64_t whole, int64_t groups, int32_t stated) {
    int32_t usual = stated > 0 ? stated : DEFAULT_TILE;
    if ((stated > 0 && groups != 1 && groups != whole) ||
        (int64_t)divide_up((uint64_t)whole, (uint64_t)usual) == groups || !groups || whole % groups ||
        whole / groups > INT32_MAX)
        return usual;
    return (int32_t)(whole / groups);
}

static hansa_scheme float_scaled_scheme(const weight *tensor, const hansa_convert_options *stated) {
    const hansa_model_entry *elements = tensor->elements.entry;
    const hansa_model_entry *scales = tensor->scales.entry;
    hansa_scheme scheme = {sizeof scheme, HANSA_SCALING_TENSOR, .dtype = tensor->type->code};
    if (scheme.dtype == HANSA_UINT8 && stated->stored_as_hifloat8)
        scheme.dtype = HANSA_HIFLOAT8;
    if (hansa_entry_element_count(scales) == 1)
        return scheme;
    scheme.scaling =
        scales->rank == elements->rank && scales->rank > 1 ? HANSA_SCALING_BLOCK : HANSA_SCALING_CHANNEL;
    if (scheme.scaling == HANSA_SCALING_BLOCK) {
        scheme.block_rows = group_length(elements->shape[scales->rank - 2], scales->shape[scales->rank - 2],
                                         stated->stored_block_rows);
        scheme.block_columns =
            group_length(tensor->row_length, scales->shape[scales->rank - 1], stated->stored_block_columns);
    }
    return scheme;
}

static hansa_scheme scheme_of(const weight *tensor, const hansa_convert_options *stated) {
    const hansa_model_entry *scales = tensor->scales.entry;
    hansa_dtype dtype = tensor->type->code;
    hansa_dtype narrow = dtype == HANSA_UINT8 ? HANSA_FLOAT4_E2M1FN : dtype;
    bool has_byte_scales = scales->dtype == HANSA_UINT8 || scales->dtype == HANSA_FLOAT8_E8M0FNU;
    if (scales->dtype == HANSA_UINT8 && scales->rank == tensor->elements.entry->rank + 1)
        return (hansa_scheme){sizeof(hansa_scheme), HANSA_SCALING_HIFLOAT4,
                              .dtype = dtype == HANSA_UINT8 ? HANSA_HIFLOAT4 : dtype};
    if (scales->dtype == HANSA_FLOAT8_E4M3FN && tensor->global.entry)
        return (hansa_scheme){sizeof(hansa_scheme), HANSA_SCALING_NVFP4, .dtype = narrow};
    if (scales->dtype == HANSA_UINT8 || (has_byte_scales && hansa_dtype_bits(narrow) < 8))
        return (hansa_scheme){sizeof(hansa_scheme), HANSA_SCALING_MX, .dtype = narrow};
    return float_scaled_scheme(tensor, stated);
}

/* A U8 entry counts its last axis in bytes. */
static void set_type(weight *tensor, const dtype_info *type) {
    const hansa_model_entry *entry = tensor->elements.entry;
    tensor->type = type;
    tensor->row_length = entry->rank ? entry->shape[entry->rank - 1] : 1;
    if (entry->dtype == HANSA_UINT8 && tensor->row_length <= INT64_MAX / 8)
        tensor->row_length = tensor->row_length * 8 / type->bits;
}

static bool holds_its_shape(const hansa_model_entry *entry, hansa_dtype dtype, int64_t count) {
    int64_t size = 0;
    return hansa_dtype_nbytes(dtype, count, &size) == HANSA_OK && (uint64_t)size == entry->size;
}

static hansa_status settle_scheme(const weight_search *search, weight *tensor) {
    const hansa_model_entry *scales = tensor->scales.entry;
    const hansa_model_entry *global = tensor->global.entry;
    hansa_scheme scheme = scheme_of(tensor, search->options);
    tensor_view view;
    tensor_view usual;
    bool fits = hansa_scheme_import(&scheme, &tensor->quant) == HANSA_OK;
    if (fits)
        set_type(tensor, tensor->quant.type);
    fits = fits && hansa_weight_view(tensor, &view) == HANSA_OK &&
           hansa_scales_shape(&tensor->quant, view.rank, view.shape, &usual) == HANSA_OK &&
           (int64_t)hansa_entry_element_count(scales) == usual.count &&
           holds_its_shape(scales, scales->dtype, usual.count) &&
           (!has_float_scales(&tensor->quant) ||
            (hansa_dtype_info(scales->dtype)->kind == KIND_FLOAT && hansa_dtype_bits(scales->dtype) >= 8)) &&
           (global ? scheme.scaling == HANSA_SCALING_NVFP4 && global->dtype == HANSA_FLOAT32 &&
                         global->size == sizeof(float)
                   : true);
    if (fits)
        return HANSA_OK;
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "this %s, with the %s scales '%s', is in no scaled format that Hansa knows%s",
                tensor->elements.entry->dtype_name, hansa_printable(scales->dtype_name).text,
                hansa_printable(scales->name).text,
                tensor->type->code == HANSA_UINT8 ? "; for HiFloat8, cast the folder with its config.json"
                                                  : "");
}

hansa_conversion hansa_weight_facts(const weight *tensor, const tensor_view *view) {
    return (hansa_conversion){.name = tensor->name.data,
                              .name_size = tensor->name.size,
                              .rank = view->rank,
                              .shape = view->shape,
                              .dtype = tensor->type->code,
                              .was_scaled = tensor->scales.entry != NULL};
}

hansa_status hansa_weight_view(const weight *tensor, tensor_view *view) {
    const hansa_model_entry *entry = tensor->elements.entry;
    int64_t shape[HANSA_MAX_RANK];
    for (int32_t i = 0; i < entry->rank && i < HANSA_MAX_RANK; i++)
        shape[i] = i + 1 == entry->rank ? tensor->row_length : entry->shape[i];
    TRY(hansa_view_import_shape(&(hansa_tensor){.struct_size = sizeof(hansa_tensor),
                                                .dtype = tensor->type->code,
                                                .rank = entry->rank,
                                                .shape = shape},
                                view));
    if (view->nbytes != entry->size)
        return FAIL(HANSA_ERROR_CORRUPT, "it is %s, but has %zu bytes", hansa_view_text(view).text,
                    (size_t)entry->size);
    return HANSA_OK;
}

static hansa_status describe(weight_search *search, const hansa_model_entry *entry, weight *tensor) {
    *tensor = (weight){.name = entry_name(entry), .elements = {search->model, entry}};
    TRY(hansa_entry_check_plain(entry));
    if (entry->dtype == HANSA_UNDEFINED)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it has the unknown type '%s'",
                    hansa_printable(entry->dtype_name).text);
    hansa_dtype dtype = entry->dtype;
    const char *recorded = json_string_value(json_object_getn(search->types, entry->name, entry->name_size));
    if (recorded && dtype == HANSA_UINT8)
        TRY(hansa_dtype_from_name(recorded, &dtype));
    if (dtype != entry->dtype && (hansa_dtype_info(dtype)->kind != KIND_FLOAT || hansa_dtype_bits(dtype) > 8))
        return FAIL(HANSA_ERROR_CORRUPT, "the metadata gives it the type %s", hansa_dtype_name(dtype));
    set_type(tensor, hansa_dtype_info(dtype));
    if (entry->dtype == HANSA_UINT8 && entry->rank == 4 && text_ends_with(tensor->name, "blocks"))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "MXFP4 in gpt-oss's layout of blocks cannot be dequantised");
    if (last_name_is(tensor->name, "qweight"))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "integer formats such as GPTQ and AWQ cannot be dequantised");
    hansa_text name =
        last_name_is(tensor->name, "weight_packed") ? text_without(tensor->name, "_packed") : tensor->name;
    if (is_narrow(entry) && last_name_is(name, "weight")) {
        TRY(find_scales(search, text_without(name, "weight"), tensor));
        search->any_scaled |= tensor->scales.entry != NULL;
        if (!tensor->scales.entry && tensor->type->kind == KIND_FLOAT)
            search->bare = entry;
    }
    if (!tensor->scales.entry)
        return hansa_weight_view(tensor, &(tensor_view){0});
    tensor->name = name;
    return settle_scheme(search, tensor);
}

/* Whether the entry is a scale that goes with its weight. Those of activations mean nothing without it. */
static hansa_status is_companion(weight_search *search, const hansa_model_entry *entry, bool *companion) {
    static const char *const lasts[] = {
        "weight_scale_inv",   "weight_scale", "weight_global_scale", "weight_scale_2", "input_scale",
        "input_global_scale", "scale"};
    *companion = false;
    for (size_t i = 0; i < COUNT_OF(lasts) && !*companion; i++) {
        if (!last_name_is(entry_name(entry), lasts[i]))
            continue;
        stored_tensor owner;
        TRY(find(search, NULL, text_without(entry_name(entry), lasts[i]),
                 (const char *[]){"weight_packed", "weight", NULL}, &owner));
        *companion = owner.entry && is_narrow(owner.entry);
        if (*companion && strcmp(lasts[i], "scale") == 0) {
            weight scaled = {0};
            TRY(find_scales(search, text_without(entry_name(entry), "scale"), &scaled));
            *companion = scaled.scales.entry == entry;
        }
        if (!owner.entry && lasts[i][0] == 'w')
            return FAIL(HANSA_ERROR_UNSUPPORTED,
                        "the weight that it scales is missing; if this is a shard, cast its folder");
    }
    if (!*companion && text_ends_with(entry_name(entry), "_scale_inv") &&
        !last_name_is(entry_name(entry), "weight_scale_inv"))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "only the scales of a tensor that is called weight can be applied");
    return HANSA_OK;
}

static hansa_status note_layer(weight_search *search, const weight *tensor) {
    const char *dot = memrchr(tensor->name.data, '.', tensor->name.size);
    size_t layer_size = dot ? (size_t)(dot - tensor->name.data) : 0;
    bool is_float =
        !tensor->scales.entry && hansa_dtype_info(tensor->elements.entry->dtype)->kind == KIND_FLOAT;
    bool is_narrow_float = is_float && is_narrow(tensor->elements.entry);
    json_t *set = is_narrow_float                                               ? search->bare_layers
                  : is_float && strstr(tensor->name.data + layer_size, "scale") ? search->suspects
                                                                                : NULL;
    if (set && json_object_setn_new_nocheck(set, tensor->name.data, layer_size,
                                            json_string_nocheck(tensor->name.data)) != 0)
        return FAIL_MEMORY("the list of tensors");
    const json_t *suspect = json_object_getn(search->suspects, tensor->name.data, layer_size);
    if (suspect && json_object_getn(search->bare_layers, tensor->name.data, layer_size))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "'%s' looks like a scale in a convention that Hansa does not know",
                    hansa_printable(json_string_value(suspect)).text);
    return HANSA_OK;
}

static hansa_status read_metadata(const hansa_model *model, weight_search *search, weight_list *list) {
    if (!model->info.metadata)
        return HANSA_OK;
    json_error_t error;
    TRY(hansa_json_parse((hansa_text){model->info.metadata, model->info.metadata_size}, HEADER_SUBJECT,
                         &list->metadata, &error));
    const char *types = json_string_value(json_object_get(list->metadata, TYPES_KEY));
    if (types)
        TRY(hansa_json_parse((hansa_text){types, strlen(types)}, HEADER_SUBJECT, &search->types, &error));
    if (!list->metadata || (types && !search->types))
        return FAIL(HANSA_ERROR_CORRUPT, "the metadata is invalid: %s", hansa_printable(error.text).text);
    json_object_del(list->metadata, TYPES_KEY);
    return HANSA_OK;
}

/* Cast as it is, such a weight would be hundreds of times too large. */
static hansa_status check_none_lacks_scales(const weight_search *search) {
    const hansa_model_entry *bare = search->bare;
    if (bare && search->any_scaled)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "tensor '%s' has no scales, though others do; if this is a shard, cast its folder",
                    hansa_printable(bare->name).text);
    return HANSA_OK;
}

static hansa_status fill_list(weight_search *search, weight_list *list) {
    const hansa_model *model = search->model;
    if (model->format != &hansa_safetensors_format || model->info.other_member_count)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not a valid safetensors file, or an archive of one");
    TRY(read_metadata(model, search, list));
    list->weights = calloc(model->info.tensor_count + 1, sizeof *list->weights);
    if (!list->weights || !search->bare_layers || !search->suspects)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < model->info.tensor_count; i++) {
        const hansa_model_entry *entry = hansa_model_get_entry(model, i);
        bool companion = false;
        hansa_status status = is_companion(search, entry, &companion);
        if (status == HANSA_OK && !companion)
            status = describe(search, entry, &list->weights[list->count]);
        if (status == HANSA_OK && !companion)
            status = note_layer(search, &list->weights[list->count++]);
        if (status != HANSA_OK)
            return FAIL(status, "tensor '%s': %s", hansa_printable(entry->name).text, hansa_last_error());
    }
    return check_none_lacks_scales(search);
}

hansa_status hansa_list_weights(const hansa_model *model, const hansa_convert_options *options,
                                weight_list *list) {
    *list = (weight_list){0};
    weight_search search = {
        .model = model, .options = options, .bare_layers = json_object(), .suspects = json_object()};
    hansa_status status = fill_list(&search, list);
    json_decref(search.types);
    json_decref(search.bare_layers);
    json_decref(search.suspects);
    hansa_buffer_free(&search.name);
    return status;
}

void hansa_weight_list_free(weight_list *list) {
    free(list->weights);
    json_decref(list->metadata);
}
