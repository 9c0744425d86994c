#include "folder/links.h"

#include "folder/content.h"

#include <string.h>

/* Cuts a resolved path such as CACHE/models--owner--name/PART/... down to the repository's folder. */
static bool cut_to_repository(path_text *path, const char *part) {
    static const char *const kinds[] = {"models--", "datasets--", "spaces--", NULL};
    for (char *slash; (slash = strrchr(path->text, '/'));) {
        bool is_part = strcmp(slash + 1, part) == 0;
        *slash = '\0';
        for (const char *const *kind = kinds; is_part && *kind; kind++)
            if (strncmp(hansa_last_name(path->text), *kind, strlen(*kind)) == 0)
                return true;
    }
    path->text[0] = '\0';
    return false;
}

/* A cache keeps blobs in each repository, and may keep shared ones beside the repositories. */
static hansa_status leads_to_own_blobs(const char *link, const char *target, path_text *repository) {
    TRY(hansa_resolve_name(link, repository));
    if (!cut_to_repository(repository, "snapshots"))
        return HANSA_OK;
    path_text own;
    path_text shared;
    TRY(hansa_join_path(repository->text, "blobs", &own));
    hansa_parent_path(repository->text, &shared);
    TRY(hansa_join_path(shared.text, "blobs", &shared));
    if (!hansa_lies_within(target, own.text) && !hansa_lies_within(target, shared.text))
        repository->text[0] = '\0';
    return HANSA_OK;
}

hansa_status hansa_find_cache_of_link(const char *path, path_text *repository) {
    path_text target;
    TRY(hansa_resolve_path(path, &target));
    TRY(leads_to_own_blobs(path, target.text, repository));
    if (!*repository->text) {
        *repository = target;
        cut_to_repository(repository, "blobs");
    }
    return HANSA_OK;
}

static hansa_status read_link(const char *path, path_text *text) {
    int error = hansa_os->read_link(path, text->text);
    return error ? FAIL_IO_AT(path, "cannot read", error) : HANSA_OK;
}

/* Behind a link, the copy has a real folder, so the way leads out of that and through the link's own text. */
hansa_status hansa_link_text(const tree *found, const tree_entry *entry, path_text *text) {
    const tree_entry *outermost = entry;
    for (const tree_entry *above = entry; above != found->entries; above = &found->entries[above->parent])
        outermost = above->is_link ? above : outermost;
    TRY(read_link(outermost->path, text));
    const char *rest = entry->path + strlen(outermost->path);
    for (const char *slash = rest; !hansa_root_length(text->text) && (slash = strchr(slash, '/')); slash++)
        TRY(hansa_print_path(text, "../%s", text->text));
    return hansa_print_path(text, "%s%s", text->text, rest);
}

/* For a link that may lead to nothing. */
static hansa_status find_target(const tree_entry *link, path_text *target) {
    if (link->facts.kind != IS_MISSING)
        return hansa_resolve_path(link->path, target);
    path_text parent;
    TRY(read_link(link->path, target));
    hansa_parent_path(link->path, &parent);
    TRY(hansa_join_path(hansa_root_length(target->text) ? "" : parent.text, target->text, target));
    return hansa_resolve_path(target->text, target);
}

static hansa_status is_of_weights(const tree_entry *entry, bool *is) {
    content_kind kind = CONTENT_OTHER;
    if (entry->facts.kind == IS_FILE)
        TRY(hansa_sniff_content(entry, &kind));
    if (kind == CONTENT_ARCHIVE)
        TRY(hansa_sniff_original(entry, &kind));
    *is = kind == CONTENT_WEIGHTS;
    return HANSA_OK;
}

typedef struct weights_search {
    const char *folder;
    bool has_found;
    hansa_status status;
} weights_search;

static int look_for_weights(void *user, const char *name) {
    weights_search *search = user;
    path_text path;
    tree_entry entry = {.path = path.text};
    search->status = hansa_join_path(search->folder, name, &path);
    int error = search->status == HANSA_OK ? hansa_os->describe(path.text, true, &entry.facts) : 0;
    if (search->status == HANSA_OK && !error)
        search->status = is_of_weights(&entry, &search->has_found);
    if (error && error != ENOENT && error != ENOTDIR && error != ELOOP && error != EACCES)
        search->status = FAIL_IO_AT(path.text, "cannot read", error);
    return search->has_found || search->status != HANSA_OK ? ECANCELED : 0;
}

static hansa_status has_weights(const char *folder, bool *has) {
    weights_search search = {folder, false, HANSA_OK};
    int error = hansa_os->list(folder, look_for_weights, &search);
    *has = search.has_found;
    return error && error != ECANCELED && error != EACCES ? FAIL_IO_AT(folder, "cannot read", error)
                                                          : search.status;
}

bool hansa_stays_within(const char *relative, const char *text) {
    for (const char *slash = relative; strncmp(text, "../", 3) == 0 && (slash = strchr(slash, '/')); slash++)
        text += 3;
    return !hansa_root_length(text) && !strstr(text, "..");
}

bool hansa_names_own_folder(const tree_entry *link, const char *root) {
    path_text text;
    path_text target;
    return !link->is_behind_link && link->facts.kind == IS_FOLDER && !link->flaw &&
           read_link(link->path, &text) == HANSA_OK && hansa_stays_within(link->relative, text.text) &&
           hansa_resolve_path(link->path, &target) == HANSA_OK && hansa_lies_within(target.text, root);
}

hansa_status hansa_may_follow(const tree_entry *link, const char *root, bool *may) {
    path_text target;
    path_text own;
    path_text repository = {""};
    TRY(find_target(link, &target));
    TRY(hansa_resolve_name(link->path, &own));
    /* Another model's snapshot, reached through a link, is not the cache that this folder belongs to. */
    if (hansa_lies_within(own.text, root))
        TRY(leads_to_own_blobs(link->path, target.text, &repository));
    *may = hansa_lies_within(target.text, root) || *repository.text;
    /* Weights that are not there are a fault to report, not a link to keep. */
    if (link->facts.kind == IS_MISSING)
        *may |= hansa_has_weights_name(link->path) || hansa_has_archive_name(link->path);
    if (*may)
        return HANSA_OK;
    if (link->facts.kind != IS_FOLDER)
        return is_of_weights(link, may);
    return hansa_lies_within(root, target.text) ? HANSA_OK : has_weights(link->path, may);
}
