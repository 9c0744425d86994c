/* Which of a file's tensors may have been made from wide ones, and how, as far as its header tells. */
#ifndef HANSA_MODEL_NARROW_TENSORS_H
#define HANSA_MODEL_NARROW_TENSORS_H

#include "formats/tensor_list.h"
#include "narrow/recipe.h"

/* Below this, the recipe and the lists cost more than prediction saves. */
enum { SMALLEST_NARROWED = 2048 };

typedef struct narrow_tensor {
    uint64_t offset, size;
    uint64_t count; /* 0 if it cannot be predicted */
    /* All but the wide type, the order of the rows, and the global scale. That is read from the offset below,
     * unless its type is HANSA_UNDEFINED. */
    narrow_recipe recipe;
    uint64_t global_offset;
    hansa_dtype global_type;
} narrow_tensor;

/* Zero all but the first two to begin. */
typedef struct scale_finder {
    const tensor_list *list;
    uint64_t file_size;
    const hansa_model_entry **by_name; /* once a scale is looked for */
} scale_finder;

hansa_status hansa_describe_narrow(scale_finder *finder, const hansa_model_entry *entry,
                                   narrow_tensor *tensor);

void hansa_scale_finder_free(scale_finder *finder);

/* Whether its bytes are row-major floats of a type that others are made from. */
bool hansa_entry_is_wide(const hansa_model_entry *entry);

#endif
