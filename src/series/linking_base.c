#include "series/linking_base.h"

#include "archive/index.h"
#include "folder/input.h"
#include "folder/items.h"
#include "folder/linked_bases.h"
#include "folder/survey.h"
#include "model/model.h"

#include <hansa/series.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct linkable {
    input_file file;
    json_t *needs;
    char name[sizeof LINKED_BASES "/0123456789abcdef"];
} linkable;

typedef struct linking_base {
    link_maker direct; /* for a base whose links go straight into a folder */
    path_text folder;  /* that folder's LINKED_BASES */
    link_maker *maker;
    path_call call;
    survey checkpoint;
    linkable *files;
    size_t count;
} linking_base;

static void close_last(linking_base *own) {
    linkable *last = &own->files[--own->count];
    hansa_input_close(&last->file);
    json_decref(last->needs);
}

static void release(void *owner) {
    linking_base *own = owner;
    while (own->count)
        close_last(own);
    free(own->files);
    hansa_survey_free(&own->checkpoint);
    free(own);
}

static hansa_status link_all(link_maker *maker, const linkable *archive) {
    path_text folder;
    TRY(hansa_linked_bases_of(archive->file.path, &folder));
    for (void *each = json_object_iter(archive->needs); each;
         each = json_object_iter_next(archive->needs, each)) {
        path_text path;
        TRY(hansa_join_path(folder.text, json_object_iter_key(each), &path));
        TRY(maker->make(maker, path.text, json_object_iter_key(each)));
    }
    TRY(maker->make(maker, archive->file.path, hansa_last_name(archive->name)));
    return hansa_input_check_unchanged(&archive->file);
}

static hansa_status link_source(const hansa_base *base, const hansa_source *source, const char **name) {
    linking_base *own = base->owner;
    for (size_t i = 0; i < own->count; i++) {
        if (own->files[i].file.model->original != source)
            continue;
        *name = own->files[i].name;
        return link_all(own->maker, &own->files[i]);
    }
    return HANSA_OK;
}

static hansa_status open_archive(linking_base *own, const tree_entry *entry, unsigned *depth) {
    linkable *next = &own->files[own->count++];
    *next = (linkable){.needs = json_object()};
    TRY(next->needs ? hansa_trace_own_links(entry->path, next->needs, depth) : FAIL_MEMORY("a base"));
    TRY(hansa_input_open_among(&own->call, entry->path, &entry->facts, own->count - 1, &next->file));
    TRY(hansa_model_open_to(own->call.context, next->file.source, OWN_TENSORS, &next->file.model));
    if (!next->file.model->archive)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not a Hansa archive");
    snprintf(next->name, sizeof next->name, LINKED_BASES "/%016" PRIx64,
             next->file.model->archive->index_hash);
    return HANSA_OK;
}

static hansa_status open_archives(linking_base *own, const char *checkpoint, unsigned most_depth) {
    TRY(hansa_survey_folder(&own->call, checkpoint, FOLLOW_NO_LINK, &own->checkpoint));
    const tree *found = &own->checkpoint.found;
    if (!found->count)
        return FAIL_FILE(checkpoint, ENOENT, "there is no such folder");
    if (!(own->files = calloc(found->count, sizeof *own->files)))
        return FAIL_MEMORY("a base");
    bool is_full = !most_depth;
    bool has_archive = false;
    for (const tree_entry *entry = found->entries; !is_full && entry < found->entries + found->count;
         entry++) {
        unsigned depth = 0;
        if (entry->role != ROLE_ARCHIVE && entry->role != ROLE_COPIED_ARCHIVE)
            continue;
        has_archive = true;
        hansa_status status = open_archive(own, entry, &depth);
        if (hansa_is_fault_of_links(status)) {
            hansa_warn(&own->call, entry->path, "leaving this out of the base: %s", hansa_last_cause());
            close_last(own);
            continue;
        }
        TRY(hansa_blame_path(status, entry->path));
        is_full = depth >= most_depth;
    }
    if (!is_full && !has_archive)
        hansa_warn(&own->call, checkpoint,
                   "this base holds no archive, so the next checkpoint is stored whole");
    while (is_full && own->count)
        close_last(own);
    return HANSA_OK;
}

static hansa_status make_base(linking_base *own, hansa_base **base) {
    const hansa_model **models = malloc((own->count + 1) * sizeof(hansa_model *));
    if (!models)
        return FAIL_MEMORY("a base");
    for (size_t i = 0; i < own->count; i++)
        models[i] = own->files[i].file.model;
    hansa_status status = hansa_base_from_models(models, own->count, NULL, base);
    free(models);
    TRY(status);
    (*base)->owner = own;
    (*base)->release_owner = release;
    (*base)->link = link_source;
    return HANSA_OK;
}

hansa_status hansa_open_linking_base(const path_call *call, const char *checkpoint, unsigned most_depth,
                                     link_maker *maker, hansa_base **base) {
    linking_base *own = calloc(1, sizeof *own);
    if (!own)
        return FAIL_MEMORY("a base");
    own->maker = maker ? maker : &own->direct;
    own->call.context = call->context;
    own->call.options = call->options;
    hansa_status status = open_archives(own, checkpoint, most_depth);
    if (status == HANSA_OK)
        status = make_base(own, base);
    own->call.options = (hansa_path_options){0};
    if (status != HANSA_OK)
        release(own);
    return status;
}

hansa_status hansa_check_chain(int chain) {
    return chain >= 1 && chain <= HANSA_LONGEST_CHAIN
               ? HANSA_OK
               : FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a chain must have 1 to %d checkpoints, not %d",
                      HANSA_LONGEST_CHAIN, chain);
}

/* ---- For a program that saves its own checkpoints ---- */

/* Several ranks may make the same link. */
static hansa_status link_directly(link_maker *maker, const char *file, const char *name) {
    const char *folder = ((linking_base *)maker)->folder.text;
    path_text path;
    file_facts facts;
    TRY(hansa_join_path(folder, name, &path));
    int error = hansa_os->make_folder(folder, 0777);
    if (error && error != EEXIST)
        return FAIL_IO_AT(folder, "cannot create", error);
    TRY(hansa_sync_file(file));
    hansa_status status = hansa_make_hard_link(file, path.text, &facts);
    TRY(status == HANSA_ERROR_EXISTS ? HANSA_OK : status);
    TRY(hansa_sync_folder(folder));
    return hansa_sync_name(folder);
}

hansa_status hansa_base_to_link(hansa_context *context, const char *earlier, const char *folder, int chain,
                                const hansa_path_options *options, hansa_base **base) {
    REQUIRE_POINTER(base);
    *base = NULL;
    REQUIRE_POINTER(earlier);
    REQUIRE_POINTER(folder);
    TRY(hansa_check_chain(chain));
    path_call call;
    path_text from;
    path_text links;
    TRY(hansa_call_begin(context, options, 0, &call));
    TRY(hansa_resolve_path(earlier, &from));
    TRY(hansa_resolve_path(folder, &links));
    TRY(hansa_join_path(links.text, LINKED_BASES, &links));
    TRY(hansa_open_linking_base(&call, from.text, (unsigned)chain - 1, NULL, base));
    linking_base *own = (*base)->owner;
    own->direct.make = link_directly;
    own->folder = links;
    return HANSA_OK;
}
