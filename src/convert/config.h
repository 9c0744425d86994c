/* What a model's config.json says of its weights, before and after a cast. */
#ifndef HANSA_CONVERT_CONFIG_H
#define HANSA_CONVERT_CONFIG_H

#include <hansa/convert.h>

#include <jansson.h>

#define CONFIG_NAME "config.json"

/* What the settings say of the stored weights that their files do not. `config` may be NULL. */
void hansa_read_stored_scheme(const json_t *config, hansa_convert_options *convert);

/* The tensors of the model that the config is for. */
typedef struct model_results {
    const hansa_conversion **each;
    size_t count;
} model_results;

/* `target` has no scaling for a plain cast. Sets *misreading to what transformers would get wrong, or
 * NULL. */
hansa_status hansa_rewrite_config(const hansa_scheme *target, model_results results, json_t *config,
                                  const char **misreading);

#endif
