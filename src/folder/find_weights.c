/* A model's weight files, by transformers' names and order of preference. */
#include "core/buffer.h"
#include "core/error.h"
#include "folder/shards.h"

#include <hansa/shards.h>

#include <stdlib.h>
#include <string.h>

typedef struct search {
    const char *folder;
    hansa_weights_fn *found;
    void *user;
    bool is_done;
    buffer tried; /* the names, for a message */
} search;

typedef enum storage { IS_ABSENT, IS_PLAIN, IS_ARCHIVED } storage;

/* A plain file comes first: it is what transformers would load, and may have been saved later. */
static hansa_status locate(const search *own, const char *name, path_text *path, storage *how) {
    file_facts facts;
    TRY(hansa_join_path(own->folder, name, path));
    TRY(hansa_look_up(path->text, true, &facts));
    *how = IS_PLAIN;
    if (facts.kind == IS_FILE)
        return HANSA_OK;
    TRY(hansa_print_path(path, "%s" ARCHIVE_SUFFIX, path->text));
    TRY(hansa_look_up(path->text, true, &facts));
    *how = facts.kind == IS_FILE ? IS_ARCHIVED : IS_ABSENT;
    return HANSA_OK;
}

static hansa_status give(search *own, const char *path, bool is_index) {
    own->is_done = true;
    return own->found(own->user, path, is_index) ? HANSA_OK
                                                 : FAIL(HANSA_ERROR_CANCELLED, "cancelled by the callback");
}

static hansa_status add_name(buffer *names, const char *path) {
    printable name = hansa_printable(hansa_last_name(path));
    TRY(hansa_buffer_append(names, names->size ? ", '" : "'", names->size ? 3 : 1));
    TRY(hansa_buffer_append(names, name.text, strlen(name.text)));
    return hansa_buffer_append(names, "'", 1);
}

static hansa_status survey_shards(const search *own, json_t *shards, buffer *missing, bool *all_are_plain) {
    *all_are_plain = json_object_size(shards);
    for (void *shard = json_object_iter(shards); shard; shard = json_object_iter_next(shards, shard)) {
        path_text path;
        storage how = IS_ABSENT;
        TRY(locate(own, json_object_iter_key(shard), &path, &how));
        *all_are_plain &= how == IS_PLAIN;
        if (how == IS_ABSENT && missing->size < ERROR_MESSAGE_CAPACITY / 4)
            TRY(add_name(missing, path.text));
    }
    return HANSA_OK;
}

static hansa_status give_shards(search *own, const char *index_path, json_t *shards) {
    if (json_object_size(shards))
        TRY(give(own, index_path, true));
    for (void *shard = json_object_iter(shards); shard; shard = json_object_iter_next(shards, shard)) {
        path_text path;
        storage how = IS_ABSENT;
        TRY(locate(own, json_object_iter_key(shard), &path, &how));
        TRY(give(own, path.text, false));
    }
    return HANSA_OK;
}

/* `archive` is the whole model in one archive, or NULL. Plain shards are preferred to it. */
static hansa_status choose(search *own, const char *archive, const char *index_path, json_t *shards) {
    buffer missing = {0};
    bool all_are_plain = false;
    hansa_status status = survey_shards(own, shards, &missing, &all_are_plain);
    if (status == HANSA_OK && archive && !all_are_plain)
        status = give(own, archive, false);
    else if (status == HANSA_OK && missing.size)
        status = FAIL_FILE(index_path, ENOENT, "shards that this lists are missing: %.*s", (int)missing.size,
                           (const char *)missing.data);
    else if (status == HANSA_OK)
        status = give_shards(own, index_path, shards);
    hansa_buffer_free(&missing);
    return status;
}

/* Either name may be NULL. */
static hansa_status try_names(search *own, const char *single_name, const char *index_name) {
    path_text single;
    path_text index_path = {""};
    storage how = IS_ABSENT;
    file_facts facts = {IS_MISSING};
    if (single_name) {
        TRY(locate(own, single_name, &single, &how));
        TRY(add_name(&own->tried, single.text));
    }
    if (how == IS_PLAIN)
        return give(own, single.text, false);
    if (index_name) {
        TRY(hansa_join_path(own->folder, index_name, &index_path));
        TRY(hansa_look_up(index_path.text, true, &facts));
        TRY(add_name(&own->tried, index_name));
    }
    shard_index index = {0};
    hansa_status status = facts.kind == IS_FILE ? hansa_read_shard_index(index_path.text, &index) : HANSA_OK;
    if (status == HANSA_OK)
        status = choose(own, how == IS_ARCHIVED ? single.text : NULL, index_path.text, index.shards);
    hansa_shard_index_free(&index);
    return status;
}

static hansa_status try_usual(search *own, const char *stem, const char *extension, const char *variant) {
    const char *dot = variant && *variant ? "." : "";
    path_text single;
    path_text index;
    TRY(hansa_print_path(&single, "%s%s%s.%s", stem, dot, *dot ? variant : "", extension));
    TRY(hansa_print_path(&index, "%s.%s.index%s%s.json", stem, extension, dot, *dot ? variant : ""));
    return try_names(own, single.text, index.text);
}

static hansa_status find(search *own, const hansa_weights_query *query) {
    const char *name = query->name;
    if (name) {
        TRY(hansa_blame_path(hansa_check_beside(name, strlen(name)), own->folder));
        TRY(hansa_has_json_name(name) ? try_names(own, NULL, name) : try_names(own, name, NULL));
    }
    if (!name && !query->skips_safetensors)
        TRY(try_usual(own, "model", "safetensors", query->variant));
    if (!name && !query->skips_pickles && !own->is_done)
        TRY(try_usual(own, "pytorch_model", "bin", query->variant));
    return own->is_done ? HANSA_OK
                        : FAIL_FILE(own->folder, ENOENT, "this folder holds none of %.*s",
                                    (int)own->tried.size, (const char *)own->tried.data);
}

hansa_status hansa_find_weights(const char *folder, const hansa_weights_query *query, hansa_weights_fn *found,
                                void *user) {
    REQUIRE_POINTER(folder);
    REQUIRE_POINTER(found);
    hansa_weights_query ours;
    TRY(hansa_import_struct(&ours, sizeof ours, query, SIZE_THROUGH(hansa_weights_query, skips_pickles),
                            "the query"));
    if (ours.skips_safetensors && ours.skips_pickles)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the query skips every kind of weight file");
    search own = {.folder = folder, .found = found, .user = user};
    hansa_status status = find(&own, &ours);
    hansa_buffer_free(&own.tried);
    return status;
}
