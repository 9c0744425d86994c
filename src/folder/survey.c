#include "folder/survey.h"

#include "folder/compare.h"
#include "folder/content.h"
#include "folder/links.h"

#include <string.h>

static bool is_named_manifest(const tree_entry *entry) {
    return entry->facts.kind == IS_FILE && !entry->listed &&
           strcmp(hansa_last_name(entry->path), MANIFEST_NAME) == 0;
}

/* A link that was kept since it led out of the folder is never followed. One that leads to a file of the
 * folder stands for that file. */
static hansa_status leads_to_listed(survey *folder, const tree_entry *link, bool *leads) {
    path_text target;
    *leads = false;
    if (link->facts.kind != IS_FILE)
        return HANSA_OK;
    TRY(hansa_resolve_path(link->path, &target));
    *leads = hansa_find_listed(&folder->cover, target.text);
    return HANSA_OK;
}

/* Whoever could list a file's checksum has its content already, so a link to it gives nothing away. */
static hansa_status choose_for_link(survey *folder, tree_entry *entry) {
    /* The root's own manifest is read, and never copied. */
    bool follows = folder->policy == FOLLOW_ALL_LINKS || (is_named_manifest(entry) && !entry->parent);
    if (entry->listed && entry->listed->digest.kind == LISTED_LINK)
        TRY(leads_to_listed(folder, entry, &follows));
    else if (!follows && !hansa_names_own_folder(entry, folder->root.text))
        TRY(hansa_may_follow(entry, folder->root.text, &follows));
    if (!follows && entry->listed && entry->listed->digest.kind == LISTED_FILE && !entry->flaw) {
        hansa_status status = hansa_check_against(folder->call, entry->path, entry->listed, false);
        TRY(status == HANSA_ERROR_CORRUPT ? HANSA_OK : status);
        follows = status == HANSA_OK;
    }
    if (!follows) {
        entry->role = ROLE_LINK;
        entry->flaw = NO_FLAW;
    }
    return HANSA_OK;
}

/* SentencePiece's files hold floats, but people and programs expect to find them as they are. A speech
 * model's tokenizer, though, is a network like any other. */
static hansa_status choose_by_content(tree_entry *entry) {
    const char *name = hansa_last_name(entry->path);
    if (hansa_has_tokenizer_name(name) && strstr(name, ".model"))
        return HANSA_OK;
    content_kind kind = CONTENT_OTHER;
    TRY(hansa_sniff_content(entry, &kind));
    if (kind != CONTENT_TEXT && hansa_has_likely_weights_name(name))
        entry->role = ROLE_WEIGHTS;
    else if (kind == CONTENT_WEIGHTS)
        entry->role = hansa_has_weights_name(name) ? ROLE_WEIGHTS : ROLE_NUMBERS;
    return HANSA_OK;
}

/* A distributed checkpoint that is saved into a compressed folder was never plain. */
static bool was_always_archive(const survey *folder, const tree_entry *entry) {
    return entry->listed ? entry->listed->digest.kind == LISTED_FILE
                         : manifest_count(&folder->cover) && hansa_has_checkpoint_name(entry->path);
}

static hansa_status choose_for_file(const survey *folder, tree_entry *entry) {
    const char *path = entry->path;
    bool is_litter = hansa_has_litter_name(path);
    bool may_be_tokenizer =
        hansa_has_tokenizer_name(path) && hansa_has_extension(path, (const char *[]){".bin", NULL});
    if (is_named_manifest(entry)) {
        entry->role = ROLE_MANIFEST;
    } else if (hansa_has_archive_name(path)) {
        /* Litter has been compressed too, when it went by its name alone. */
        content_kind kind = CONTENT_OTHER;
        if (is_litter && !entry->flaw)
            TRY(hansa_sniff_content(entry, &kind));
        entry->role = was_always_archive(folder, entry)      ? ROLE_COPIED_ARCHIVE
                      : is_litter && kind != CONTENT_ARCHIVE ? ROLE_LITTER
                                                             : ROLE_ARCHIVE;
    } else if (is_litter || (hansa_has_weights_name(path) && !may_be_tokenizer)) {
        entry->role = is_litter ? ROLE_LITTER : ROLE_WEIGHTS;
    } else if (!entry->flaw) {
        TRY(choose_by_content(entry));
    }
    return HANSA_OK;
}

static bool names_linked_base(const tree_entry *entry) {
    path_text parent;
    hansa_parent_path(entry->path, &parent);
    return strcmp(hansa_last_name(entry_is_folder(entry) ? entry->path : parent.text), LINKED_BASES) == 0;
}

static hansa_status examine(survey *folder, tree_entry *entry) {
    path_text resolved;
    TRY(hansa_join_path(folder->root.text, entry->relative, &resolved));
    listed_file *listed = *entry->relative ? hansa_find_listed(&folder->cover, resolved.text) : NULL;
    if (listed)
        listed->is_marked = true;
    entry->listed = listed;
    if ((entry->is_link || entry->is_behind_link) && *entry->relative && entry->role != ROLE_LINK)
        TRY(choose_for_link(folder, entry));
    if (entry->role != ROLE_LINK && *entry->relative && names_linked_base(entry)) {
        entry->role = ROLE_LINKED_BASE;
        return HANSA_OK;
    }
    if (entry_is_folder(entry))
        return entry->flaw ? HANSA_OK : hansa_cover_folder(&folder->cover, resolved.text);
    return entry->role == ROLE_LINK ? HANSA_OK : choose_for_file(folder, entry);
}

static hansa_status visit(tree_visitor *own, tree_entry *entry) {
    return examine((survey *)own, entry);
}

hansa_status hansa_survey_folder(path_call *call, const char *root, link_policy policy, survey *folder) {
    *folder = (survey){.visitor = {visit}, .call = call, .policy = policy};
    TRY(hansa_resolve_path(root, &folder->root));
    if (policy != FOLLOW_NO_LINK)
        call->named_folder = folder->root;
    TRY(hansa_cover_above(&folder->cover, folder->root.text));
    TRY(hansa_walk(call, root, policy == FOLLOW_NO_LINK ? NULL : &folder->visitor, &folder->found));
    for (size_t i = 0; policy == FOLLOW_NO_LINK && i < folder->found.count; i++)
        TRY(examine(folder, &folder->found.entries[i]));
    return HANSA_OK;
}

void hansa_survey_free(survey *folder) {
    hansa_tree_free(&folder->found);
    hansa_coverage_free(&folder->cover);
}

const manifest *hansa_own_manifest(const survey *folder) {
    for (size_t i = 0; i < manifest_count(&folder->cover); i++) {
        const placed_manifest *placed = &manifests_in(&folder->cover)[i];
        if (!placed->fault && strcmp(placed->folder, folder->root.text) == 0)
            return &placed->list;
    }
    return NULL;
}

/* Gives the path that the caller would use for a file of a manifest, or "" if it lies outside the root. */
static hansa_status name_for_caller(const survey *folder, const placed_manifest *placed, const char *name,
                                    path_text *path) {
    path_text resolved;
    path->text[0] = '\0';
    if (hansa_join_path(placed->folder, name, &resolved) != HANSA_OK)
        return HANSA_OK;
    const char *relative = hansa_path_below(resolved.text, folder->root.text);
    return relative ? hansa_join_path(folder->found.entries[0].path, relative, path) : HANSA_OK;
}

static hansa_status find_missing(const survey *folder, const placed_manifest *placed, difference_fn *found,
                                 void *user) {
    path_text path;
    TRY(name_for_caller(folder, placed, MANIFEST_NAME, &path));
    if (placed->fault && *path.text)
        return found(user, hansa_blame_path(hansa_restore_error(&placed->fault->cause), path.text), NULL);
    for (size_t i = 0; i < listed_count(&placed->list); i++) {
        const listed_file *listed = &listed_in(&placed->list)[i];
        if (listed->is_marked)
            continue;
        TRY(name_for_caller(folder, placed, listed->name, &path));
        if (*path.text)
            TRY(found(user, FAIL_FILE(path.text, ENOENT, MISSING_FROM_MANIFEST), NULL));
    }
    return HANSA_OK;
}

hansa_status hansa_find_differences(survey *folder, difference_fn *found, void *user) {
    for (size_t i = 0; i < manifest_count(&folder->cover); i++)
        TRY(find_missing(folder, &manifests_in(&folder->cover)[i], found, user));
    for (size_t i = 0; i < folder->found.count; i++) {
        const tree_entry *entry = &folder->found.entries[i];
        hansa_status status =
            entry->listed ? hansa_check_against(folder->call, entry->path, entry->listed, false) : HANSA_OK;
        if (status != HANSA_OK)
            TRY(found(user, status, entry));
    }
    return HANSA_OK;
}

static hansa_status heed_difference(void *call, hansa_status status, const tree_entry *entry) {
    /* Copying a folder can turn its links into files. */
    bool is_of_weights = entry && entry->listed->digest.kind != LISTED_LINK &&
                         (entry_holds_weights(entry) || entry->listed->digest.kind == LISTED_ARCHIVE);
    if (is_of_weights)
        return hansa_refuse_unlisted(status, entry->path);
    if (status == HANSA_ERROR_UNSUPPORTED || (entry && status != HANSA_ERROR_CORRUPT))
        return status;
    hansa_warn(call, hansa_last_path(), "%s", hansa_last_cause());
    return HANSA_OK;
}

hansa_status hansa_heed_manifests(survey *folder) {
    for (size_t i = 0; i < folder->found.count; i++) {
        const tree_entry *entry = &folder->found.entries[i];
        path_text resolved;
        if (entry->listed || !entry_holds_weights(entry))
            continue;
        TRY(hansa_join_path(folder->root.text, entry->relative, &resolved));
        TRY(hansa_refuse_unlisted(hansa_check_no_substitute(&folder->cover, entry->path, resolved.text),
                                  entry->path));
    }
    return hansa_find_differences(folder, heed_difference, folder->call);
}

hansa_status hansa_find_redundant(survey *folder) {
    for (size_t i = 0; i < folder->found.count; i++) {
        const tree_entry *archive = &folder->found.entries[i];
        path_text name;
        TRY(hansa_name_as(archive->relative, false, &name));
        tree_entry *plain =
            archive->role == ROLE_ARCHIVE ? hansa_find_entry(&folder->found, name.text) : NULL;
        if (!plain || plain->facts.kind != IS_FILE || plain->role == ROLE_LINK || plain->role == ROLE_ARCHIVE)
            continue;
        hansa_status status = hansa_compare_paths(folder->call, plain->path, archive->path, true);
        if (found_to_differ(status))
            return FAIL_AT(archive->path, status,
                           "this is the archive of a file that is here too, '%s', and they differ; delete "
                           "the one that you do not want",
                           hansa_printable(plain->path).text);
        TRY(status);
        plain->is_redundant = true;
    }
    return HANSA_OK;
}
