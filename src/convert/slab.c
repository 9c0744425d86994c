#include "convert/slab.h"

#include "cast/cast.h"
#include "convert/damage.h"
#include "core/bytes.h"

void hansa_slab_room_free(slab_room *room) {
    buffer *const all[] = {&room->elements, &room->scales, &room->decoded, &room->widened};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        hansa_buffer_free(all[i]);
    hansa_row_room_free(&room->input);
}

static hansa_status raise_maximum(const inventory *list, const weight *source, row_room *room,
                                  uint32_t *largest) {
    row_cursor cursor;
    TRY(hansa_rows_begin(list, source, (row_needs){.band = 1, .bits = 8}, &cursor));
    while (cursor.next_row < cursor.rows) {
        tensor_view values;
        uint32_t maximum = 0;
        TRY(hansa_rows_next(&cursor, room, &values));
        TRY(hansa_find_maximum(list->context, &values, &maximum));
        *largest = maximum > *largest ? maximum : *largest;
    }
    return HANSA_OK;
}

/* A server that joins NVFP4 layers keeps one of their global scales for all, so they must have the same. It
 * does keep each layer's own FP8 scale. */
static weight *next_sharing(const quant_scheme *quant, const weight *first, const weight *last) {
    weight *next = quant->scaling == HANSA_SCALING_NVFP4 ? last->next_fused : NULL;
    while (next && next != first && next->outcome != HANSA_CONVERTED)
        next = next->next_fused;
    return next == first ? NULL : next;
}

static hansa_status find_tensor_scale(const inventory *list, const quant_scheme *quant, weight *source,
                                      row_room *room) {
    uint32_t largest = 0;
    for (const weight *each = source; each; each = next_sharing(quant, source, each))
        TRY(hansa_blame_weight(raise_maximum(list, each, room, &largest), each));
    for (weight *each = source; each; each = next_sharing(quant, source, each)) {
        each->tensor_scale = hansa_tensor_scale(quant, largest);
        each->has_tensor_scale = true;
    }
    return HANSA_OK;
}

hansa_status hansa_slabs_begin(const inventory *list, const conversion_plan *plan,
                               const output_tensor *output, slab_room *room, slab_cursor *cursor) {
    weight *source = output->source;
    *cursor = (slab_cursor){.plan = plan, .output = output};
    row_needs needs = {.band =
                           output->is_quantized ? (int64_t)max_u64((uint64_t)plan->quant.group_rows, 1) : 0,
                       .bits = output->type ? output->type->bits : 8};
    TRY(hansa_blame_weight(hansa_rows_begin(list, source, needs, &cursor->input), source));
    cursor->result = hansa_weight_facts(source, &cursor->input.whole);
    bool needs_scale =
        output->is_quantized && needs_tensor_maximum(&plan->quant) && !source->has_tensor_scale;
    return needs_scale ? find_tensor_scale(list, &plan->quant, source, &room->input) : HANSA_OK;
}

/* The error is that of what a reader gets, who divides by the reciprocal of NVFP4's global scale. */
static hansa_status quantize(slab_cursor *cursor, slab_room *room, const tensor_view *values,
                             tensor_view *out) {
    const quant_scheme *quant = &cursor->plan->quant;
    float tensor_scale = cursor->output->source->tensor_scale;
    tensor_view scales;
    tensor_view decoded;
    TRY(hansa_scales_shape(quant, values->rank, values->shape, &scales));
    TRY(hansa_buffer_reserve(&room->scales, scales.nbytes));
    TRY(hansa_quantize_view(cursor->input.list->context, quant, values, tensor_scale, out->data,
                            room->scales.data));
    if (cursor->output->role == ROLE_SCALES) {
        *out = hansa_view_dense_like(&scales, room->scales.data);
        return HANSA_OK;
    }
    global_factor global = {quant->scaling == HANSA_SCALING_NVFP4 ? 1 / tensor_scale : 1, true};
    TRY(hansa_make_rows(HANSA_FLOAT32, values->shape[0], values->shape[1], &room->decoded, &decoded));
    TRY(hansa_dequantize_view(cursor->input.list->context, quant, out, room->scales.data, global, &decoded));
    return hansa_add_damage(cursor->input.list->context, values, out, &decoded, &room->widened,
                            &cursor->result);
}

hansa_status hansa_slabs_next(slab_cursor *cursor, slab_room *room, const uint8_t **data, size_t *size) {
    const output_tensor *output = cursor->output;
    float tensor_scale = output->source->tensor_scale;
    *size = 0;
    if (cursor->input.next_row == cursor->input.rows)
        return HANSA_OK;
    tensor_view out;
    if (output->role == ROLE_GLOBAL_SCALE ||
        (output->role == ROLE_SCALES && cursor->plan->quant.scaling == HANSA_SCALING_TENSOR)) {
        TRY(hansa_make_rows(HANSA_FLOAT32, 1, 1, &room->scales, &out));
        store_le(out.data, bits_of_float(output->role == ROLE_SCALES ? tensor_scale : 1 / tensor_scale),
                 sizeof(float));
        cursor->input.next_row = cursor->input.rows;
    } else if (!output->type) {
        TRY(hansa_rows_next(&cursor->input, &room->input, &out));
    } else {
        tensor_view values;
        TRY(hansa_rows_next(&cursor->input, &room->input, &values));
        TRY(hansa_make_rows(output->type->code, values.shape[0], values.shape[1], &room->elements, &out));
        if (output->is_quantized) {
            TRY(quantize(cursor, room, &values, &out));
        } else {
            hansa_cast_options how = {.struct_size = sizeof how, .saturate = cursor->plan->options->saturate};
            TRY(hansa_cast_views(cursor->input.list->context, &out, &values, &how));
            TRY(hansa_add_damage(cursor->input.list->context, &values, &out, NULL, &room->widened,
                                 &cursor->result));
        }
    }
    *data = out.data;
    *size = out.nbytes;
    return HANSA_OK;
}
