/* An open model. */
#ifndef HANSA_MODEL_MODEL_H
#define HANSA_MODEL_MODEL_H

#include "model/safetensors.h"

#include <hansa/archive.h>

struct hansa_model {
    hansa_model_info info;
    const hansa_source *source;
    hansa_archive *archive; /* NULL for a plain file */
    tensor_list list;
    const hansa_model_entry **by_name;
    hansa_model_entry only_tensor;
};

#endif
