#include "convert/config.h"

#include "core/error.h"

#include <string.h>

#define SETTINGS_KEY "quantization_config"

static bool says(const json_t *object, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

void hansa_read_stored_scheme(const json_t *config, hansa_convert_options *convert) {
    const json_t *settings = json_object_get(config, SETTINGS_KEY);
    const json_t *group =
        json_object_iter_value(json_object_iter(json_object_get(settings, "config_groups")));
    const json_t *weights = json_object_get(group, "weights");
    const json_t *block = json_object_get(settings, "weight_block_size");
    block = block ? block : json_object_get(weights, "block_structure");
    bool holds_bytes =
        says(weights, "type", "float") && json_integer_value(json_object_get(weights, "num_bits")) == 8;
    convert->stored_as_hifloat8 = holds_bytes || says(settings, "quant_method", "hif8");
    convert->stored_block_rows = (int32_t)json_integer_value(json_array_get(block, 0));
    convert->stored_block_columns = (int32_t)json_integer_value(json_array_get(block, 1));
}

/* The layers whose matrices stay as they are. An output head is among them even if it is tied, and so not
 * stored. */
static json_t *list_kept_layers(model_results results) {
    static const char last[] = ".weight";
    static const char *const heads[] = {"lm_head",  "lm_head.decoder", "cls.predictions.decoder",
                                        "proj_out", "vocab_projector", "generator_lm_head",
                                        NULL};
    json_t *is_kept = json_object();
    int failed = 0;
    for (const char *const *head = heads; *head; head++)
        failed |= json_object_set_new(is_kept, *head, json_true());
    for (size_t i = 0; i < results.count; i++) {
        const hansa_conversion *result = results.each[i];
        size_t length = strlen(result->name);
        if (result->rank == 2 && length > strlen(last) &&
            strcmp(result->name + length - strlen(last), last) == 0)
            failed |= json_object_setn_new(is_kept, result->name, length - strlen(last),
                                           json_boolean(result->outcome != HANSA_CONVERTED));
    }
    json_t *layers = json_array();
    for (void *layer = json_object_iter(is_kept); layer; layer = json_object_iter_next(is_kept, layer))
        if (json_is_true(json_object_iter_value(layer)))
            failed |= json_array_append_new(layers, json_string(json_object_iter_key(layer)));
    json_decref(is_kept);
    if (failed)
        json_decref(layers);
    return failed ? NULL : layers;
}

static json_t *compressed_tensors_settings(const hansa_scheme *target, json_t *kept) {
    int bits = hansa_dtype_bits(target->dtype);
    bool is_mx = target->scaling == HANSA_SCALING_MX;
    bool is_nvfp4 = target->scaling == HANSA_SCALING_NVFP4;
    const char *packing = is_nvfp4    ? "nvfp4-pack-quantized"
                          : !is_mx    ? "float-quantized"
                          : bits == 4 ? "mxfp4-pack-quantized"
                                      : "mxfp8-quantized";
    const char *strategy = is_nvfp4                                  ? "tensor_group"
                           : is_mx                                   ? "group"
                           : target->scaling == HANSA_SCALING_TENSOR ? "tensor"
                                                                     : "channel";
    json_t *weights = json_pack("{s:i, s:s, s:b, s:b, s:s}", "num_bits", bits, "type", "float", "symmetric",
                                true, "dynamic", false, "strategy", strategy);
    if ((is_mx || is_nvfp4) &&
        json_object_update_new(weights, json_pack("{s:i, s:s}", "group_size", is_mx ? 32 : 16, "scale_dtype",
                                                  is_mx ? "torch.uint8" : "torch.float8_e4m3fn"))) {
        json_decref(weights);
        weights = NULL;
    }
    return json_pack("{s:s, s:s, s:s, s:{s:{s:[s], s:o, s:n, s:s}}, s:o}", "quant_method",
                     "compressed-tensors", "format", packing, "quantization_status", "compressed",
                     "config_groups", "group_0", "targets", "Linear", "weights", weights, "input_activations",
                     "format", packing, "ignore", kept);
}

static json_t *settings_for(const hansa_scheme *target, json_t *kept) {
    static const char *const scalings[] = {
        [HANSA_SCALING_TENSOR] = "tensor", [HANSA_SCALING_CHANNEL] = "channel",
        [HANSA_SCALING_BLOCK] = "block",   [HANSA_SCALING_MX] = "mx",
        [HANSA_SCALING_NVFP4] = "nvfp4",   [HANSA_SCALING_HIFLOAT4] = "hifloat4"};
    if (target->dtype == HANSA_FLOAT8_E4M3FN && target->scaling == HANSA_SCALING_BLOCK)
        return json_pack("{s:s, s:s, s:s, s:[ii], s:o}", "quant_method", "fp8", "fmt", "e4m3",
                         "activation_scheme", "dynamic", "weight_block_size", 128, 128,
                         "modules_to_not_convert", kept);
    if (target->dtype == HANSA_FLOAT8_E4M3FN || target->dtype == HANSA_FLOAT4_E2M1FN)
        return compressed_tensors_settings(target, kept);
    /* No other program has settings for the rest, and borrowed ones would have it misread them. */
    bool is_ascends = target->dtype == HANSA_HIFLOAT8 && target->scaling == HANSA_SCALING_CHANNEL;
    return json_pack("{s:s, s:s, s:s, s:o}", "quant_method", is_ascends ? "hif8" : "hansa", "elements",
                     hansa_dtype_name(target->dtype), "scaling", scalings[target->scaling], "ignore", kept);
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
        } else if (strstr(key, "_config") && strcmp(key, SETTINGS_KEY) != 0) {
            TRY(set_dtype(value, name, &(bool){false}));
        }
    }
    return HANSA_OK;
}

static bool has_ragged_tiles(const hansa_conversion *result) {
    bool ragged = false;
    for (int32_t axis = 0; axis < result->rank; axis++)
        ragged |= result->shape[axis] > 128 && result->shape[axis] % 128;
    return ragged;
}

/* What transformers 5.27 gets wrong, often without a word; or NULL. */
static const char *find_misreading(const hansa_scheme *target, model_results results) {
    if (target->dtype != HANSA_FLOAT8_E4M3FN && target->dtype != HANSA_FLOAT4_E2M1FN)
        return "it does not know this format, and would ignore the scales";
    for (size_t i = 0; i < results.count; i++) {
        const hansa_conversion *result = results.each[i];
        const char *name = result->name;
        if (result->outcome != HANSA_CONVERTED)
            continue;
        if (strstr(name, ".c_attn."))
            return "it applies no scales to GPT-2's Conv1D layers";
        if (target->scaling == HANSA_SCALING_NVFP4 && strstr(name, ".experts."))
            return "it drops the global scales of experts; mxfp4 has none";
        if (target->scaling == HANSA_SCALING_BLOCK && has_ragged_tiles(result))
            return "it misplaces the scales of matrices that are not whole tiles; a scale for each channel "
                   "suits any "
                   "shape";
    }
    return NULL;
}

hansa_status hansa_rewrite_config(const hansa_scheme *target, model_results results, json_t *config,
                                  const char **misreading) {
    bool was_scaled = false;
    bool any_converted = false;
    for (size_t i = 0; i < results.count; i++) {
        was_scaled |= results.each[i]->was_scaled;
        any_converted |= results.each[i]->outcome == HANSA_CONVERTED;
    }
    if (was_scaled) {
        json_object_del(config, SETTINGS_KEY);
        json_object_del(json_object_get(config, "text_config"), SETTINGS_KEY);
    }
    if (json_is_object(json_object_get(config, SETTINGS_KEY)))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "this says that the model is quantised, in a way that Hansa cannot undo");
    bool is_scaled = target->scaling && any_converted;
    *misreading = is_scaled ? find_misreading(target, results) : NULL;
    if (is_scaled &&
        json_object_set_new(config, SETTINGS_KEY, settings_for(target, list_kept_layers(results))))
        return FAIL_MEMORY("the config");
    /* It is the type that a model computes in, which no narrower one can be. */
    if (target->scaling || !(any_converted || was_scaled) || hansa_dtype_bits(target->dtype) < 16)
        return HANSA_OK;
    const char *name = hansa_dtype_name(target->dtype);
    bool found = false;
    TRY(set_dtype(config, name, &found));
    if (!found && json_object_get(config, "model_type") &&
        json_object_set_new(config, "dtype", json_string(name)))
        return FAIL_MEMORY("the config");
    return HANSA_OK;
}
