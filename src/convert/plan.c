#include "convert/plan.h"

#include "core/bytes.h"
#include "core/json.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

static bool contains(hansa_text text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

/* A file does not say what a layer is, so this goes by the names that models use for embeddings, output
 * heads, norms and the routers of experts. */
static bool is_linear_weight(hansa_text name) {
    static const char *const whole_names[] = {
        "wte", "wpe",      "shared",          "emb",       "head", "output", "classifier", "score", "decoder",
        "fc",  "proj_out", "vocab_projector", "qa_outputs"};
    static const char *const endings[] = {"_emb",
                                          "_head",
                                          "_heads",
                                          "_token",
                                          "_tokens",
                                          "_bias",
                                          ".gate",
                                          "router",
                                          "router.classifier",
                                          "expert_gate",
                                          "classifier.out_proj"};
    if (!last_name_is(name, "weight"))
        return false;
    hansa_text layer = {name.data, name.size - min_u64(name.size, strlen(".weight"))};
    bool is_in_a_stack = false;
    for (size_t i = 1; i < layer.size; i++)
        is_in_a_stack |= layer.data[i - 1] == '.' && isdigit((unsigned char)layer.data[i]);
    /* One of a list goes by the list's name. */
    hansa_text list = layer;
    while (list.size && isdigit((unsigned char)list.data[list.size - 1]))
        list.size--;
    layer = text_ends_with(list, ".") ? text_without(list, ".") : layer;
    const char *dot = memrchr(layer.data, '.', layer.size);
    hansa_text last = dot ? (hansa_text){dot + 1, (size_t)(layer.data + layer.size - dot - 1)} : layer;
    bool is_other = contains(last, "embed") || contains(last, "norm");
    for (size_t i = 0; i < COUNT_OF(whole_names); i++)
        is_other |= !is_in_a_stack && last_name_is(layer, whole_names[i]);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        is_other |= text_ends_with(layer, endings[i]);
    return !is_other;
}

static bool shape_suits(const conversion_plan *plan, const tensor_view *view) {
    int64_t row_length = view_row_length(view);
    if (plan->options->scheme)
        return view->count &&
               row_length <= LARGEST_SLAB / (plan->quant.group_rows ? plan->quant.group_rows : 1) &&
               (has_float_scales(&plan->quant) || row_length % plan->quant.group_columns == 0);
    const dtype_info *type = hansa_dtype_info(plan->options->dtype);
    return (type->safetensors_name ? view->count : row_length) % 8 * type->bits % 8 == 0;
}

static hansa_outcome choose_outcome(const conversion_plan *plan, const weight *source,
                                    const tensor_view *view) {
    const hansa_convert_options *options = plan->options;
    if (source->type->kind != KIND_FLOAT || (source->type->code == HANSA_HIFLOAT4 && !source->scales.entry))
        return HANSA_KEPT_NOT_FLOAT;
    hansa_conversion facts = hansa_weight_facts(source, view);
    if (options->keep && options->keep(options->user, &facts))
        return HANSA_KEPT_ON_REQUEST;
    if (options->scheme && (view->rank != 2 || !is_linear_weight(source->name)))
        return HANSA_KEPT_NOT_LINEAR;
    bool is_readable = !options->scheme || source->scales.entry || source->type->bits >= 8;
    return is_readable && shape_suits(plan, view) ? HANSA_CONVERTED : HANSA_KEPT_UNFIT;
}

/* Its name is the weight's, with `last` in place of "weight" if that is given. */
static hansa_status add_output(conversion_plan *plan, weight_plan *owner, output_role role, const char *last,
                               const tensor_view *view, bool as_bytes) {
    assert(plan->output_count < 3 * plan->sources.count &&
           (!last || text_ends_with(owner->source->name, "weight")));
    hansa_text start = last ? text_without(owner->source->name, "weight") : owner->source->name;
    size_t shape_size = (size_t)view->rank * sizeof(int64_t);
    size_t last_size = last ? strlen(last) : 0;
    int64_t *shape = malloc(shape_size + start.size + last_size + 1);
    if (!shape)
        return FAIL_MEMORY("the list of tensors");
    char *name = (char *)memcpy(shape, view->shape, shape_size) + shape_size;
    memcpy((char *)memcpy(name, start.data, start.size) + start.size, last ? last : "", last_size + 1);
    bool lacks_type = !view->type->safetensors_name;
    if ((as_bytes || lacks_type) && view->rank)
        shape[view->rank - 1] =
            shape[view->rank - 1] / 8 * view->type->bits + shape[view->rank - 1] % 8 * view->type->bits / 8;
    hansa_tensor tensor = {.struct_size = sizeof tensor,
                           .dtype = as_bytes || lacks_type ? HANSA_UINT8 : view->type->code,
                           .rank = view->rank,
                           .shape = shape};
    plan->names[plan->output_count] = (hansa_text){name, start.size + last_size};
    plan->outputs[plan->output_count++] = (output_tensor){owner, role, tensor};
    if (lacks_type && memchr(start.data, 0, start.size))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the type of '%s' cannot be recorded, since its name holds a NUL",
                    hansa_printable_text(start.data, start.size).text);
    if (lacks_type &&
        json_object_setn_new(plan->types, name, start.size + last_size, json_string(view->type->name)) != 0)
        return FAIL_MEMORY("the metadata");
    return HANSA_OK;
}

static hansa_status add_quantized(conversion_plan *plan, weight_plan *owner, const tensor_view *elements) {
    const quant_scheme *quant = &plan->quant;
    bool is_packed = quant->type->code == HANSA_FLOAT4_E2M1FN;
    bool is_deepseeks = quant->scaling == HANSA_SCALING_BLOCK && quant->type->code == HANSA_FLOAT8_E4M3FN;
    const char *scales_name = quant->scaling == HANSA_SCALING_HIFLOAT4 ? "scale"
                              : is_deepseeks                           ? "weight_scale_inv"
                                                                       : "weight_scale";
    tensor_view scales;
    TRY(hansa_scales_shape(quant, elements->rank, elements->shape, &scales));
    TRY(add_output(plan, owner, ROLE_ELEMENTS, is_packed ? "weight_packed" : NULL, elements, is_packed));
    TRY(add_output(plan, owner, ROLE_SCALES, scales_name, &scales, quant->scaling == HANSA_SCALING_MX));
    if (quant->scaling != HANSA_SCALING_NVFP4)
        return HANSA_OK;
    tensor_view global = {.type = hansa_dtype_info(HANSA_FLOAT32), .rank = 1, .shape = {1}};
    return add_output(plan, owner, ROLE_GLOBAL_SCALE, "weight_global_scale", &global, false);
}

static hansa_status plan_weight(conversion_plan *plan, const weight *source, weight_plan *own) {
    const hansa_convert_options *options = plan->options;
    tensor_view view;
    TRY(hansa_weight_view(source, &view));
    *own = (weight_plan){.source = source, .outcome = choose_outcome(plan, source, &view)};
    bool is_wide = !options->scheme && hansa_dtype_bits(options->dtype) >= 16;
    own->is_quantized = own->outcome == HANSA_CONVERTED && options->scheme;
    if (own->outcome == HANSA_CONVERTED || source->scales.entry)
        view.type = own->type =
            own->is_quantized ? plan->quant.type
                              : hansa_dtype_info(own->outcome == HANSA_CONVERTED || is_wide ? options->dtype
                                                                                            : HANSA_BFLOAT16);
    return own->is_quantized ? add_quantized(plan, own, &view)
                             : add_output(plan, own, ROLE_ELEMENTS, NULL, &view, false);
}

static hansa_status record_types(conversion_plan *plan) {
    json_t **metadata = &plan->sources.metadata;
    if (!json_object_size(plan->types))
        return HANSA_OK;
    if (!json_is_object(*metadata)) {
        json_decref(*metadata);
        *metadata = json_object();
    }
    buffer text = {0};
    bool failed = hansa_json_append(plan->types, &text) != HANSA_OK ||
                  json_object_set_new(*metadata, TYPES_KEY, json_stringn((const char *)text.data, text.size));
    hansa_buffer_free(&text);
    return failed ? FAIL_MEMORY("the metadata") : HANSA_OK;
}

static hansa_status lay_out_file(conversion_plan *plan, const hansa_tensor **tensors, hansa_text *keys) {
    json_t *metadata = plan->sources.metadata;
    hansa_text *values = keys + json_object_size(metadata);
    size_t pairs = 0;
    for (void *member = json_object_iter(metadata); member;
         member = json_object_iter_next(metadata, member), pairs++) {
        const json_t *value = json_object_iter_value(member);
        keys[pairs] = (hansa_text){json_object_iter_key(member), json_object_iter_key_len(member)};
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

static hansa_status check_target(const hansa_convert_options *options, quant_scheme *quant) {
    if (options->scheme)
        return hansa_scheme_import(options->scheme, quant);
    const dtype_info *type = hansa_dtype_info(options->dtype);
    if (!type || type->kind != KIND_FLOAT || type->code == HANSA_HIFLOAT4)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a model can be cast only to a float type, not to %s",
                    type ? type->name : "that number");
    return HANSA_OK;
}

hansa_status hansa_plan_conversion(const hansa_model *model, const hansa_convert_options *options,
                                   conversion_plan *plan) {
    *plan = (conversion_plan){.options = options};
    TRY(check_target(options, &plan->quant));
    TRY(hansa_list_weights(model, options, &plan->sources));
    size_t count = plan->sources.count;
    plan->weights = calloc(count + 1, sizeof *plan->weights);
    plan->outputs = calloc(3 * count + 1, sizeof *plan->outputs);
    plan->names = calloc(3 * count + 1, sizeof *plan->names);
    plan->types = json_object();
    if (!plan->weights || !plan->outputs || !plan->names || !plan->types)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < count; i++)
        TRY(plan_weight(plan, &plan->sources.weights[i], &plan->weights[i]));
    TRY(record_types(plan));
    const hansa_tensor **tensors = calloc(plan->output_count + 1, sizeof(hansa_tensor *));
    hansa_text *texts = calloc(2 * json_object_size(plan->sources.metadata) + 1, sizeof *texts);
    hansa_status status = tensors && texts ? lay_out_file(plan, tensors, texts) : FAIL_MEMORY("the header");
    free(tensors);
    free(texts);
    return status;
}

void hansa_conversion_plan_free(conversion_plan *plan) {
    for (size_t i = 0; i < plan->output_count; i++)
        free((void *)plan->outputs[i].tensor.shape);
    free(plan->weights);
    free(plan->outputs);
    free(plan->names);
    json_decref(plan->types);
    hansa_file_plan_free(&plan->file);
    hansa_weight_list_free(&plan->sources);
}
