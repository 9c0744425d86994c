/* Laying tensors out as a safetensors file, in the order and form that the format's own writer has. */
#ifndef HANSA_MODEL_HEADER_H
#define HANSA_MODEL_HEADER_H

#include "core/buffer.h"

#include <hansa/save.h>

typedef struct placed_tensor {
    const hansa_text *name;
    const hansa_tensor *tensor;
    int order;
    uint64_t start, end; /* from the end of the header */
} placed_tensor;

typedef struct file_plan {
    buffer header;
    placed_tensor *tensors; /* by offset */
    size_t count;
    uint64_t size;
} file_plan;

/* Checks everything, and with `has_memory` the tensors' bounds too. Free the plan whatever the result. */
hansa_status hansa_plan_file(const hansa_model_content *content, bool has_memory, file_plan *plan);
void hansa_file_plan_free(file_plan *plan);

#endif
