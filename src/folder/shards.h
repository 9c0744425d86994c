/* The JSON files that describe a model, and above all the index that says which shard holds each tensor. */
#ifndef HANSA_FOLDER_SHARDS_H
#define HANSA_FOLDER_SHARDS_H

#include "folder/names.h"

#include <jansson.h>

hansa_status hansa_read_json_file(const char *path, json_t **object);

bool hansa_has_json_name(const char *name);
bool hansa_has_index_name(const char *path);

/* A name from a file must not choose a path outside the folder. */
hansa_status hansa_check_beside(const char *name, size_t size);

typedef struct shard_index {
    json_t *document;
    json_t *
        shards; /* for each one's name, in the order of their first mention, an array of its tensors' names */
} shard_index;

/* Every shard must lie beside the index. Free it whatever the result. */
hansa_status hansa_read_shard_index(const char *path, shard_index *index);
void hansa_shard_index_free(shard_index *index);

/* Has the index list other tensors. `contents` has for each shard's name an array with a
 * pair of name and size for each tensor. */
hansa_status hansa_rewrite_shard_index(shard_index *index, const json_t *contents);

#endif
