/* Which tensors a new file has, and where each comes from. */
#ifndef HANSA_CONVERT_PLAN_H
#define HANSA_CONVERT_PLAN_H

#include "convert/inventory.h"
#include "model/header.h"

typedef enum output_role { ROLE_ELEMENTS, ROLE_SCALES, ROLE_GLOBAL_SCALE, ROLE_COUNT } output_role;

typedef struct output_tensor {
    weight *source;
    const dtype_info *type; /* of the weight's new elements; NULL if it is copied */
    bool is_quantized;
    output_role role;
    hansa_tensor tensor; /* it owns its shape, and after that its name */
} output_tensor;

typedef struct conversion_plan {
    const hansa_convert_options *options;
    quant_scheme quant; /* if there is a scheme */
    model_file *input;
    output_tensor *outputs;
    hansa_text *names; /* of the outputs */
    size_t output_count;
    json_t *types, *tile; /* for the metadata; `tile` may be NULL */
    file_plan file;
} conversion_plan;

/* Free the plan whatever the result. */
hansa_status hansa_plan_conversion(model_file *input, const hansa_convert_options *options,
                                   conversion_plan *plan);
void hansa_conversion_plan_free(conversion_plan *plan);

#endif
