/* The list by which a config tells loaders which linear layers are not scaled.
 *
 * Servers want names as the file has them, and translate those. transformers matches the names that layers
 * have once loaded, so it also gets patterns that fit a layer by each name that it may have then. */
#ifndef HANSA_CONVERT_IGNORE_LIST_H
#define HANSA_CONVERT_IGNORE_LIST_H

#include "convert/layers.h"

/* The models that one config describes, such as a model and its variants. */
typedef struct described_models {
    const model_kind *kind;
    const inventory *const *lists;
    size_t count;
} described_models;

hansa_status hansa_list_ignored(described_models models, program reader, json_t **list);

#endif
