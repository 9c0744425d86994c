/* The ways in which programs store scaled weights. docs/quantize.md lists them for users. */
#ifndef HANSA_CONVERT_CONVENTIONS_H
#define HANSA_CONVERT_CONVENTIONS_H

#include "quant/scheme.h"

/* How a program's settings are recognised, and what goes with them. All but `name` are lists of words. */
typedef struct settings_form {
    const char *name;        /* what Hansa writes as quant_method */
    const char *other_names; /* for the same settings */
    const char *telling_key; /* names the program where quant_method is missing */
    const char *keys;        /* those that are understood; any other must be empty */
    const char *side_files;  /* that go when the weights are dequantised */
} settings_form;

typedef enum program {
    DEEPSEEK_FP8,
    COMPRESSED_TENSORS,
    MODELOPT,
    FBGEMM,
    GPT_OSS,
    ASCEND,
    HANSA,
    PROGRAM_COUNT
} program;

extern const settings_form hansa_settings_forms[PROGRAM_COUNT];

/* Keys of config.json, or of a file's metadata, that hold settings at any depth. */
#define SETTINGS_KEY "quantization_config"
#define SETTINGS_KEYS SETTINGS_KEY " compression_config quantization"
/* Keys of either that only name a method, and go if they name one that was undone. */
#define METHOD_KEYS "quantization quantize quant_method expert_dtype"
/* transformers 4 saved it beside the settings. */
#define OLD_TYPE_KEY "_pre_quantization_dtype"
/* Files that hold nothing else. Those of programs that Hansa cannot read are here so that they are refused.
 */
#define SETTINGS_FILES                                                                                       \
    "hf_quant_config.json quantization_config.json quantize_config.json quant_config.json "                  \
    "quantization_map.json quant_model_description.json"

/* ComfyUI names a layer's format in a tensor beside its weight, or in the metadata. Older files have one
 * tensor that marks them all. */
#define COMFY_MARKER ".comfy_quant"
#define COMFY_METADATA_KEY "_quantization_metadata"
#define COMFY_OLD_MARKER "scaled_fp8"
#define COMFY_MARKER_KEYS "format full_precision_matrix_mult group_size orig_dtype orig_shape num_experts"

enum convention_trait {
    GLOBAL_DIVIDES = 1 << 0,    /* the file holds the reciprocal of NVFP4's global scale */
    HIGH_NIBBLE_FIRST = 1 << 1, /* of the two elements in a byte */
    SCALES_IN_TILES = 1 << 2,   /* of 128 by 4, as cuBLAS takes them, and padded to whole ones */
    TRANSPOSED_BLOCKS = 1 << 3  /* [experts, N, K/32, 16] bytes stand for a weight of [experts, K, N] */
};

/* A companion's name is its weight's with an ending added. An ending that starts with a dot takes the place
 * of ".weight" instead. */
typedef struct convention {
    const char *marker;    /* the formats that ComfyUI's marker may name; NULL for a layer with none */
    const char *elements;  /* an ending, which may be empty */
    const char *scales;    /* a list of endings, of which the first is the one that is written */
    const char *global;    /* an ending, or NULL */
    hansa_scaling scaling; /* HANSA_SCALING_TENSOR stands for any layout of float scales */
    unsigned traits;
    bool is_written;
    program writer;
    hansa_dtype written_type;      /* it is written only for this type, unless that is HANSA_UNDEFINED */
    hansa_scaling written_scaling; /* and for this layout, unless that is 0 */
    const char *packing;           /* compressed-tensors' name for it */
} convention;

/* In the order in which they are tried. NULL after the last. */
const convention *hansa_convention_at(size_t number);

const convention *hansa_convention_to_write(const quant_scheme *quant);

/* What multiplies a layer's input, and so belongs in the columns of its plain weight. */
#define SMOOTHING_ENDING ".pre_quant_scale"

/* What means nothing without the scales: how activations and caches are scaled, and the packed shape. */
#define DROPPED_ENDINGS                                                                                      \
    ".input_scale .input_global_scale .input_scale_ub .input_zero_point .scale_input .activation_scale "     \
    ".output_scale .output_zero_point .k_bias .v_bias _input_scale _activation_scale _shape"
/* The same under any layer. A plain model may have a vector of such a name, but not a single number. */
#define LOOSE_SCALES                                                                                         \
    "k_scale v_scale q_scale kv_scale prob_scale k_zero_point v_zero_point q_zero_point input_scale "        \
    "input_global_scale scale_input activation_scale"

/* Older versions of compressed-tensors stored one of zeros. */
#define ZERO_POINT_ENDING "_zero_point"

/* Last names that no plain model has. */
#define QUANTISED_NAMES                                                                                      \
    "weight_packed weight_scale weight_scale_inv weight_scale_2 weight_global_scale weight_zero_point "      \
    "scale_weight qscale_weight pre_quant_scale comfy_quant qweight qzeros g_idx absmax quant_map SCB "      \
    "q_weight W_q trellis smooth_scale smooth_factor"
/* ModelOpt's modules, in a model that it has not exported. */
#define QUANTISER_NAMES "weight_quantizer input_quantizer output_quantizer k_bmm_quantizer v_bmm_quantizer"

#endif
