#include "convert/slab.h"

#include "cast/cast.h"
#include "convert/damage.h"
#include "core/bytes.h"
#include "core/error.h"

#include <assert.h>
#include <inttypes.h>

enum { USUAL_SLAB = 1 << 20 };

void hansa_slab_room_free(slab_room *room) {
    buffer *const all[] = {&room->stored,   &room->stored_scales, &room->source_scales, &room->values,
                           &room->elements, &room->scales,        &room->decoded,       &room->widened};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        hansa_buffer_free(all[i]);
    hansa_batch_free(&room->batch);
}

static hansa_status make_view(hansa_dtype dtype, int64_t rows, int64_t row_length, buffer *memory,
                              tensor_view *view) {
    TRY(hansa_view_import_shape(&(hansa_tensor){.struct_size = sizeof(hansa_tensor),
                                                .dtype = dtype,
                                                .rank = 2,
                                                .shape = (int64_t[]){rows, row_length}},
                                view));
    TRY(hansa_buffer_reserve(memory, view->nbytes));
    *view = hansa_view_dense_like(view, memory->data);
    return HANSA_OK;
}

static hansa_status cast(hansa_context *context, tensor_view to, tensor_view from, bool saturate) {
    return hansa_cast_views(
        context, &to, &from,
        &(hansa_cast_options){.struct_size = sizeof(hansa_cast_options), .saturate = saturate});
}

static hansa_status read_stored(hansa_context *context, const slab_room *room, stored_tensor tensor,
                                uint64_t offset, void *out, size_t size) {
    const hansa_model_entry *entry = tensor.entry;
    assert(offset + size <= entry->size);
    const uint8_t *batched =
        hansa_batch_find(&room->batch, tensor.model->original, entry->offset, entry->size);
    if (!batched)
        return hansa_model_read_bytes(context, tensor.model, entry->offset + offset, out, size);
    memcpy(out, batched + offset, size);
    return HANSA_OK;
}

static hansa_status read_scales(const slab_cursor *cursor, slab_room *room, int64_t rows,
                                const uint8_t **scales) {
    const weight *source = cursor->weight->source;
    const quant_scheme *quant = &source->quant;
    scale_grid grid = hansa_scale_grid(quant, cursor->whole.rank, cursor->whole.shape);
    int64_t band = cursor->next_row / grid.rows * grid.bands + cursor->next_row % grid.rows / grid.group_rows;
    int64_t bands = (int64_t)divide_up((uint64_t)rows, (uint64_t)grid.group_rows);
    int64_t per_band = grid.groups * (has_float_scales(quant) ? 1 : (int64_t)quant->scale_size);
    tensor_view stored;
    tensor_view singles;
    TRY(make_view(source->scales.entry->dtype, bands, per_band, &room->stored_scales, &stored));
    TRY(read_stored(cursor->context, room, source->scales,
                    (uint64_t)(band * per_band) * stored.element_bits / 8, stored.data, stored.nbytes));
    *scales = stored.data;
    if (!has_float_scales(quant))
        return HANSA_OK;
    TRY(make_view(HANSA_FLOAT32, bands, per_band, &room->source_scales, &singles));
    *scales = singles.data;
    return cast(cursor->context, singles, stored, false);
}

/* The next rows as they are stored, or in float32 if they have scales. */
static hansa_status read_values(slab_cursor *cursor, slab_room *room, tensor_view *values) {
    const weight *source = cursor->weight->source;
    if (cursor->next_row == cursor->matrix_end)
        cursor->matrix_end += cursor->matrix_rows;
    int64_t rows =
        (int64_t)min_u64((uint64_t)cursor->slab_rows, (uint64_t)(cursor->matrix_end - cursor->next_row));
    TRY(make_view(source->type->code, rows, cursor->row_length, &room->stored, values));
    TRY(read_stored(cursor->context, room, source->elements,
                    (uint64_t)(cursor->next_row * cursor->row_length) * source->type->bits / 8, values->data,
                    values->nbytes));
    if (source->scales.entry) {
        tensor_view elements = *values;
        const uint8_t *scales = NULL;
        global_factor global = {1, source->global_divides};
        if (source->global.entry)
            TRY(read_stored(cursor->context, room, source->global, 0, &global.value, sizeof(float)));
        TRY(read_scales(cursor, room, rows, &scales));
        TRY(make_view(HANSA_FLOAT32, rows, cursor->row_length, &room->values, values));
        TRY(hansa_dequantize_view(cursor->context, &source->quant, &elements, scales, global, values));
    }
    cursor->next_row += rows;
    return HANSA_OK;
}

/* A slab is whole bands of both formats, and whole bytes of any type. */
static hansa_status choose_slabs(slab_cursor *cursor) {
    const weight *source = cursor->weight->source;
    bool has_rows = cursor->whole.count && (source->scales.entry || cursor->weight->is_quantized);
    cursor->row_length = has_rows ? view_row_length(&cursor->whole) : 1;
    cursor->matrix_rows = cursor->rows = cursor->whole.count / cursor->row_length;
    int64_t band =
        cursor->weight->is_quantized && cursor->plan->quant.group_rows ? cursor->plan->quant.group_rows : 1;
    int64_t step = band;
    if (has_rows && source->scales.entry && source->quant.scaling == HANSA_SCALING_BLOCK) {
        cursor->matrix_rows = hansa_scale_grid(&source->quant, cursor->whole.rank, cursor->whole.shape).rows;
        while (step % source->quant.group_rows && step < cursor->matrix_rows)
            step += band;
    }
    int64_t bits = cursor->weight->type ? cursor->weight->type->bits : 8;
    step *= cursor->row_length % 8 * bits % 8 ? 4 : 1;
    if ((int64_t)min_u64((uint64_t)step, (uint64_t)cursor->matrix_rows) > LARGEST_SLAB / cursor->row_length ||
        (cursor->matrix_rows < cursor->rows && cursor->matrix_rows * cursor->row_length % 8 * bits % 8))
        return FAIL(HANSA_ERROR_LIMIT, "its rows of %" PRId64 " cannot be converted a few at a time",
                    cursor->row_length);
    cursor->slab_rows = step * (int64_t)max_u64((uint64_t)(USUAL_SLAB / cursor->row_length / step), 1);
    return HANSA_OK;
}

static hansa_status find_tensor_scale(slab_cursor *cursor, slab_room *room) {
    uint32_t largest = 0;
    while (cursor->next_row < cursor->rows) {
        tensor_view values;
        uint32_t maximum = 0;
        TRY(read_values(cursor, room, &values));
        TRY(hansa_find_maximum(cursor->context, &values, &maximum));
        largest = maximum > largest ? maximum : largest;
    }
    cursor->next_row = cursor->matrix_end = 0;
    cursor->weight->tensor_scale = hansa_tensor_scale(&cursor->plan->quant, largest);
    cursor->weight->has_tensor_scale = true;
    return HANSA_OK;
}

hansa_status hansa_slabs_begin(hansa_context *context, const conversion_plan *plan,
                               const output_tensor *output, slab_room *room, slab_cursor *cursor) {
    const weight *source = output->plan->source;
    *cursor = (slab_cursor){.context = context, .plan = plan, .weight = output->plan, .role = output->role};
    TRY(hansa_weight_view(source, &cursor->whole));
    cursor->result = hansa_weight_facts(source, &cursor->whole);
    cursor->result.outcome = output->plan->outcome;
    TRY(choose_slabs(cursor));
    bool needs_scale =
        output->plan->is_quantized && needs_tensor_maximum(&plan->quant) && !output->plan->has_tensor_scale;
    return needs_scale ? find_tensor_scale(cursor, room) : HANSA_OK;
}

/* The error is that of what a reader gets, who divides by the reciprocal of NVFP4's global scale. */
static hansa_status quantize(slab_cursor *cursor, slab_room *room, const tensor_view *values,
                             tensor_view *out) {
    const quant_scheme *quant = &cursor->plan->quant;
    float tensor_scale = cursor->weight->tensor_scale;
    tensor_view scales;
    tensor_view decoded;
    TRY(hansa_scales_shape(quant, values->rank, values->shape, &scales));
    TRY(hansa_buffer_reserve(&room->scales, scales.nbytes));
    TRY(hansa_quantize_view(cursor->context, quant, values, tensor_scale, out->data, room->scales.data));
    if (cursor->role == ROLE_SCALES) {
        *out = hansa_view_dense_like(&scales, room->scales.data);
        return HANSA_OK;
    }
    global_factor global = {quant->scaling == HANSA_SCALING_NVFP4 ? 1 / tensor_scale : 1, true};
    TRY(make_view(HANSA_FLOAT32, values->shape[0], values->shape[1], &room->decoded, &decoded));
    TRY(hansa_dequantize_view(cursor->context, quant, out, room->scales.data, global, &decoded));
    return hansa_add_damage(cursor->context, values, out, &decoded, &room->widened, &cursor->result);
}

hansa_status hansa_slabs_next(slab_cursor *cursor, slab_room *room, const uint8_t **data, size_t *size) {
    const weight_plan *plan = cursor->weight;
    *size = 0;
    if (cursor->next_row == cursor->rows)
        return HANSA_OK;
    tensor_view out;
    if (cursor->role == ROLE_GLOBAL_SCALE ||
        (cursor->role == ROLE_SCALES && cursor->plan->quant.scaling == HANSA_SCALING_TENSOR)) {
        TRY(make_view(HANSA_FLOAT32, 1, 1, &room->scales, &out));
        store_le(out.data,
                 bits_of_float(cursor->role == ROLE_SCALES ? plan->tensor_scale : 1 / plan->tensor_scale),
                 sizeof(float));
        cursor->next_row = cursor->rows;
    } else if (!plan->type) {
        TRY(read_values(cursor, room, &out));
    } else {
        tensor_view values;
        TRY(read_values(cursor, room, &values));
        TRY(make_view(plan->type->code, values.shape[0], values.shape[1], &room->elements, &out));
        if (plan->is_quantized) {
            TRY(quantize(cursor, room, &values, &out));
        } else {
            TRY(cast(cursor->context, out, values, cursor->plan->options->saturate));
            TRY(hansa_add_damage(cursor->context, &values, &out, NULL, &room->widened, &cursor->result));
        }
    }
    *data = out.data;
    *size = out.nbytes;
    return HANSA_OK;
}
