/* Each row follows its program's source: transformers 5.27, compressed-tensors 0.21, comfy-kitchen 0.2 with
 * ComfyUI's ops.py and utils.py, and for ModelOpt and FBGEMM the loaders of vLLM 0.36. */
#include "convert/conventions.h"

#include "core/bytes.h"

#include <assert.h>

const settings_form hansa_settings_forms[PROGRAM_COUNT] = {
    [DEEPSEEK_FP8] = {"fp8", "mxfp8", "weight_block_size",
                      "fmt activation_scheme weight_block_size scale_fmt modules_to_not_convert "
                      "modules_to_convert ignored_layers dequantize expert_dtype kv_cache_scheme "
                      "kv_cache_quant_algo weight_per_tensor act_per_tensor",
                      "kv_cache_scales.json"},
    [COMPRESSED_TENSORS] = {"compressed-tensors", "compressed_tensors sparseml", "config_groups",
                            "config_groups format ignore quantization_status kv_cache_scheme version "
                            "global_compression_ratio sparsity_config run_compressed dequantize "
                            "use_optimized_inference",
                            "recipe.yaml"},
    [MODELOPT] = {"modelopt", "modelopt_fp4 modelopt_fp8 modelopt_mxfp8 modelopt_mixed", "quant_algo",
                  "quant_algo kv_cache_quant_algo kv_cache_scheme group_size exclude_modules ignore producer "
                  "config_groups quantized_layers pre_quant_scale quant_library",
                  ".quant_summary.txt modelopt_state.pth"},
    [FBGEMM] = {"fbgemm_fp8", .keys = "activation_scale_ub modules_to_not_convert"},
    [GPT_OSS] = {"mxfp4", .keys = "modules_to_not_convert dequantize"},
    [ASCEND] = {"hif8", .keys = "elements scaling ignore weight_block_size activation_scheme"},
    [HANSA] = {"hansa", .keys = "elements scaling ignore"},
};

#define FLOAT_SCALES HANSA_SCALING_TENSOR
#define WRITTEN(...) .is_written = true, __VA_ARGS__

static const convention conventions[] = {
    /* ComfyUI */
    {"nvfp4", "", "_scale", "_scale_2", HANSA_SCALING_NVFP4, .traits = HIGH_NIBBLE_FIRST | SCALES_IN_TILES},
    {"mxfp8", "", "_scale", NULL, HANSA_SCALING_MX, .traits = SCALES_IN_TILES},
    {"float8_e4m3fn float8_e5m2", "", "_scale .scale_weight", .scaling = FLOAT_SCALES},
    {NULL, "", ".scale_weight", .scaling = FLOAT_SCALES},
    /* gpt-oss */
    {NULL, "_blocks", "_scales", NULL, HANSA_SCALING_MX, .traits = TRANSPOSED_BLOCKS},
    /* ModelOpt */
    {NULL, "", "_scale", "_scale_2", .scaling = HANSA_SCALING_NVFP4},
    /* compressed-tensors */
    {NULL, "_packed", "_scale", "_global_scale", HANSA_SCALING_NVFP4, GLOBAL_DIVIDES,
     WRITTEN(COMPRESSED_TENSORS, HANSA_FLOAT4_E2M1FN, 0, "nvfp4-pack-quantized")},
    {NULL, "_packed", "_scale", NULL, HANSA_SCALING_MX,
     WRITTEN(COMPRESSED_TENSORS, HANSA_FLOAT4_E2M1FN, 0, "mxfp4-pack-quantized")},
    {NULL, "", "_scale", NULL, HANSA_SCALING_MX,
     WRITTEN(COMPRESSED_TENSORS, HANSA_FLOAT8_E4M3FN, 0, "mxfp8-quantized")},
    /* MX elsewhere, and AMCT's HiFloat4 */
    {NULL, "", "_scale _scale_inv .scale", NULL, HANSA_SCALING_MX, WRITTEN(HANSA, HANSA_UNDEFINED)},
    {NULL, "", ".scale", NULL, HANSA_SCALING_HIFLOAT4, WRITTEN(HANSA, HANSA_UNDEFINED)},
    /* DeepSeek, whose scales multiply despite their name */
    {NULL, "", "_scale_inv .scale", NULL, FLOAT_SCALES,
     WRITTEN(DEEPSEEK_FP8, HANSA_FLOAT8_E4M3FN, HANSA_SCALING_BLOCK)},
    /* compressed-tensors, whose names FBGEMM, ModelOpt and Ascend share */
    {NULL, "", "_scale", NULL, FLOAT_SCALES,
     WRITTEN(COMPRESSED_TENSORS, HANSA_FLOAT8_E4M3FN, 0, "float-quantized")},
    {NULL, "", "_scale", NULL, FLOAT_SCALES, WRITTEN(ASCEND, HANSA_HIFLOAT8, HANSA_SCALING_CHANNEL)},
    {NULL, "", "_scale", NULL, FLOAT_SCALES, WRITTEN(HANSA, HANSA_UNDEFINED)},
};

const convention *hansa_convention_at(size_t number) {
    return number < COUNT_OF(conventions) ? &conventions[number] : NULL;
}

static bool is_written_for(const convention *row, const quant_scheme *quant) {
    return row->is_written && row->scaling == (has_float_scales(quant) ? FLOAT_SCALES : quant->scaling) &&
           (row->written_type == HANSA_UNDEFINED || row->written_type == quant->type->code) &&
           (!row->written_scaling || row->written_scaling == quant->scaling);
}

const convention *hansa_convention_to_write(const quant_scheme *quant) {
    size_t number = 0;
    while (number + 1 < COUNT_OF(conventions) && !is_written_for(&conventions[number], quant))
        number++;
    assert(is_written_for(&conventions[number], quant));
    return &conventions[number];
}
