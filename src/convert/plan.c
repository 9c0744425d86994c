#include "convert/plan.h"

#include "convert/tiles.h"
#include "core/bytes.h"
#include "core/json.h"
#include "formats/recorded_types.h"

#include <assert.h>
#include <stdlib.h>

static hansa_status add_output(conversion_plan *plan, output_tensor output, hansa_text ending,
                               const tensor_view *view, bool as_bytes) {
    hansa_text start = output.source->name;
    bool fits = hansa_fit_ending(&start, &ending);
    assert(fits);
    (void)fits;
    size_t shape_size = (size_t)view->rank * sizeof(int64_t);
    int64_t *shape = calloc(shape_size + start.size + ending.size + 1, 1);
    if (!shape)
        return FAIL_MEMORY("the list of tensors");
    char *name = (char *)memcpy(shape, view->shape, shape_size) + shape_size;
    memcpy((char *)memcpy(name, start.data, start.size) + start.size, ending.data, ending.size);
    bool lacks_type = !view->type->safetensors_name;
    if ((as_bytes || lacks_type) && view->rank)
        shape[view->rank - 1] =
            shape[view->rank - 1] / 8 * view->type->bits + shape[view->rank - 1] % 8 * view->type->bits / 8;
    output.tensor = (hansa_tensor){.struct_size = sizeof output.tensor,
                                   .dtype = as_bytes || lacks_type ? HANSA_UINT8 : view->type->code,
                                   .rank = view->rank,
                                   .shape = shape};
    plan->names[plan->output_count] = (hansa_text){name, start.size + ending.size};
    plan->outputs[plan->output_count++] = output;
    if (lacks_type && memchr(start.data, 0, start.size))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the type of '%s' cannot be recorded, since its name holds a NUL",
                    hansa_printable_text(start.data, start.size).text);
    if (lacks_type && json_object_set_new(plan->types, name, json_string(view->type->name)) != 0)
        return FAIL_MEMORY("the metadata");
    return HANSA_OK;
}

static hansa_status add_quantized(conversion_plan *plan, output_tensor output, const tensor_view *elements) {
    const quant_scheme *quant = &plan->quant;
    const convention *form = hansa_convention_to_write(quant);
    tensor_view scales;
    TRY(hansa_scales_shape(quant, elements->rank, elements->shape, &scales));
    if (quant->scaling == HANSA_SCALING_BLOCK)
        TRY(hansa_record_tile(elements->shape, quant, &plan->tile));
    TRY(add_output(plan, output, text_from(form->elements), elements, *form->elements));
    output.role = ROLE_SCALES;
    TRY(add_output(plan, output, (hansa_text){form->scales, strcspn(form->scales, " ")}, &scales,
                   quant->scaling == HANSA_SCALING_MX));
    output.role = ROLE_GLOBAL_SCALE;
    tensor_view global = {.type = hansa_dtype_info(HANSA_FLOAT32), .rank = 1, .shape = {1}};
    return form->global ? add_output(plan, output, text_from(form->global), &global, false) : HANSA_OK;
}

static hansa_status plan_weight(conversion_plan *plan, weight *source) {
    const hansa_convert_options *options = plan->options;
    tensor_view view;
    TRY(hansa_weight_view(source, &view));
    hansa_reshape_as_plain(source, &view);
    bool is_converted = source->outcome == HANSA_CONVERTED;
    bool is_wide = !options->scheme && hansa_dtype_bits(options->dtype) >= 16;
    output_tensor output = {.source = source, .is_quantized = is_converted && options->scheme};
    if (is_converted || source->form)
        view.type = output.type =
            output.is_quantized ? plan->quant.type
                                : hansa_dtype_info(is_converted || is_wide ? options->dtype : HANSA_BFLOAT16);
    return output.is_quantized ? add_quantized(plan, output, &view)
                               : add_output(plan, output, text_from(""), &view, false);
}

static hansa_status add_record(json_t **metadata, const char *key, const json_t *record) {
    if (!json_object_size(record))
        return HANSA_OK;
    if (!json_is_object(*metadata)) {
        json_decref(*metadata);
        *metadata = json_object();
    }
    buffer text = {0};
    bool failed = hansa_json_append(record, &text) != HANSA_OK ||
                  json_object_set_new(*metadata, key, json_stringn((const char *)text.data, text.size));
    hansa_buffer_free(&text);
    return failed ? FAIL_MEMORY("the metadata") : HANSA_OK;
}

static hansa_status lay_out_file(conversion_plan *plan, const hansa_tensor **tensors, hansa_text *keys) {
    json_t *metadata = plan->input->metadata;
    hansa_text *values = keys + json_object_size(metadata);
    size_t pairs = 0;
    for (void *member = json_object_iter(metadata); member;
         member = json_object_iter_next(metadata, member), pairs++) {
        const json_t *value = json_object_iter_value(member);
        keys[pairs] = member_key(member);
        values[pairs] = (hansa_text){json_string_value(value), json_string_length(value)};
        if (!json_is_string(value))
            return FAIL(HANSA_ERROR_CORRUPT, "the metadata for '%s' is not text",
                        hansa_printable(keys[pairs].data).text);
    }
    for (size_t i = 0; i < plan->output_count; i++)
        tensors[i] = &plan->outputs[i].tensor;
    hansa_model_content content = {
        sizeof content, plan->names, tensors, plan->output_count, json_is_object(metadata) ? keys : NULL,
        values,         pairs};
    return hansa_plan_file(&content, false, &plan->file);
}

hansa_status hansa_plan_conversion(model_file *input, const hansa_convert_options *options,
                                   conversion_plan *plan) {
    *plan = (conversion_plan){.options = options, .input = input};
    if (options->scheme)
        TRY(hansa_scheme_import(options->scheme, &plan->quant));
    size_t most = (size_t)(input->end - input->first) * ROLE_COUNT + 1;
    plan->outputs = calloc(most, sizeof *plan->outputs);
    plan->names = calloc(most, sizeof *plan->names);
    plan->types = json_object();
    if (!plan->outputs || !plan->names || !plan->types)
        return FAIL_MEMORY("the list of tensors");
    for (weight *each = input->first; each < input->end; each++)
        if (each->use == HOLDS_VALUES)
            TRY(plan_weight(plan, each));
    TRY(add_record(&input->metadata, RECORDED_TYPES_KEY, plan->types));
    TRY(add_record(&input->metadata, RECORDED_TILE_KEY, plan->tile));
    const hansa_tensor **tensors = calloc(plan->output_count + 1, sizeof(hansa_tensor *));
    hansa_text *texts = calloc(2 * json_object_size(plan->input->metadata) + 1, sizeof *texts);
    hansa_status status = tensors && texts ? lay_out_file(plan, tensors, texts) : FAIL_MEMORY("the header");
    free(tensors);
    free(texts);
    return status;
}

void hansa_conversion_plan_free(conversion_plan *plan) {
    for (size_t i = 0; i < plan->output_count; i++)
        free((void *)plan->outputs[i].tensor.shape);
    free(plan->outputs);
    free(plan->names);
    json_decref(plan->types);
    json_decref(plan->tile);
    hansa_file_plan_free(&plan->file);
}
