#include "convert/recognize.h"

#include "convert/comfy.h"
#include "convert/tiles.h"
#include "core/bytes.h"

static bool is_wide_float(const weight *tensor) {
    return tensor->type->kind == KIND_FLOAT && tensor->type->bits >= 16;
}

static bool has_shape(const hansa_model_entry *entry, int rank, const int64_t *shape) {
    return entry->rank == rank && memcmp(entry->shape, shape, (size_t)rank * sizeof *shape) == 0;
}

/* Bytes hold the type that their convention has. False if it has none. */
static bool set_type(const stored_settings *settings, weight *trial) {
    const hansa_model_entry *entry = trial->entry;
    if (has_trait(trial, TRANSPOSED_BLOCKS)) {
        if (entry->dtype != HANSA_UINT8 || entry->rank != 4 || entry->shape[3] != MX_BLOCK / 2)
            return false;
        trial->row_length *= entry->shape[2];
    }
    if (entry->dtype != HANSA_UINT8)
        return true;
    bool has_float_scales = trial->scaling == HANSA_SCALING_TENSOR;
    trial->type = hansa_dtype_info(has_float_scales                           ? HANSA_HIFLOAT8
                                   : trial->scaling == HANSA_SCALING_HIFLOAT4 ? HANSA_HIFLOAT4
                                                                              : HANSA_FLOAT4_E2M1FN);
    trial->row_length *= 8 / trial->type->bits;
    return entry->rank && (!has_float_scales || settings->bytes_are_hifloat8);
}

static bool global_fits(const weight *trial, const tensor_view *view) {
    const hansa_model_entry *global = trial->global->entry;
    return global->dtype == HANSA_FLOAT32 &&
           (global->size == sizeof(float) || (view->rank == 3 && has_shape(global, 1, view->shape)));
}

static bool block_scales_fit(const weight *trial, const quant_scheme *quant, const tensor_view *view) {
    const hansa_model_entry *scales = trial->scales->entry;
    tensor_view usual;
    if (hansa_scales_shape(quant, view->rank, view->shape, &usual) != HANSA_OK ||
        (trial->global && !global_fits(trial, view)))
        return false;
    /* Only a marker can say that bytes are NVFP4's scales. */
    bool may_be_bytes = quant->scaling != HANSA_SCALING_NVFP4 || trial->form->marker;
    if (scales->dtype != quant->scale_dtype && (scales->dtype != HANSA_UINT8 || !may_be_bytes))
        return false;
    if (!has_trait(trial, SCALES_IN_TILES))
        return has_shape(scales, usual.rank, usual.shape);
    return view->rank == 2 && scales->size == round_up((uint64_t)usual.shape[0], SCALE_TILE_ROWS) *
                                                  round_up((uint64_t)usual.shape[1], SCALE_TILE_COLUMNS);
}

/* How many scales a matrix has along its two sides. False unless the shape says that. */
static bool count_scales(const hansa_model_entry *scales, const tensor_view *view, int64_t counts[2]) {
    int stack = view->rank - 2;
    if (stack < 0 || scales->rank < stack || scales->rank > view->rank ||
        memcmp(scales->shape, view->shape, (size_t)stack * sizeof *view->shape) != 0)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        counts[axis] = stack + axis < scales->rank ? scales->shape[stack + axis] : 1;
        if (counts[axis] < 1 || counts[axis] > view->shape[stack + axis])
            return false;
    }
    /* With one axis less, they are one for each row. In a stack of squares that could be each column too. */
    return scales->rank != stack + 1 || counts[0] == 1 ||
           (counts[0] == view->shape[stack] && (!stack || counts[0] != view->shape[stack + 1]));
}

static hansa_status lay_out_float_scales(inventory *list, hansa_text ending, const tensor_view *view,
                                         weight *trial, bool *fits) {
    const hansa_model_entry *scales = trial->scales->entry;
    *fits = is_wide_float(trial->scales) || scales->dtype == HANSA_FLOAT8_E8M0FNU ||
            (scales->dtype == HANSA_UINT8 && list->settings->scales_are_exponents);
    /* A layer may have a parameter of that name. */
    *fits = *fits && (scales->rank >= 2 || !text_is(ending, ".scale"));
    if (!*fits || hansa_entry_element_count(scales) == 1)
        return HANSA_OK;
    tiled_matrix matrix = {.layer = hansa_layer_of(trial->name)};
    if (!(*fits = count_scales(scales, view, matrix.counts)))
        return HANSA_OK;
    memcpy(matrix.recorded, trial->file->recorded_tile, sizeof matrix.recorded);
    memcpy(matrix.sides, view->shape + view->rank - 2, sizeof matrix.sides);
    /* These are the names and types that Hansa has written for such tiles. */
    matrix.may_have_usual_tiles = list->may_have_usual_tiles && scales->dtype == HANSA_FLOAT32 &&
                                  text_is(ending, "_scale_inv") == (trial->type->code == HANSA_FLOAT8_E4M3FN);
    trial->scaling = HANSA_SCALING_BLOCK;
    found_tile tile;
    TRY(hansa_find_tile(list->settings, &matrix, &tile));
    memcpy(trial->tile, tile.sides, sizeof trial->tile);
    trial->has_assumed_tile = tile.is_assumed;
    list->has_unusual_tiles |= tile.is_unusual;
    return HANSA_OK;
}

static hansa_status try_scales(inventory *list, hansa_text ending, weight *trial, bool *fits) {
    weight *scales = NULL;
    weight *global = NULL;
    TRY(hansa_find_companion(list, trial, ending, &scales));
    if (scales && trial->form->global)
        TRY(hansa_find_companion(list, trial, text_from(trial->form->global), &global));
    trial->scales = scales;
    trial->global = global;
    quant_scheme quant;
    tensor_view view;
    if (!scales || scales->form || (trial->form->global && !global) || !set_type(list->settings, trial) ||
        hansa_stored_scheme(trial, &quant) != HANSA_OK || hansa_weight_view(trial, &view) != HANSA_OK)
        return HANSA_OK;
    if (has_float_scales(&quant))
        TRY(lay_out_float_scales(list, ending, &view, trial, fits));
    else
        *fits = block_scales_fit(trial, &quant, &view);
    if (*fits)
        scales->use = (global ? global : scales)->use = HOLDS_SCALES;
    return HANSA_OK;
}

static hansa_status try_convention(inventory *list, const convention *row, weight *tensor) {
    if (!text_ends_with(tensor->name, row->elements))
        return HANSA_OK;
    FOR_EACH_WORD (ending, row->scales) {
        weight trial = *tensor;
        trial.name = text_without(tensor->name, row->elements);
        trial.form = row;
        trial.scaling = row->scaling;
        bool fits = false;
        TRY(try_scales(list, ending, &trial, &fits));
        if (fits) {
            *tensor = trial;
            break;
        }
    }
    return HANSA_OK;
}

static hansa_status drop_zero_point(inventory *list, const weight *tensor) {
    weight *point = NULL;
    TRY(hansa_find_companion(list, tensor, text_from(ZERO_POINT_ENDING), &point));
    if (!point || point->use != HOLDS_VALUES)
        return HANSA_OK;
    buffer bytes = {0};
    hansa_status status = hansa_read_whole(list, point, &bytes);
    bool is_zero = status == HANSA_OK;
    for (size_t i = 0; is_zero && i < bytes.size; i++)
        is_zero = !bytes.data[i];
    hansa_buffer_free(&bytes);
    point->use = is_zero ? IS_DROPPED : HOLDS_VALUES;
    return status;
}

static hansa_status claim_the_rest(inventory *list, weight *tensor) {
    weight *found = NULL;
    TRY(hansa_find_companion(list, tensor, text_from(SMOOTHING_ENDING), &found));
    if (found && is_wide_float(found) && tensor->entry->rank == 2 &&
        found->row_length == tensor->row_length &&
        (int64_t)hansa_entry_element_count(found->entry) == tensor->row_length) {
        found->use = HOLDS_SCALES;
        tensor->smoothing = found;
    }
    if (!found && list->settings->has_smoothing && list->is_fragment)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it may have a smoothing scale in another shard; cast the folder");
    FOR_EACH_WORD (ending, DROPPED_ENDINGS) {
        TRY(hansa_find_companion(list, tensor, ending, &found));
        if (found && found->use == HOLDS_VALUES && !found->form)
            found->use = IS_DROPPED;
    }
    return drop_zero_point(list, tensor);
}

/* ComfyUI and ModelOpt have the same names for NVFP4, but lay it out differently. */
static hansa_status check_marking(inventory *list, const weight *tensor, const json_t *marker) {
    if (has_trait(tensor, SCALES_IN_TILES) && list->settings->programs >> MODELOPT & 1)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "it is marked as both ComfyUI's and ModelOpt's, which order scales differently");
    /* With no scale, ComfyUI takes 8-bit floats as they are. */
    if (marker && !tensor->form &&
        !(tensor->type->kind == KIND_FLOAT &&
          text_starts_with(hansa_comfy_format(marker), text_from("float8"))))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is marked as ComfyUI's '%s', but lacks the scales for that",
                    SHOWN(hansa_comfy_format(marker)));
    return HANSA_OK;
}

static hansa_status find_convention(inventory *list, weight *tensor, const json_t *marker) {
    bool may_be_codes = tensor->entry->size && tensor->entry->size < INT64_MAX / 8 &&
                        (is_narrow_float(tensor->type) || tensor->type->code == HANSA_UINT8);
    const convention *row = NULL;
    for (size_t i = 0; may_be_codes && !tensor->form && (row = hansa_convention_at(i)); i++)
        if (marker ? hansa_is_among(hansa_comfy_format(marker), row->marker) : !row->marker)
            TRY(try_convention(list, row, tensor));
    TRY(check_marking(list, tensor, marker));
    if (tensor->form)
        TRY(claim_the_rest(list, tensor));
    return has_trait(tensor, SCALES_IN_TILES) ? hansa_check_not_padded(list, tensor, marker) : HANSA_OK;
}

hansa_status hansa_recognize(inventory *list, weight *tensor) {
    if (tensor->use != HOLDS_VALUES)
        return HANSA_OK;
    json_t *marker = NULL;
    hansa_status status = hansa_take_comfy_marker(list, tensor, &marker);
    if (status == HANSA_OK)
        status = find_convention(list, tensor, marker);
    json_decref(marker);
    return status;
}
