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

hansa_status hansa_read_link(const char *path, path_text *text) {
    int error = hansa_os->read_link(path, text->text);
    return error ? FAIL_IO_AT(path, "cannot read", error) : HANSA_OK;
}

/* For a link that may lead to nothing. */
static hansa_status find_target(const tree_entry *link, path_text *target) {
    if (link->facts.kind != IS_MISSING)
        return hansa_resolve_path(link->path, target);
    path_text parent;
    TRY(hansa_read_link(link->path, target));
    hansa_parent_path(link->path, &parent);
    TRY(hansa_join_path(*target->text == '/' ? "" : parent.text, target->text, target));
    return hansa_resolve_path(target->text, target);
}

hansa_status hansa_may_follow(const tree_entry *link, const char *root, bool *may) {
    path_text target;
    path_text repository;
    TRY(find_target(link, &target));
    TRY(leads_to_own_blobs(link->path, target.text, &repository));
    *may = hansa_lies_within(target.text, root) || *repository.text;
    /* Weights that are not there are a fault to report, not a link to keep. */
    if (link->facts.kind == IS_MISSING)
        *may |= hansa_has_weights_name(link->path) || hansa_has_archive_name(link->path);
    if (*may || link->facts.kind != IS_FILE)
        return HANSA_OK;
    content_kind kind = CONTENT_OTHER;
    TRY(hansa_sniff_content(link, &kind));
    *may = kind == CONTENT_WEIGHTS || kind == CONTENT_ARCHIVE;
    return HANSA_OK;
}
