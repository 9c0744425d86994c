/* Which tensors the new file has, and where each comes from. */
#ifndef HANSA_CONVERT_PLAN_H
#define HANSA_CONVERT_PLAN_H

#include "convert/weights.h"
#include "model/header.h"

/* The most values that are held at once. They take up to 14 bytes each. */
enum { LARGEST_SLAB = 8 << 20 };

typedef struct weight_plan {
    const weight *source;
    hansa_outcome outcome;
    const dtype_info *type; /* of its new elements; NULL if it is copied */
    bool is_quantized;
    bool has_tensor_scale;
    float tensor_scale;
} weight_plan;

typedef enum output_role { ROLE_ELEMENTS, ROLE_SCALES, ROLE_GLOBAL_SCALE } output_role;

typedef struct output_tensor {
    weight_plan *plan;
    output_role role;
    hansa_tensor tensor; /* it owns its shape, and after that its name */
} output_tensor;

typedef struct conversion_plan {
    const hansa_convert_options *options;
    quant_scheme quant; /* if there is a scheme */
    weight_list sources;
    weight_plan *weights;
    output_tensor *outputs;
    hansa_text *names; /* of the outputs */
    size_t output_count;
    json_t *types;
    file_plan file;
} conversion_plan;

/* Free the plan whatever the result. */
hansa_status hansa_plan_conversion(const hansa_model *model, const hansa_convert_options *options,
                                   conversion_plan *plan);
void hansa_conversion_plan_free(conversion_plan *plan);

#endif
