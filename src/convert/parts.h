/* The models in a folder. It may hold several, and adapters or modules, each with a loader of its own. */
#ifndef HANSA_CONVERT_PARTS_H
#define HANSA_CONVERT_PARTS_H

#include "convert/layers.h"
#include "folder/input.h"
#include "folder/transfer.h"

#define CONFIG_NAME "config.json"

typedef enum part_role { MAIN_PART, ADAPTER_PART, OTHER_PART, PART_ROLE_COUNT } part_role;

/* What one folder says of the files in it. */
typedef struct model_folder {
    json_t *config; /* NULL if it has none */
    model_kind kind;
    stored_settings *settings;
    const char *plain_loader; /* a program that loads it and applies no scales; or NULL */
    bool is_in_pipeline;
    bool has_shards, has_main_part;
    bool is_module;     /* it has a config of some kind */
    name_table indexed; /* the part of each shard that an index lists */
    name_table stems;   /* of its shards' names, as a set */
    json_t *contents;   /* NULL unless it has an index; as hansa_rewrite_shard_index() takes them */
    size_t open_parts[PART_ROLE_COUNT]; /* 1 more than the latest that a file with no index may join */
} model_folder;

/* The files that a loader reads as one model. */
typedef struct model_part {
    inventory list;
    buffer files;     /* until the inventory takes them */
    name_table names; /* of its tensors, while files may join it */
    model_folder *folder;
    part_role role;
    bool is_indexed;
} model_part;

typedef struct shard {
    input_file input;
    size_t part, place; /* in the part's files */
} shard;

/* Zero it to begin. */
typedef struct model_set {
    model_folder *folders; /* these two by the numbers of the tree's entries */
    shard *shards;         /* of an index, only the part is set */
    size_t entry_count;
    model_part *parts;
    size_t part_count;
    bool has_loader; /* some config or file names one */
} model_set;

/* Both read every config and header, and leave the inventories to be taken. Free the set whatever the result.
 */
hansa_status hansa_find_parts(path_call *call, const tree *found, model_set *set);
hansa_status hansa_part_of_file(path_call *call, input_file *input, model_set *set);
void hansa_model_set_free(model_set *set);

/* Whether the folder's config is about it. */
static inline bool is_described(const model_part *part) {
    return part->folder->config && part->role == (part->folder->has_main_part ? MAIN_PART : OTHER_PART);
}

bool hansa_is_shard(const tree_entry *entry);
bool hansa_is_config(const tree_entry *entry);
bool hansa_is_shard_index(const tree_entry *entry);

/* Whether it is an index none of whose shards is there, as transformers leaves when it saves one file. */
bool hansa_is_left_over(const model_set *set, const tree_entry *entries, const tree_entry *entry);

/* Whether weights of another format, or their index, are the folder's model over again or have no loader. */
bool hansa_is_stale_copy(const model_set *set, const tree_entry *entry);

#endif
