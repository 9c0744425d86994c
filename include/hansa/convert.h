/* Casting or quantising a whole safetensors file, and what that costs. docs/quantize.md has the conventions.
 */
#ifndef HANSA_CONVERT_H
#define HANSA_CONVERT_H

#include <hansa/compress.h>
#include <hansa/model.h>
#include <hansa/path.h>
#include <hansa/quantize.h>

HANSA_BEGIN_DECLS

/* The numbers never change. Later versions may add more. */
typedef enum hansa_outcome {
    HANSA_CONVERTED = 0,
    HANSA_KEPT_NOT_FLOAT = 1,
    HANSA_KEPT_NOT_LINEAR = 2, /* by its name or rank, it is not the weight of a linear layer */
    HANSA_KEPT_ON_REQUEST = 3,
    HANSA_KEPT_UNFIT = 4,      /* its shape does not suit the format */
    HANSA_KEPT_FLOAT32 = 5,    /* the model has it in float32 on purpose */
    HANSA_KEPT_FOR_LOADER = 6, /* the model's loader would not apply its scales */
    HANSA_KEPT_FUSED = 7       /* loaders join it with a layer that is kept */
} hansa_outcome;

/* What became of one tensor. Only finite values are counted. The library owns this struct, and later versions
 * may add fields at its end. */
typedef struct hansa_conversion {
    const char *name; /* UTF-8 from the file, which need not end in a NUL */
    size_t name_size;
    int32_t rank;
    const int64_t *shape;
    hansa_dtype dtype; /* of its elements in the input */
    bool was_scaled;   /* it is dequantised; if it is kept, to a wide target or else bfloat16 */
    hansa_outcome outcome;
    uint64_t count;
    double signal, noise; /* the sums of the squares of the values, and of their errors */
    double largest_error;
    uint64_t overflowed;  /* clipped to the largest value */
    uint64_t underflowed; /* made zero */
} hansa_conversion;

/* Is asked of each float tensor, of which only the fields up to `was_scaled` are known by then. */
typedef bool hansa_keep_fn(void *user, const hansa_conversion *tensor);
typedef void hansa_conversion_fn(void *user, const hansa_conversion *conversion);

typedef struct hansa_convert_options {
    size_t struct_size;
    const hansa_scheme *scheme; /* or else, for a plain cast: */
    hansa_dtype dtype;
    bool saturate;
    const hansa_compress_options *compress; /* to write an archive of the file; NULL for the file itself */
    /* The model's other files, in which a weight's scales, or layers that share its NVFP4 global scale, may
     * lie. It may be among them itself. */
    const hansa_model *const *shards;
    size_t shard_count;
    /* What the model's settings say of its scaled weights, and its files do not. */
    bool stored_as_hifloat8;                         /* those of type U8 */
    int32_t stored_block_rows, stored_block_columns; /* 0 has them worked out from the scales */
    /* Each of these may be NULL. Calls come one at a time, on any of the context's threads. */
    hansa_keep_fn *keep;
    hansa_conversion_fn *report;
    hansa_progress_fn *progress; /* what is read is in proportion to the model's stored size */
    void *user;
} hansa_convert_options;

/* clang-format off */
#define HANSA_CONVERT_OPTIONS_INIT \
    {sizeof(hansa_convert_options), NULL, HANSA_FLOAT32, false, NULL, NULL, 0, false, 0, 0, NULL, NULL, NULL, NULL}
/* clang-format on */

/* Writes a new safetensors file, a few rows at a time. A plain cast converts every float tensor, and a scheme
 * the weights of linear layers. Scaled weights in the model are dequantised first, and a tensor that may
 * belong to an unknown scaled format gives HANSA_ERROR_UNSUPPORTED. A finite value that would become infinity
 * or NaN gives HANSA_ERROR_NOT_FINITE. What a failed call has written never passes as a whole file. */
HANSA_API hansa_status hansa_model_convert(hansa_context *context, const hansa_model *model, hansa_sink *sink,
                                           const hansa_convert_options *options);

/* Each of these flags overrides a kind of refusal. */

/* Clip a finite value that would become infinity or NaN. */
#define HANSA_TARGET_SATURATE 0x1U
/* Cast tensors that may belong to an unknown scaled format as plain numbers. */
#define HANSA_TARGET_AS_STORED 0x2U
/* Write a result that need not load where the input did. */
#define HANSA_TARGET_IGNORE_LOADER 0x4U

/* What a cast is to give, in the words of the command's options. */
typedef struct hansa_cast_target {
    size_t struct_size;
    const char *to;          /* a float type or a scheme */
    const char *scale;       /* NULL, "tensor", "channel" or "block" */
    const char *rule;        /* NULL, "floor" or "ceil" */
    const char *const *keep; /* POSIX extended regular expressions, for the names of tensors to leave alone */
    size_t keep_count;
    uint64_t flags; /* HANSA_TARGET_... */
} hansa_cast_target;

/* clang-format off */
#define HANSA_CAST_TARGET_INIT {sizeof(hansa_cast_target), NULL, NULL, NULL, NULL, 0, 0}
/* clang-format on */

/* Converts a file, or a folder with its shards, their index and its config.json, as <hansa/path.h> describes.
 * It refuses, before it writes, what it cannot account for and what the model's loader would misread. An
 * output that ends in .hansa is compressed. `report`, which may be NULL, gets each tensor's error. */
HANSA_API hansa_status hansa_cast_path(hansa_context *context, const char *input, const char *output,
                                       const hansa_cast_target *target, const hansa_path_options *options,
                                       hansa_sink *report);

HANSA_END_DECLS

#endif
