#include "folder/shard_check.h"

#include "core/json.h"
#include "folder/input.h"

#include <string.h>

typedef struct shard_check {
    survey *folder;
    const tree_entry *entry; /* the index */
    shard_index index;
    difference_fn *found;
    void *user;
} shard_check;

static hansa_status find_shard(const shard_check *own, const char *name, bool archived,
                               const tree_entry **shard) {
    const tree *found = &own->folder->found;
    path_text path;
    TRY(hansa_join_path(found->entries[own->entry->parent].relative, name, &path));
    TRY(hansa_print_path(&path, "%s%s", path.text, archived ? ARCHIVE_SUFFIX : ""));
    *shard = hansa_find_entry(found, path.text);
    return HANSA_OK;
}

/* `tensors` is an array of their names. */
static hansa_status check_tensors(const shard_check *own, const input_file *shard, const json_t *tensors) {
    if (!hansa_has_safetensors_name(shard->path))
        return HANSA_OK;
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *name = json_array_get(tensors, i);
        const hansa_model_entry *entry = NULL;
        if (hansa_model_find(shard->model, json_string_value(name), json_string_length(name), &entry) !=
            HANSA_OK)
            return FAIL_AT(shard->path, HANSA_ERROR_CORRUPT,
                           "'%s' says that this holds the tensor '%s', and it does not; the two may be from "
                           "different versions of the model",
                           hansa_printable(hansa_last_name(own->entry->path)).text,
                           hansa_printable(json_string_value(name)).text);
    }
    return HANSA_OK;
}

/* What is wrong with an archive itself is found when it is decoded. */
static bool is_told_elsewhere(hansa_status status) {
    return status != HANSA_OK && status != HANSA_ERROR_CANCELLED && status != HANSA_ERROR_IO &&
           status != HANSA_ERROR_OUT_OF_MEMORY && status != HANSA_ERROR_LIMIT;
}

static hansa_status check_shard(const shard_check *own, const tree_entry *entry, const json_t *tensors) {
    input_file shard;
    hansa_status status = hansa_input_open(own->folder->call, entry->path, &shard);
    if (status == HANSA_OK)
        status = hansa_input_list(own->folder->call, &shard);
    bool is_passed_over = entry->role == ROLE_ARCHIVE && is_told_elsewhere(status);
    if (status == HANSA_OK)
        status = check_tensors(own, &shard, tensors);
    hansa_input_close(&shard);
    return status == HANSA_OK || is_passed_over ? HANSA_OK : own->found(own->user, status, NULL);
}

/* People fetch a repository's JSON files and only one of its formats, and transformers leaves an old index
 * behind when it saves a single file. Such an index has none of its shards, and other weights lie beside
 * it. */
static hansa_status is_left_over(const shard_check *own, bool *is) {
    const tree *found = &own->folder->found;
    *is = false;
    for (size_t i = 1; i < found->count; i++) {
        const char *name = hansa_last_name(found->entries[i].path);
        *is |= found->entries[i].parent == own->entry->parent && entry_holds_weights(&found->entries[i]) &&
               strstr(name, "model");
    }
    for (void *member = json_object_iter(own->index.shards); member && *is;
         member = json_object_iter_next(own->index.shards, member))
        for (int archived = 0; archived < 2; archived++) {
            const tree_entry *shard = NULL;
            TRY(find_shard(own, json_object_iter_key(member), archived, &shard));
            *is &= !shard;
        }
    return HANSA_OK;
}

static hansa_status report_missing(const shard_check *own, const char *name) {
    return own->found(
        own->user,
        FAIL_FILE(own->entry->path, ENOENT,
                  "the shard '%s' that this index lists is missing; download or copy it into this folder",
                  hansa_printable(name).text),
        NULL);
}

static hansa_status check_named(const shard_check *own, const char *name, const json_t *tensors) {
    bool is_there = false;
    for (int archived = 0; archived < 2; archived++) {
        const tree_entry *shard = NULL;
        TRY(find_shard(own, name, archived, &shard));
        is_there |= shard != NULL;
        if (shard)
            TRY(check_shard(own, shard, tensors));
    }
    return is_there ? HANSA_OK : report_missing(own, name);
}

static hansa_status check_all(shard_check *own) {
    bool left_over = false;
    TRY(is_left_over(own, &left_over));
    if (left_over) {
        hansa_warn(own->folder->call, own->entry->path,
                   "none of the shards that this index lists is here, but other weights are; delete it if it "
                   "is left over from another model");
        return HANSA_OK;
    }
    json_t *shards = own->index.shards;
    for (void *member = json_object_iter(shards); member; member = json_object_iter_next(shards, member))
        TRY(check_named(own, json_object_iter_key(member), json_object_iter_value(member)));
    return HANSA_OK;
}

hansa_status hansa_check_shards(survey *folder, const tree_entry *index, difference_fn *found, void *user) {
    shard_check own = {folder, index, {0}, found, user};
    hansa_status status = hansa_read_shard_index(index->path, &own.index);
    status = status == HANSA_OK ? check_all(&own) : found(user, status, NULL);
    hansa_shard_index_free(&own.index);
    return status;
}

/* The list is JSON within a string of the metadata. *shards is left NULL for any other archive. */
static hansa_status read_checkpoint_shards(const hansa_model *model, json_t **shards) {
    const hansa_model_info *info = hansa_model_get_info(model);
    json_t *metadata = NULL;
    json_error_t error;
    if (info->metadata)
        TRY(hansa_json_parse((hansa_text){info->metadata, info->metadata_size}, "the metadata", &metadata,
                             &error));
    const json_t *list = json_object_get(metadata, "shards");
    hansa_status status = HANSA_OK;
    if (json_object_get(metadata, "hansa_checkpoint") && json_is_string(list))
        status = hansa_json_parse((hansa_text){json_string_value(list), json_string_length(list)},
                                  "the list of shards", shards, &error);
    json_decref(metadata);
    return status;
}

static hansa_status check_present(const shard_check *own, const json_t *shards) {
    for (size_t i = 0; i < json_array_size(shards); i++) {
        const char *name = json_string_value(json_array_get(shards, i));
        const tree_entry *shard = NULL;
        if (name)
            TRY(find_shard(own, name, false, &shard));
        if (name && !shard)
            TRY(report_missing(own, name));
    }
    return HANSA_OK;
}

hansa_status hansa_check_checkpoint(survey *folder, const tree_entry *index, difference_fn *found,
                                    void *user) {
    input_file file;
    json_t *shards = NULL;
    hansa_status status = hansa_input_open(folder->call, index->path, &file);
    if (status == HANSA_OK)
        status = hansa_input_list(folder->call, &file);
    if (status == HANSA_OK)
        status = read_checkpoint_shards(file.model, &shards);
    hansa_input_close(&file);
    if (status == HANSA_OK)
        status = check_present(&(shard_check){folder, index, {0}, found, user}, shards);
    else if (is_told_elsewhere(status))
        status = HANSA_OK;
    json_decref(shards);
    return status;
}
