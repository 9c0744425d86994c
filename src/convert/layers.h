/* Which tensors a cast converts, and why it keeps the others. */
#ifndef HANSA_CONVERT_LAYERS_H
#define HANSA_CONVERT_LAYERS_H

#include "convert/architectures.h"
#include "convert/inventory.h"

/* A tensor with a longer name is never scaled. */
enum { LONGEST_LAYER_NAME = 512 };

typedef struct layer_policy {
    const model_kind *kind;
    bool gets_config;     /* that will tell a loader which layers are scaled */
    bool takes_no_scales; /* its loader applies none */
    bool ignores_loader;
} layer_policy;

/* Sets each weight's outcome, and links those that servers fuse. */
hansa_status hansa_choose_outcomes(inventory *list, const layer_policy *policy,
                                   const hansa_convert_options *options);

/* For a file that says no more: false for the names of embeddings, output heads, norms and routers. */
bool hansa_is_linear_by_name(hansa_text name);

#endif
