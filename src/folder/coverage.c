#include "folder/coverage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void free_placed(placed_manifest *placed) {
    free(placed->folder);
    free(placed->fault);
    hansa_manifest_free(&placed->list);
}

static hansa_status read_placed(const char *path, placed_manifest *placed) {
    hansa_status status = hansa_manifest_read(path, &placed->list);
    bool is_forbidden =
        status == HANSA_ERROR_IO && (hansa_last_errno() == EACCES || hansa_last_errno() == ENOENT);
    if (status != HANSA_ERROR_CORRUPT && status != HANSA_ERROR_UNSUPPORTED && !is_forbidden)
        return status;
    hansa_manifest_free(&placed->list);
    if (!(placed->fault = malloc(sizeof *placed->fault)))
        return FAIL_MEMORY("the manifest");
    hansa_keep_failure(status, placed->fault);
    return HANSA_OK;
}

hansa_status hansa_cover_folder(coverage *cover, const char *folder) {
    for (size_t i = 0; i < manifest_count(cover); i++)
        if (strcmp(manifests_in(cover)[i].folder, folder) == 0)
            return HANSA_OK;
    path_text path;
    file_facts facts;
    TRY(hansa_join_path(folder, MANIFEST_NAME, &path));
    TRY(hansa_look_up(path.text, true, &facts));
    if (facts.kind != IS_FILE || hansa_find_listed(cover, path.text))
        return HANSA_OK;
    placed_manifest placed = {.folder = hansa_copy_text(folder)};
    hansa_status status = placed.folder ? read_placed(path.text, &placed) : FAIL_MEMORY("the manifest");
    if (status == HANSA_OK)
        status = hansa_buffer_append(&cover->memory, &placed, sizeof placed);
    if (status != HANSA_OK)
        free_placed(&placed);
    return status;
}

hansa_status hansa_cover_above(coverage *cover, const char *path) {
    size_t root = hansa_root_length(path);
    const char *first = path + (root ? root - 1 : 0);
    for (const char *slash = first; slash && slash[1]; slash = strchr(slash + 1, '/')) {
        path_text folder;
        TRY(hansa_print_path(&folder, "%.*s", (int)(slash - path) + (slash == first), path));
        TRY(hansa_cover_folder(cover, folder.text));
    }
    return HANSA_OK;
}

void hansa_coverage_free(coverage *cover) {
    for (size_t i = 0; i < manifest_count(cover); i++)
        free_placed(&manifests_in(cover)[i]);
    hansa_buffer_free(&cover->memory);
}

listed_file *hansa_find_listed(const coverage *cover, const char *path) {
    listed_file *listed = NULL;
    for (size_t i = 0; !listed && i < manifest_count(cover); i++) {
        const char *name = hansa_path_below(path, manifests_in(cover)[i].folder);
        listed = name ? hansa_manifest_find(&manifests_in(cover)[i].list, name) : NULL;
    }
    return listed;
}

#define NOT_LISTED "this is not the file that the folder's manifest lists: "

hansa_status hansa_check_against(path_call *call, const char *path, const listed_file *listed,
                                 bool is_quick) {
    /* Hashing this much takes some ten milliseconds. */
    enum { LARGEST_QUICK_FILE = 64 << 20 };
    const file_digest *wanted = &listed->digest;
    file_facts facts;
    TRY(hansa_look_up(path, wanted->kind != LISTED_LINK, &facts));
    if (facts.kind != (wanted->kind == LISTED_LINK ? IS_LINK : IS_FILE))
        return FAIL_AT(path, HANSA_ERROR_CORRUPT, NOT_LISTED "it should be a %s",
                       wanted->kind == LISTED_LINK ? "link" : "file");
    if (wanted->kind != LISTED_LINK && facts.size != wanted->size)
        return FAIL_AT(path, HANSA_ERROR_CORRUPT, NOT_LISTED "it has %" PRIu64 " bytes, not %" PRIu64,
                       facts.size, wanted->size);
    if (is_quick && wanted->kind == LISTED_FILE && facts.size > LARGEST_QUICK_FILE)
        return HANSA_OK;
    file_digest found;
    TRY(hansa_digest_path(call, path, wanted->kind, &found));
    return same_digest(&found, wanted)
               ? HANSA_OK
               : FAIL_AT(path, HANSA_ERROR_CORRUPT, NOT_LISTED "its checksum differs");
}

hansa_status hansa_check_no_substitute(const coverage *cover, const char *path, const char *resolved) {
    path_text other;
    file_facts facts;
    if (hansa_name_as(resolved, !hansa_has_archive_name(resolved), &other) != HANSA_OK ||
        !hansa_find_listed(cover, other.text))
        return HANSA_OK;
    TRY(hansa_look_up(other.text, false, &facts));
    return facts.kind != IS_MISSING
               ? HANSA_OK
               : FAIL_AT(path, HANSA_ERROR_CORRUPT,
                         NOT_LISTED "the manifest has '%s' in its place, which is missing",
                         hansa_printable(hansa_last_name(other.text)).text);
}

hansa_status hansa_refuse_unlisted(hansa_status status, const char *path) {
    if (status != HANSA_ERROR_CORRUPT)
        return status;
    return FAIL_AT(path, status, "%s; if you replaced it on purpose, delete the folder's " MANIFEST_NAME,
                   hansa_last_cause());
}

static hansa_status check_listed(const char *path, const char *resolved) {
    coverage cover = {0};
    hansa_status status = hansa_cover_above(&cover, resolved);
    const listed_file *listed = status == HANSA_OK ? hansa_find_listed(&cover, resolved) : NULL;
    if (listed && listed->digest.kind != LISTED_LINK)
        status = hansa_check_against(&(path_call){0}, path, listed, true);
    else if (!listed && status == HANSA_OK)
        status = hansa_check_no_substitute(&cover, path, resolved);
    hansa_coverage_free(&cover);
    return status;
}

hansa_status hansa_check_listed(const char *path) {
    REQUIRE_POINTER(path);
    path_text resolved;
    file_facts facts;
    TRY(hansa_look_up(path, true, &facts));
    if (facts.kind != IS_FILE)
        return HANSA_OK;
    TRY(hansa_resolve_name(path, &resolved));
    hansa_status status = check_listed(path, resolved.text);
    /* Another run may have replaced the file between the two looks, and the manifest with it. */
    return hansa_refuse_unlisted(status == HANSA_ERROR_CORRUPT ? check_listed(path, resolved.text) : status,
                                 path);
}
