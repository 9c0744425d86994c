/* Which files of an output folder belong to the model that a new one replaces. Left there, they could be
 * loaded in its place. Deleting is for good, so each folder is judged alone, and only where the new model
 * puts weights. */
#include "folder/folder_plan.h"

#include "folder/family.h"
#include "folder/shards.h"

#include <stdlib.h>
#include <string.h>

typedef struct judgement {
    folder_plan *plan;
    const survey *present;
    bool *is_displaced;
    json_t *new_families;
    json_t *old_shards; /* the paths that an old index lists */
    bool *is_replaced;  /* for a folder: the model in it is */
} judgement;

static bool is_of_weights(const tree_entry *entry) {
    const char *path = entry->path;
    bool links_to_weights =
        entry->role == ROLE_LINK && (hansa_has_weights_name(path) || hansa_has_archive_name(path));
    return entry_holds_weights(entry) || links_to_weights ||
           (!entry_is_folder(entry) && hansa_has_index_name(path));
}

static hansa_status add_key(json_t *set, const char *key) {
    return json_object_set_new_nocheck(set, key, json_true()) ? FAIL_MEMORY("the list of files") : HANSA_OK;
}

static hansa_status note_new_families(judgement *own) {
    for (size_t i = 0; i < own->plan->named_count; i++) {
        const folder_step *step = own->plan->by_name[i];
        path_text family;
        bool has_weights = is_of_weights(step->entry);
        TRY((has_weights ? hansa_name_family : hansa_name_companions)(step->name, &family));
        if (has_weights || *family.text)
            TRY(add_key(own->new_families, family.text));
    }
    return HANSA_OK;
}

static hansa_status note_shards(judgement *own, const tree_entry *old) {
    shard_index index;
    hansa_status status = hansa_read_shard_index(old->path, &index);
    const char *folder = own->present->found.entries[old->parent].relative;
    for (void *shard = json_object_iter(index.shards); status == HANSA_OK && shard;
         shard = json_object_iter_next(index.shards, shard)) {
        path_text path;
        if ((status = hansa_join_path(folder, json_object_iter_key(shard), &path)) == HANSA_OK)
            status = add_key(own->old_shards, path.text);
    }
    hansa_shard_index_free(&index);
    bool is_unusable = status == HANSA_ERROR_WRONG_FORMAT || status == HANSA_ERROR_LIMIT ||
                       status == HANSA_ERROR_UNSUPPORTED;
    return is_unusable ? HANSA_OK : status;
}

static hansa_status has_new_family(const judgement *own, const tree_entry *old, bool *has) {
    path_text family;
    TRY(hansa_name_family(old->relative, &family));
    *has = is_of_weights(old) && json_object_get(own->new_families, family.text);
    return HANSA_OK;
}

static hansa_status find_replaced(judgement *own) {
    for (size_t i = 1; i < own->present->found.count; i++) {
        const tree_entry *old = &own->present->found.entries[i];
        const folder_step *step = hansa_find_step(own->plan, old->relative);
        bool is_rival = false;
        TRY(has_new_family(own, old, &is_rival));
        if (!is_rival || (step && step->is_reused))
            continue;
        own->is_replaced[old->parent] = true;
        if (hansa_has_index_name(old->path) && old->facts.kind == IS_FILE)
            TRY(note_shards(own, old));
    }
    return HANSA_OK;
}

/* That a manifest lists a file does not make it the model's: a compressed folder can hold the only copies of
 * many checkpoints. A part of a tokenizer or of the settings goes only if the new model brings its own, and
 * its user has not edited it. */
static hansa_status is_of_old_model(const judgement *own, const tree_entry *old, bool *is) {
    path_text name;
    TRY(has_new_family(own, old, is));
    TRY(hansa_name_as(old->relative, false, &name));
    *is |= json_object_get(own->old_shards, name.text) != NULL;
    TRY(hansa_name_companions(old->relative, &name));
    if (*is || !old->listed || !*name.text || !json_object_get(own->new_families, name.text))
        return HANSA_OK;
    hansa_status status = hansa_check_against(own->plan->call, old->path, old->listed, false);
    *is = status == HANSA_OK;
    return status == HANSA_ERROR_CORRUPT ? HANSA_OK : status;
}

static hansa_status judge(judgement *own, bool may_displace) {
    folder_plan *plan = own->plan;
    TRY(note_new_families(own));
    TRY(find_replaced(own));
    for (size_t i = 1; i < own->present->found.count; i++) {
        const tree_entry *old = &own->present->found.entries[i];
        bool goes = false;
        if (!own->is_replaced[old->parent] || own->is_displaced[i] || entry_is_folder(old) ||
            hansa_find_step(plan, old->relative))
            continue;
        TRY(is_of_old_model(own, old, &goes));
        if (goes && !may_displace)
            return hansa_refuse_full_folder(plan, old->relative, ", which belongs to another model");
        if (goes)
            TRY(hansa_displace(&plan->change, old->relative, &old->facts));
        own->is_displaced[i] = goes;
        if (goes || (entry_holds_weights(old) && !old->listed))
            hansa_warn(plan->call, old->path,
                       goes ? "this belongs to the model that is being replaced, and is deleted with it"
                            : "this belongs to neither the old model nor the new one, and stays beside the "
                              "new files");
    }
    return HANSA_OK;
}

hansa_status hansa_displace_old_model(folder_plan *plan, const survey *present, bool may_displace,
                                      bool *is_displaced) {
    judgement own = {plan,          present,       NULL,
                     json_object(), json_object(), calloc(present->found.count, sizeof(bool))};
    own.is_displaced = is_displaced;
    hansa_status status = own.new_families && own.old_shards && own.is_replaced
                              ? judge(&own, may_displace)
                              : FAIL_MEMORY("the list of files");
    json_decref(own.new_families);
    json_decref(own.old_shards);
    free(own.is_replaced);
    return status;
}
