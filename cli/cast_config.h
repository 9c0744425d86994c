/* A model's config.json and its index of shards. All functions here report their own errors. */
#ifndef HANSA_CLI_CAST_CONFIG_H
#define HANSA_CLI_CAST_CONFIG_H

#include <hansa.h>

#include <jansson.h>

#define CONFIG_NAME "config.json"

/* What the settings say of the stored weights that their files do not. `config` may be NULL. */
void read_stored_format(const json_t *config, hansa_convert_options *convert);

/* `target` has no scaling for a plain cast. `results` are from describe_conversion(). */
bool rewrite_config(const char *path, const hansa_scheme *target, const json_t *results, json_t *config);

/* `outputs` has, for each shard's name, the size of each of its new tensors. */
bool rewrite_index(const char *path, json_t *outputs, json_t *index);

#endif
