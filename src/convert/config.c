#include "convert/config.h"

#include "core/error.h"

/* How compressed-tensors describes weights, or the inputs that are scaled as the model runs. */
static json_t *describe_numbers(const quant_scheme *quant, bool are_inputs) {
    bool is_mx = quant->scaling == HANSA_SCALING_MX;
    const char *strategy = quant->scaling == HANSA_SCALING_NVFP4    ? "tensor_group"
                           : is_mx                                  ? "group"
                           : quant->scaling == HANSA_SCALING_TENSOR ? "tensor"
                           : are_inputs                             ? "token"
                                                                    : "channel";
    json_t *numbers = json_pack("{s:i, s:s, s:b, s:b, s:s}", "num_bits", quant->type->bits, "type", "float",
                                "symmetric", true, "dynamic", are_inputs, "strategy", strategy);
    if (has_float_scales(quant) ||
        json_object_update_new(numbers,
                               json_pack("{s:i, s:s}", "group_size", (int)quant->group_columns, "scale_dtype",
                                         is_mx ? "torch.uint8" : "torch.float8_e4m3fn")) == 0)
        return numbers;
    json_decref(numbers);
    return NULL;
}

typedef enum experts_fate { NO_LISTED_EXPERTS, EXPERTS_ARE_KEPT, EXPERTS_ARE_SCALED } experts_fate;

/* transformers 5.27 unpacks experts by the first group whose targets mention them, or else the first of all,
 * and loses any that are not packed. With an 8-bit group it passes them through. They are ignored, so no
 * loader applies this one. */
static json_t *group_for_kept_experts(void) {
    return json_pack("{s:[s], s:{s:i, s:s, s:s}, s:s}", "targets", "re:.*\\.experts\\..*", "weights",
                     "num_bits", 8, "type", "float", "strategy", "channel", "format", "float-quantized");
}

static json_t *compressed_tensors_settings(const quant_scheme *quant, const convention *form,
                                           experts_fate experts, json_t *ignored) {
    /* vLLM and SGLang run FP8 experts only on FP8 inputs, and SGLang any MXFP8 layer only on MXFP8 ones. */
    bool scales_inputs =
        quant->type->bits == 8 && (experts == EXPERTS_ARE_SCALED || !has_float_scales(quant));
    json_t *groups =
        json_pack("{s:{s:[s], s:o, s:o, s:s}}", "group_0", "targets", "Linear", "weights",
                  describe_numbers(quant, false), "input_activations",
                  scales_inputs ? describe_numbers(quant, true) : json_null(), "format", form->packing);
    if (quant->type->bits < 8 && experts == EXPERTS_ARE_KEPT &&
        json_object_set_new(groups, "group_1", group_for_kept_experts()) != 0) {
        json_decref(groups);
        groups = NULL;
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o}", "quant_method", hansa_settings_forms[form->writer].name,
                     "format", form->packing, "quantization_status", "compressed", "config_groups", groups,
                     "ignore", ignored);
}

static json_t *settings_for(const quant_scheme *quant, const convention *form, experts_fate experts,
                            json_t *ignored) {
    static const char *const scalings[] = {
        [HANSA_SCALING_TENSOR] = "tensor", [HANSA_SCALING_CHANNEL] = "channel",
        [HANSA_SCALING_BLOCK] = "block",   [HANSA_SCALING_MX] = "mx",
        [HANSA_SCALING_NVFP4] = "nvfp4",   [HANSA_SCALING_HIFLOAT4] = "hifloat4"};
    const char *method = hansa_settings_forms[form->writer].name;
    if (form->writer == DEEPSEEK_FP8)
        return json_pack("{s:s, s:s, s:s, s:[ii], s:o}", "quant_method", method, "fmt", "e4m3",
                         "activation_scheme", "dynamic", "weight_block_size", DEFAULT_TILE, DEFAULT_TILE,
                         "modules_to_not_convert", ignored);
    if (form->writer == COMPRESSED_TENSORS)
        return compressed_tensors_settings(quant, form, experts, ignored);
    /* No other program has settings for the rest, and borrowed ones would have it misread them. */
    return json_pack("{s:s, s:s, s:s, s:o}", "quant_method", method, "elements", quant->type->name, "scaling",
                     scalings[quant->scaling], "ignore", ignored);
}

/* Unless it is told to do so on loading, transformers dequantises when the whole model is first called. That
 * never happens under sentence-transformers, which calls forward(), and comes too late for an encoder
 * in generate(). From MX and NVFP4 it then makes bfloat16, whatever the model's type. Servers ignore the key.
 */
static bool must_be_dequantized_on_loading(const convention *form, const model_kind *kind) {
    return form->writer == COMPRESSED_TENSORS && kind->has_model_type;
}

static hansa_status add_settings(const hansa_scheme *target, described_models models, experts_fate experts,
                                 json_t *config) {
    quant_scheme quant;
    json_t *ignored = NULL;
    TRY(hansa_scheme_import(target, &quant));
    const convention *form = hansa_convention_to_write(&quant);
    TRY(hansa_list_ignored(models, form->writer, &ignored));
    json_t *settings = settings_for(&quant, form, experts, ignored);
    if (json_object_set_new(config, SETTINGS_KEY, settings) ||
        (must_be_dequantized_on_loading(form, models.kind) &&
         json_object_set_new(settings, "dequantize", json_true())))
        return FAIL_MEMORY("the config");
    return HANSA_OK;
}

/* A model of several parts has a config for each inside its own. Sets *found if this one names a type. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth of JSON is limited. */
static hansa_status set_dtype(json_t *config, const char *name, bool *found) {
    for (void *member = json_object_iter(config); member; member = json_object_iter_next(config, member)) {
        const char *key = json_object_iter_key(member);
        json_t *value = json_object_iter_value(member);
        if ((strcmp(key, "dtype") == 0 || strcmp(key, "torch_dtype") == 0) && json_is_string(value) &&
            strstr(json_string_value(value), "float")) {
            if (json_string_set(value, name) != 0)
                return FAIL_MEMORY("the config");
            *found = true;
        } else if (strstr(key, "_config")) {
            TRY(set_dtype(value, name, &(bool){false}));
        }
    }
    return HANSA_OK;
}

hansa_status hansa_rewrite_config(const hansa_scheme *target, described_models models, json_t *config) {
    bool was_scaled = false;
    bool any_converted = false;
    hansa_dtype old_type = HANSA_BFLOAT16;
    experts_fate experts = NO_LISTED_EXPERTS;
    for (size_t i = 0; i < models.count; i++)
        FOR_EACH_WEIGHT (each, models.lists[i]) {
            bool is_converted = each->use == HOLDS_VALUES && each->outcome == HANSA_CONVERTED;
            was_scaled |= each->form != NULL;
            any_converted |= is_converted;
            old_type = is_converted && each->type->bits >= 16 ? each->type->code : old_type;
            if (experts != EXPERTS_ARE_SCALED && hansa_experts_of(each->name).size &&
                text_ends_with(each->name, ".weight"))
                experts = is_converted ? EXPERTS_ARE_SCALED : EXPERTS_ARE_KEPT;
        }
    if (models.count)
        hansa_remove_settings(config);
    if (target->scaling)
        return any_converted ? add_settings(target, models, experts, config) : HANSA_OK;
    if (!any_converted && !was_scaled)
        return HANSA_OK;
    /* It is the type that a model computes in, which no narrower one can be. With none stated, transformers
     * would take that of the weights. */
    bool is_narrow = hansa_dtype_bits(target->dtype) < 16;
    const char *name = hansa_dtype_name(is_narrow ? old_type : target->dtype);
    bool found = is_narrow && (json_is_string(json_object_get(config, "dtype")) ||
                               json_is_string(json_object_get(config, "torch_dtype")));
    if (!is_narrow)
        TRY(set_dtype(config, name, &found));
    if (!found && models.kind->has_model_type && json_object_set_new(config, "dtype", json_string(name)))
        return FAIL_MEMORY("the config");
    return HANSA_OK;
}
