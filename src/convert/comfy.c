#include "convert/comfy.h"

#include "core/bytes.h"
#include "core/json.h"

#include <stdlib.h>

/* The first versions of the metadata gave the format alone. */
hansa_text hansa_comfy_format(const json_t *marker) {
    return json_text(json_is_object(marker) ? json_object_get(marker, "format") : marker);
}

static hansa_status check_marker(const json_t *marker) {
    bool is_known = false;
    const convention *row = NULL;
    for (size_t i = 0; (row = hansa_convention_at(i)); i++)
        is_known |= hansa_is_among(hansa_comfy_format(marker), row->marker);
    if (!is_known)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "Hansa cannot undo ComfyUI's format '%s'",
                    SHOWN(hansa_comfy_format(marker)));
    FOR_EACH_MEMBER (member, marker)
        if (!hansa_is_among(member_key(member), COMFY_MARKER_KEYS) &&
            !hansa_is_empty_setting(json_object_iter_value(member)))
            return FAIL(HANSA_ERROR_UNSUPPORTED,
                        "Hansa does not understand ComfyUI's setting '%s', and so cannot undo it",
                        SHOWN(member_key(member)));
    return HANSA_OK;
}

hansa_status hansa_read_comfy_metadata(const json_t *document, json_t **layers) {
    json_t *table = json_object_get(document, "layers");
    if (!json_is_object(table))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the metadata '" COMFY_METADATA_KEY "' lists no layers");
    FOR_EACH_MEMBER (member, table)
        TRY(check_marker(json_object_iter_value(member)));
    *layers = json_incref(table);
    return HANSA_OK;
}

/* The metadata may leave out a prefix, such as model.diffusion_model. */
static hansa_status find_in_metadata(const weight *owner, json_t **marker) {
    enum { DEEPEST_PREFIX = 4 };
    hansa_text layer = hansa_layer_of(owner->name);
    for (int depth = 0; !*marker && depth < DEEPEST_PREFIX; depth++) {
        TRY(hansa_json_find_member(owner->file->comfy_layers, layer, marker));
        hansa_take_piece(&layer, '.', &(hansa_text){0});
    }
    return HANSA_OK;
}

hansa_status hansa_take_comfy_marker(inventory *list, const weight *owner, json_t **marker) {
    weight *holder = NULL;
    *marker = NULL;
    if (!text_is(hansa_last_part(owner->name), "weight"))
        return HANSA_OK;
    TRY(hansa_find_companion(list, owner, text_from(COMFY_MARKER), &holder));
    if (holder) {
        holder->use = IS_DROPPED;
        list->is_from_comfy = true;
    }
    /* As in ComfyUI, the metadata has the last word. */
    TRY(find_in_metadata(owner, marker));
    if (json_incref(*marker) || !holder)
        return HANSA_OK;
    buffer text = {0};
    hansa_status status = hansa_read_whole(list, holder, &text);
    if (status == HANSA_OK)
        status = hansa_json_read_document((hansa_text){(const char *)text.data, text.size}, marker);
    hansa_buffer_free(&text);
    return status == HANSA_OK
               ? check_marker(*marker)
               : FAIL(status, "its marker '%s' cannot be read: %s", SHOWN(holder->name), hansa_last_error());
}

hansa_status hansa_check_is_marked(const inventory *list, const weight *tensor) {
    if (list->is_from_comfy && tensor->form && !tensor->form->marker &&
        tensor->form->scaling != HANSA_SCALING_TENSOR)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "this model is ComfyUI's, but no marker gives this layer's format");
    return HANSA_OK;
}

enum { PIECE = 1 << 16 };

/* Clears each of `may_be_padded`, for the last row and the last column, unless all its codes are zero. A
 * small value that was rounded to zero keeps its sign, so a real row or column seldom passes. */
static hansa_status look_for_zeros(const inventory *list, const weight *tensor, uint8_t *piece,
                                   bool may_be_padded[2]) {
    const hansa_model_entry *entry = tensor->entry;
    uint64_t row_size = entry->size / (uint64_t)entry->shape[0];
    uint8_t last_element = tensor->type->bits < 8 ? 0x0F : 0xFF;
    for (uint64_t end = entry->size;
         end && (may_be_padded[1] || (may_be_padded[0] && entry->size - end < row_size));) {
        size_t size = (size_t)min_u64(end, PIECE);
        end -= size;
        TRY(hansa_model_read_bytes(list->context, tensor->file->model, entry->offset + end, piece, size));
        for (size_t i = row_size - 1 - end % row_size; i < size; i += row_size)
            may_be_padded[1] &= !(piece[i] & last_element);
        for (size_t i = size; i-- > 0 && entry->size - (end + i) <= row_size;)
            may_be_padded[0] &= !piece[i];
    }
    return HANSA_OK;
}

hansa_status hansa_check_not_padded(inventory *list, const weight *tensor, const json_t *marker) {
    const json_t *shape = json_object_get(marker, "orig_shape");
    int64_t rows = tensor->entry->shape[0];
    weight *bias = NULL;
    TRY(hansa_find_companion(list, tensor, text_from(".bias"), &bias));
    if ((bias && (int64_t)hansa_entry_element_count(bias->entry) != rows) ||
        (json_is_array(shape) && (json_integer_value(json_array_get(shape, 0)) != rows ||
                                  json_integer_value(json_array_get(shape, 1)) != tensor->row_length)))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "ComfyUI has padded it, and Hansa cannot cut the padding off");
    if (json_is_array(shape) || list->takes_as_stored)
        return HANSA_OK;
    int64_t block = tensor->scaling == HANSA_SCALING_NVFP4 ? NVFP4_BLOCK : MX_BLOCK;
    bool may_be_padded[2] = {!bias && rows % block == 0, !tensor->smoothing};
    uint8_t *piece = malloc(PIECE);
    hansa_status status =
        piece ? look_for_zeros(list, tensor, piece, may_be_padded) : FAIL_MEMORY("a tensor");
    free(piece);
    if (status != HANSA_OK || !(may_be_padded[0] || may_be_padded[1]))
        return status;
    return hansa_offer_override(list, FAIL(HANSA_ERROR_UNSUPPORTED,
                                           "its last %s is all zeros, so ComfyUI may have padded it, and the "
                                           "file does not give its true shape",
                                           may_be_padded[0] ? "row" : "column"));
}
