/* A model's tensors as values: scaled elements and their scales count as one. */
#ifndef HANSA_CONVERT_WEIGHTS_H
#define HANSA_CONVERT_WEIGHTS_H

#include "core/buffer.h"
#include "model/model.h"
#include "quant/quant.h"

#include <hansa/convert.h>

#include <jansson.h>

/* The metadata that gives, as JSON, the true type of each tensor that is stored as U8. */
#define TYPES_KEY "hansa.dtypes"

typedef struct stored_tensor {
    const hansa_model *model;
    const hansa_model_entry *entry; /* NULL if there is none */
} stored_tensor;

typedef struct weight {
    hansa_text name; /* a start of the entry's */
    stored_tensor elements, scales, global;
    const dtype_info *type; /* of the elements */
    int64_t row_length;     /* in elements, which the entry's shape may count in bytes */
    quant_scheme quant;     /* if it has scales */
    bool global_divides;
} weight;

typedef struct weight_list {
    weight *weights;
    size_t count;
    json_t *metadata; /* the model's, without TYPES_KEY; NULL if it has none */
} weight_list;

/* Free the list whatever the result. */
hansa_status hansa_list_weights(const hansa_model *model, const hansa_convert_options *options,
                                weight_list *list);
void hansa_weight_list_free(weight_list *list);

/* Its type and shape. */
hansa_status hansa_weight_view(const weight *tensor, tensor_view *view);

/* What is known before it is converted. That points into the view. */
hansa_conversion hansa_weight_facts(const weight *tensor, const tensor_view *view);

static inline bool text_ends_with(hansa_text text, const char *suffix) {
    size_t size = strlen(suffix);
    return text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0;
}

/* Whether the name is `last`, or ends in a dot and that. */
static inline bool last_name_is(hansa_text name, const char *last) {
    return text_ends_with(name, last) &&
           (name.size == strlen(last) || name.data[name.size - strlen(last) - 1] == '.');
}

static inline hansa_text text_without(hansa_text text, const char *suffix) {
    return (hansa_text){text.data, text.size - strlen(suffix)};
}

#endif
