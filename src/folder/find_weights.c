/* A model's weight files, by transformers' names and order of preference. */
#include "folder/absent.h"
#include "folder/compare.h"
#include "folder/coverage.h"
#include "folder/items.h"
#include "folder/shards.h"

#include <hansa/shards.h>

#include <stdlib.h>
#include <string.h>

/* One way in which the model is there: as a single file, or as shards. */
typedef struct copy {
    path_text index; /* "" for a single file */
    item_list files;
    buffer missing;    /* names, for a message */
    bool has_archives; /* though it may be their plain equals that are taken */
} copy;

typedef struct search {
    path_call call;
    const char *folder;
    path_text root; /* the folder, resolved */
    const hansa_base *base;
    absent_files absent; /* once any is wanted, nothing more is decided */
    copy single, sharded;
    const copy *chosen;
    path_text usual[2]; /* the single file's name in each format that may be loaded; or "" */
    buffer tried;       /* names, for a message */
} search;

static void free_copy(copy *own) {
    hansa_drop_items(&own->files);
    hansa_buffer_free(&own->missing);
    *own = (copy){0};
}

static hansa_status add_name(buffer *names, const char *path) {
    if (names->size > ERROR_MESSAGE_CAPACITY / 4)
        return HANSA_OK;
    printable name = hansa_printable(hansa_last_name(path));
    TRY(hansa_buffer_append(names, names->size ? ", '" : "'", names->size ? 3 : 1));
    TRY(hansa_buffer_append(names, name.text, strlen(name.text)));
    return hansa_buffer_append(names, "'", 1);
}

static hansa_status compare_open(search *own, const item *const sides[2], const size_t counts[2],
                                 input_file *files) {
    for (size_t i = 0; i < counts[0] + counts[1]; i++) {
        const item *file = i < counts[0] ? &sides[0][i] : &sides[1][i - counts[0]];
        TRY(hansa_input_open_among(&own->call, file->path, &file->facts, i, &files[i]));
        TRY(hansa_input_list(&own->call, &files[i]));
        TRY(hansa_blame_path(hansa_model_set_base(files[i].model, own->base), file->path));
    }
    return hansa_compare_models(&own->call, (model_files){files, counts[0]},
                                (model_files){files + counts[0], counts[1]});
}

/* Either may have been saved later, and nothing on the disk says for sure which. */
static hansa_status check_alike(search *own, const item *first, size_t first_count, const item *second,
                                size_t second_count) {
    input_file *files = calloc(first_count + second_count, sizeof *files);
    if (!files)
        return FAIL_MEMORY("the list of shards");
    hansa_status status =
        compare_open(own, (const item *[]){first, second}, (size_t[]){first_count, second_count}, files);
    for (size_t i = 0; i < first_count + second_count; i++)
        hansa_input_close(&files[i]);
    free(files);
    if (!found_to_differ(status))
        return status;
    return FAIL_AT(own->folder, status,
                   "the model is here both plain and compressed, and the two differ: '%s'%s and '%s'%s; "
                   "delete the one that "
                   "you do not want",
                   hansa_printable(hansa_last_name(first->path)).text,
                   first_count > 1 ? " with its other shards" : "",
                   hansa_printable(hansa_last_name(second->path)).text,
                   second_count > 1 ? " with its other shards" : "");
}

static hansa_status add_file(search *own, const char *name, copy *to) {
    path_text paths[2];
    item forms[2] = {{.path = paths[0].text}, {.path = paths[1].text}};
    TRY(hansa_join_path(own->folder, name, &paths[0]));
    TRY(hansa_print_path(&paths[1], "%s" ARCHIVE_SUFFIX, paths[0].text));
    for (int i = 0; i < 2; i++) {
        TRY(hansa_want_file(&own->call, &own->absent, forms[i].path));
        TRY(hansa_look_up(forms[i].path, true, &forms[i].facts));
    }
    if (wants_any(&own->absent))
        return HANSA_OK;
    bool is_plain = forms[0].facts.kind == IS_FILE;
    bool is_archived = forms[1].facts.kind == IS_FILE;
    if (is_plain && is_archived)
        TRY(check_alike(own, &forms[0], 1, &forms[1], 1));
    to->has_archives |= is_archived;
    return is_plain || is_archived
               ? hansa_add_item(&to->files, forms[!is_plain].path, &forms[!is_plain].facts)
               : add_name(&to->missing, forms[1].path);
}

static hansa_status add_shards(search *own, const char *index_name) {
    file_facts facts;
    path_text *path = &own->sharded.index;
    TRY(hansa_join_path(own->folder, index_name, path));
    TRY(wants_any(&own->absent) ? HANSA_OK : hansa_want_file(&own->call, &own->absent, path->text));
    if (wants_any(&own->absent))
        return HANSA_OK;
    TRY(hansa_look_up(path->text, true, &facts));
    shard_index index = {0};
    hansa_status status = facts.kind == IS_FILE ? hansa_read_shard_index(path->text, &index) : HANSA_OK;
    for (void *shard = json_object_iter(index.shards); status == HANSA_OK && shard;
         shard = json_object_iter_next(index.shards, shard))
        status = add_file(own, json_object_iter_key(shard), &own->sharded);
    hansa_shard_index_free(&index);
    return status;
}

/* Either name may be NULL. The single file wins, as it does in transformers. */
static hansa_status try_names(search *own, const char *single_name, const char *index_name) {
    copy *single = &own->single;
    copy *sharded = &own->sharded;
    free_copy(single);
    free_copy(sharded);
    if (single_name) {
        TRY(add_file(own, single_name, single));
        TRY(single->missing.size ? hansa_buffer_append(&own->tried, ", ", own->tried.size ? 2 : 0)
                                 : HANSA_OK);
        TRY(hansa_buffer_append(&own->tried, single->missing.data, single->missing.size));
    }
    /* Shards that would lose are not worth fetching. */
    if (index_name && !(own->absent.paths && item_count(&single->files))) {
        hansa_status status = add_shards(own, index_name);
        TRY(status == HANSA_ERROR_WRONG_FORMAT && item_count(&single->files) ? HANSA_OK : status);
        TRY(add_name(&own->tried, index_name));
    }
    if (wants_any(&own->absent))
        return HANSA_OK;
    bool is_sharded = item_count(&sharded->files) && !sharded->missing.size;
    if (!item_count(&single->files) && sharded->missing.size)
        return FAIL_FILE(
            sharded->index.text, ENOENT,
            "shards that this index lists are missing: %.*s; download or copy them into its folder",
            (int)sharded->missing.size, (const char *)sharded->missing.data);
    own->chosen = item_count(&single->files) ? single : is_sharded ? sharded : NULL;
    return HANSA_OK;
}

static hansa_status try_usual(search *own, const char *stem, const char *extension, const char *variant,
                              path_text *single) {
    const char *dot = variant && *variant ? "." : "";
    path_text index;
    TRY(hansa_print_path(single, "%s%s%s.%s", stem, dot, *dot ? variant : "", extension));
    TRY(hansa_print_path(&index, "%s.%s.index%s%s.json", stem, extension, dot, *dot ? variant : ""));
    return own->chosen || wants_any(&own->absent) ? HANSA_OK : try_names(own, single->text, index.text);
}

static hansa_status choose(search *own, const hansa_weights_query *query) {
    const char *name = query->name;
    if (name) {
        TRY(hansa_blame_path(hansa_check_beside(name, strlen(name)), own->folder));
        TRY(hansa_has_json_name(name) ? try_names(own, NULL, name) : try_names(own, name, NULL));
    }
    if (!name && !(query->flags & HANSA_WEIGHTS_SKIP_SAFETENSORS))
        TRY(try_usual(own, "model", "safetensors", query->variant, &own->usual[0]));
    if (!name && !(query->flags & HANSA_WEIGHTS_SKIP_PICKLES))
        TRY(try_usual(own, "pytorch_model", "bin", query->variant, &own->usual[1]));
    if (name && own->chosen)
        TRY(hansa_name_unsharded(hansa_last_name(items_of(&own->chosen->files)->path), &own->usual[0]));
    return own->chosen || wants_any(&own->absent)
               ? HANSA_OK
               : FAIL_FILE(own->folder, ENOENT, "no weights were found: this folder holds none of %.*s",
                           (int)own->tried.size, (const char *)own->tried.data);
}

/* The files that hold a model under a usual name too, but are plain where the chosen ones are compressed, or
 * the other way round. That is what saving into a compressed folder leaves. */
typedef struct rivals {
    search *search;
    const coverage *cover;
    item_list files;
    hansa_status status;
} rivals;

static hansa_status is_listed(const rivals *own, const char *path, bool *is) {
    path_text resolved;
    TRY(hansa_join_path(own->search->root.text, hansa_last_name(path), &resolved));
    *is = hansa_find_listed(own->cover, resolved.text);
    return HANSA_OK;
}

static hansa_status note_rival(rivals *own, const char *name) {
    search *found = own->search;
    const char *chosen = items_of(&found->chosen->files)->path;
    path_text whole;
    TRY(hansa_name_unsharded(name, &whole));
    if ((strcmp(whole.text, found->usual[0].text) != 0 && strcmp(whole.text, found->usual[1].text) != 0) ||
        hansa_has_archive_name(name) == found->chosen->has_archives)
        return HANSA_OK;
    path_text path;
    path_text archive;
    file_facts facts;
    file_facts archived;
    TRY(hansa_join_path(found->folder, name, &path));
    TRY(hansa_name_as(path.text, true, &archive));
    /* Files that one manifest lists were compressed together, whichever has been restored since. */
    bool are_listed[2];
    TRY(is_listed(own, name, &are_listed[0]));
    TRY(is_listed(own, chosen, &are_listed[1]));
    if (are_listed[0] && are_listed[1])
        return HANSA_OK;
    TRY(hansa_want_file(&found->call, &found->absent, path.text));
    TRY(hansa_look_up(path.text, true, &facts));
    TRY(hansa_look_up(archive.text, true, &archived));
    bool is_rival = !wants_any(&found->absent) && facts.kind == IS_FILE &&
                    (archived.kind == IS_FILE) != found->chosen->has_archives;
    for (size_t i = 0; is_rival && i < item_count(&found->chosen->files); i++)
        is_rival = strcmp(items_of(&found->chosen->files)[i].path, path.text) != 0;
    if (!is_rival)
        return HANSA_OK;
    if (hansa_has_safetensors_name(name) == hansa_has_safetensors_name(chosen))
        return hansa_add_item(&own->files, path.text, &facts);
    return FAIL_AT(
        found->folder, HANSA_ERROR_CORRUPT,
        "the model is here both plain and compressed, in formats that cannot be compared: '%s' and "
        "'%s'; delete the one that you do not want",
        hansa_printable(hansa_last_name(chosen)).text, hansa_printable(name).text);
}

static int visit_name(void *user, const char *name) {
    rivals *own = user;
    own->status = note_rival(own, name);
    return own->status == HANSA_OK ? 0 : ECANCELED;
}

static hansa_status check_rivals(search *own, const coverage *cover) {
    rivals found = {own, cover, {{0}}, HANSA_OK};
    for (size_t i = 0; found.status == HANSA_OK && i < own->absent.count; i++) {
        const char *name = hansa_path_below(own->absent.paths[i], own->root.text);
        found.status = name && !strchr(name, '/') ? note_rival(&found, name) : HANSA_OK;
    }
    int error = found.status == HANSA_OK ? hansa_os->list(own->folder, visit_name, &found) : 0;
    hansa_status status =
        found.status == HANSA_OK && error ? FAIL_IO_AT(own->folder, "cannot read", error) : found.status;
    if (status == HANSA_OK && item_count(&found.files) && !wants_any(&own->absent))
        status = check_alike(own, items_of(&own->chosen->files), item_count(&own->chosen->files),
                             items_of(&found.files), item_count(&found.files));
    hansa_drop_items(&found.files);
    return status;
}

static hansa_status check_listed_file(search *own, const char *name, const listed_file *listed) {
    path_text path;
    file_facts facts;
    TRY(hansa_join_path(own->folder, name, &path));
    TRY(hansa_look_up(path.text, false, &facts));
    bool is_loaded = false;
    for (size_t i = 0; i < item_count(&own->chosen->files); i++)
        is_loaded |= strcmp(hansa_last_name(items_of(&own->chosen->files)[i].path), name) == 0;
    if (facts.kind == IS_MISSING) {
        if (!own->absent.paths)
            hansa_warn(&own->call, path.text, MISSING_FROM_MANIFEST);
        return HANSA_OK;
    }
    hansa_status status = hansa_check_against(&own->call, path.text, listed, !is_loaded);
    if (is_loaded || status != HANSA_ERROR_CORRUPT)
        return hansa_refuse_unlisted(status, path.text);
    hansa_warn(&own->call, path.text, "%s", hansa_last_cause());
    return HANSA_OK;
}

/* A loader reads no subfolder, so those are not looked at. */
static hansa_status heed_manifests(search *own, coverage *cover) {
    const char *root = own->root.text;
    TRY(hansa_cover_above(cover, root));
    TRY(hansa_cover_folder(cover, root));
    TRY(check_rivals(own, cover));
    if (wants_any(&own->absent))
        return HANSA_OK;
    for (size_t i = 0; i < item_count(&own->chosen->files); i++) {
        const char *path = items_of(&own->chosen->files)[i].path;
        path_text resolved;
        TRY(hansa_join_path(root, hansa_last_name(path), &resolved));
        if (!hansa_find_listed(cover, resolved.text))
            TRY(hansa_refuse_unlisted(hansa_check_no_substitute(cover, path, resolved.text), path));
    }
    for (size_t i = 0; i < manifest_count(cover); i++) {
        const placed_manifest *placed = &manifests_in(cover)[i];
        const char *prefix = hansa_path_below(root, placed->folder);
        if (placed->fault && !*prefix)
            hansa_warn(&own->call, placed->fault->path.text, "%s", placed->fault->cause.message);
        for (size_t at = 0; at < listed_count(&placed->list); at++) {
            const listed_file *listed = &listed_in(&placed->list)[at];
            const char *name = hansa_last_name(listed->name);
            path_text path;
            TRY(hansa_join_path(root, name, &path));
            if (hansa_check_beside(name, strlen(name)) == HANSA_OK &&
                hansa_find_listed(cover, path.text) == listed)
                TRY(check_listed_file(own, name, listed));
        }
    }
    return HANSA_OK;
}

static hansa_status give(const char *index, const item_list *files, hansa_weights_fn *found, void *user) {
    bool goes_on = !*index || found(user, index, true);
    for (size_t i = 0; goes_on && i < item_count(files); i++)
        goes_on = found(user, items_of(files)[i].path, false);
    return goes_on ? HANSA_OK : FAIL(HANSA_ERROR_CANCELLED, "cancelled by the callback");
}

static hansa_status find(search *own, const hansa_weights_query *query, hansa_weights_fn *found, void *user) {
    hansa_weights_query ours;
    TRY(hansa_import_struct(&ours, sizeof ours, query, SIZE_THROUGH(hansa_weights_query, flags),
                            "the query"));
    if (ours.flags >= (HANSA_WEIGHTS_SKIP_SAFETENSORS | HANSA_WEIGHTS_SKIP_PICKLES))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the query skips every kind of weight file, or has unknown flags");
    if (ours.absent_count)
        REQUIRE_POINTER(ours.absent);
    for (size_t i = 0; i < ours.absent_count; i++)
        REQUIRE_POINTER(ours.absent[i]);
    own->base = ours.base;
    own->absent = (absent_files){.paths = ours.absent, .count = ours.absent_count};
    TRY(hansa_resolve_path(own->folder, &own->root));
    TRY(hansa_want_manifests(&own->absent, own->root.text));
    TRY(wants_any(&own->absent) ? HANSA_OK : choose(own, &ours));
    coverage cover = {0};
    hansa_status status = wants_any(&own->absent) ? HANSA_OK : heed_manifests(own, &cover);
    hansa_coverage_free(&cover);
    TRY(status);
    return wants_any(&own->absent) ? give("", &own->absent.wanted, found, user)
                                   : give(own->chosen->index.text, &own->chosen->files, found, user);
}

hansa_status hansa_find_weights(hansa_context *context, const char *folder, const hansa_weights_query *query,
                                const hansa_path_options *options, hansa_weights_fn *found, void *user) {
    REQUIRE_POINTER(folder);
    REQUIRE_POINTER(found);
    search own = {.folder = folder};
    hansa_status status = hansa_call_begin(context, options, 0, &own.call);
    if (status == HANSA_OK)
        status = find(&own, query, found, user);
    free_copy(&own.single);
    free_copy(&own.sharded);
    hansa_buffer_free(&own.tried);
    hansa_drop_items(&own.absent.wanted);
    return hansa_call_end(&own.call, status);
}
