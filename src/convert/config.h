/* What a model's config.json says of its weights after a cast. */
#ifndef HANSA_CONVERT_CONFIG_H
#define HANSA_CONVERT_CONFIG_H

#include "convert/ignore_list.h"

/* `target` has no scaling for a plain cast. */
hansa_status hansa_rewrite_config(const hansa_scheme *target, described_models models, json_t *config);

#endif
