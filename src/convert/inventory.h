/* A model's tensors as values: scaled elements and their scales count as one weight, whichever of the model's
 * files they lie in. Every tensor is accounted for, or the model is refused. */
#ifndef HANSA_CONVERT_INVENTORY_H
#define HANSA_CONVERT_INVENTORY_H

#include "convert/settings.h"
#include "core/buffer.h"
#include "model/model.h"

#include <hansa/convert.h>

typedef struct model_file {
    const hansa_model *model;
    const char *path;         /* for messages; may be NULL */
    json_t *metadata;         /* without what described the old format; NULL if it has none */
    json_t *comfy_layers;     /* from the metadata, or NULL */
    int32_t recorded_tile[2]; /* from the metadata, or 0 */
    struct weight *first, *end;
    bool has_scaled;
} model_file;

typedef enum tensor_use {
    HOLDS_VALUES,
    HOLDS_SCALES,
    IS_DROPPED /* it belonged to the old format */
} tensor_use;

typedef struct weight {
    const model_file *file;
    const hansa_model_entry *entry;
    tensor_use use;
    hansa_text name;        /* a start of the entry's */
    const dtype_info *type; /* of the elements */
    int64_t row_length;     /* in elements, which the entry's shape may count in bytes */

    const convention *form; /* NULL unless it is scaled */
    const struct weight *scales, *global, *smoothing;
    hansa_scaling scaling;
    int32_t tile[2];
    bool has_assumed_tile;

    /* What a cast makes of it. */
    hansa_outcome outcome;
    struct weight *next_fused; /* a ring of those that a server joins into one matrix; or NULL */
    bool has_tensor_scale;
    float tensor_scale;
} weight;

/* Fill in the first group, and zero the rest. */
typedef struct inventory {
    hansa_context *context;
    model_file *files; /* from malloc(), each with its model and path */
    size_t file_count;
    stored_settings *settings; /* the files' metadata may add to them */
    bool is_said_to_be_scaled;
    bool is_fragment;          /* other shards of the model are not at hand */
    bool may_have_usual_tiles; /* as in tiled_matrix */
    bool takes_as_stored;      /* what cannot be explained */
    const char *override;      /* the caller's name for that option, or NULL */

    weight *weights; /* one for each tensor, file by file */
    weight **by_name;
    size_t count;
    bool has_scaled, has_unusual_tiles, is_from_comfy;
    buffer name;
} inventory;

#define FOR_EACH_WEIGHT(each, list)                                                                          \
    for (weight * (each) = (list)->weights; (each) < (list)->weights + (list)->count; (each)++)

/* Free it whatever the result. */
hansa_status hansa_take_inventory(inventory *list);
void hansa_inventory_free(inventory *list);

/* The tensor that has the owner's name with an ending, as a convention gives one; or NULL. */
hansa_status hansa_find_companion(inventory *list, const weight *owner, hansa_text ending, weight **found);

/* All its bytes, for a small one. */
hansa_status hansa_read_whole(const inventory *list, const weight *tensor, buffer *bytes);

/* Its type and shape as it is stored. */
hansa_status hansa_weight_view(const weight *tensor, tensor_view *view);

/* Gives a view from that the shape of the plain weight. */
void hansa_reshape_as_plain(const weight *tensor, tensor_view *view);

/* For one that is scaled. */
hansa_status hansa_stored_scheme(const weight *tensor, quant_scheme *quant);

/* What is known before it is converted. That points into the view. */
hansa_conversion hansa_weight_facts(const weight *tensor, const tensor_view *view);

/* Puts its file and name before the message of a failure. */
hansa_status hansa_blame_weight(hansa_status status, const weight *tensor);

/* Adds to a refusal that an option overrides it. */
hansa_status hansa_offer_override(const inventory *list, hansa_status status);

static inline bool has_trait(const weight *tensor, unsigned trait) {
    return tensor->form && (tensor->form->traits & trait);
}

static inline bool is_narrow_float(const dtype_info *type) {
    return type->kind == KIND_FLOAT && type->bits <= 8;
}

#endif
