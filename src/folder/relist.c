/* Keeps the manifest of a compressed folder true when one of its files is replaced or removed. The file is
 * taken off the list before the change and put on after it, so that a crash in between leaves it merely
 * unlisted. */
#include "folder/commit.h"

#include "io/file.h"

#include <string.h>

typedef struct amendment {
    path_text path;
    manifest changes; /* sorted; a marked one is to be listed, and any other not */
} amendment;

static hansa_status write_amended(const amendment *job, const manifest *old, output_file *file) {
    manifest amended = {0};
    hansa_status status = HANSA_OK;
    for (size_t i = 0; status == HANSA_OK && i < listed_count(old); i++)
        if (!hansa_manifest_find(&job->changes, listed_in(old)[i].name))
            status = hansa_manifest_add(&amended, listed_in(old)[i].name, listed_in(old)[i].digest);
    for (size_t i = 0; status == HANSA_OK && i < listed_count(&job->changes); i++)
        if (listed_in(&job->changes)[i].is_marked)
            status = hansa_manifest_add(&amended, listed_in(&job->changes)[i].name,
                                        listed_in(&job->changes)[i].digest);
    if (status == HANSA_OK)
        status = hansa_manifest_write(&amended, &file->sink);
    hansa_manifest_free(&amended);
    int error = status == HANSA_OK ? hansa_os->sync(file->fd) : 0;
    return error ? FAIL_IO("cannot sync", error) : status;
}

/* Writes the amended form of the manifest at `from` to a new file, and describes that. */
static hansa_status stage_amended(const amendment *job, const char *from, path_text *staged,
                                  file_facts *facts) {
    manifest old;
    path_text folder;
    output_file file = hansa_output_file(&(path_call){0}, NO_FILE);
    hansa_parent_path(job->path.text, &folder);
    hansa_status status = hansa_manifest_read(from, &old);
    if (status == HANSA_OK)
        status = hansa_look_up(from, true, facts);
    int error = status == HANSA_OK
                    ? hansa_create_unique(folder.text, PARTIAL_PREFIX, CREATE_PRIVATE, staged->text, &file.fd)
                    : 0;
    if (status == HANSA_OK && !error) {
        hansa_os->copy_access(file.fd, facts);
        status = hansa_close_staged(&file, write_amended(job, &old, &file));
        if (status == HANSA_OK)
            status = hansa_look_up(staged->text, false, facts);
        if (status != HANSA_OK)
            hansa_os->remove(staged->text, false);
    }
    hansa_manifest_free(&old);
    return error ? FAIL_IO("cannot create", error) : status;
}

/* Two runs may amend one manifest at once. Swapping names shows which version was in fact replaced, and if
 * that is not the one expected, it is amended in its turn. Where names cannot be swapped, a last look has to
 * do. */
static hansa_status amend(const amendment *job) {
    enum { MOST_TRIES = 100 };
    path_text from = job->path;
    file_facts expected;
    TRY(hansa_look_up(from.text, false, &expected));
    for (int tries = 0; expected.kind != IS_MISSING && tries < MOST_TRIES; tries++) {
        path_text staged;
        file_facts written;
        hansa_status status = stage_amended(job, from.text, &staged, &written);
        if (strcmp(from.text, job->path.text) != 0)
            hansa_os->remove(from.text, false);
        TRY(status);
        int error = hansa_os->rename(staged.text, job->path.text, RENAME_SWAPPING);
        file_facts replaced;
        if (error == ENOTSUP && !hansa_os->describe(job->path.text, false, &replaced) &&
            !same_version(&replaced, &expected)) {
            hansa_os->remove(staged.text, false);
            expected = replaced;
            continue;
        }
        if (error == ENOTSUP)
            error = hansa_rename_over(staged.text, job->path.text);
        if (error || hansa_os->describe(staged.text, false, &replaced) ||
            same_version(&replaced, &expected)) {
            hansa_os->remove(staged.text, false);
            return error && error != ENOENT ? FAIL_IO("cannot replace", error)
                                            : hansa_sync_name(job->path.text);
        }
        from = staged;
        expected = written;
    }
    return expected.kind == IS_MISSING ? HANSA_OK : FAIL_IO("cannot replace", EBUSY);
}

static hansa_status add_change(amendment *job, const char *name, file_digest digest, bool is_listed) {
    TRY(hansa_manifest_add(&job->changes, name, digest));
    listed_in(&job->changes)[listed_count(&job->changes) - 1].is_marked = is_listed;
    return HANSA_OK;
}

/* The one file that a transaction has published, if it has. */
static hansa_status add_successor(const transaction *change, const placed_manifest *placed, amendment *job) {
    path_text path;
    file_facts present;
    TRY(hansa_resolve_name(change->target.text, &path));
    TRY(hansa_look_up(path.text, false, &present));
    const char *name = hansa_path_below(path.text, placed->folder);
    if (change->plan.is_folder || !name || !same_version(&present, &items_of(&change->staged)->facts))
        return HANSA_OK;
    const listed_file *was = hansa_manifest_find(&placed->list, name);
    bool is_archive = hansa_has_archive_name(name) && !(was && was->digest.kind == LISTED_FILE);
    file_digest digest;
    TRY(hansa_digest_path(&(path_call){0}, path.text, is_archive ? LISTED_ARCHIVE : LISTED_FILE, &digest));
    return add_change(job, name, digest, true);
}

static hansa_status plan_amendment(const transaction *change, const unlisting *taken,
                                   const placed_manifest *placed, bool is_after, amendment *job) {
    bool is_concerned = false;
    for (size_t i = 0; i < item_count(&taken->files); i++) {
        const item *file = &items_of(&taken->files)[i];
        const char *name = hansa_path_below(file->path, placed->folder);
        const listed_file *listed = name ? hansa_manifest_find(&placed->list, name) : NULL;
        if (!listed || listed != hansa_find_listed(&taken->cover, file->path))
            continue;
        is_concerned = true;
        file_facts present;
        TRY(hansa_look_up(file->path, false, &present));
        if (!is_after || same_version(&present, &file->facts))
            TRY(add_change(job, name, listed->digest, is_after));
    }
    return is_after && is_concerned ? add_successor(change, placed, job) : HANSA_OK;
}

static hansa_status amend_all(const transaction *change, const unlisting *taken, bool is_after) {
    for (size_t i = 0; i < manifest_count(&taken->cover); i++) {
        const placed_manifest *placed = &manifests_in(&taken->cover)[i];
        amendment job = {0};
        TRY(hansa_join_path(placed->folder, MANIFEST_NAME, &job.path));
        hansa_status status = plan_amendment(change, taken, placed, is_after, &job);
        hansa_manifest_sort(&job.changes);
        if (status == HANSA_OK && listed_count(&job.changes))
            status = amend(&job);
        hansa_manifest_free(&job.changes);
        TRY(hansa_blame_path(status, job.path.text));
    }
    return HANSA_OK;
}

/* The manifests in a folder that is replaced or removed go with it, so only those above it count. */
static hansa_status cover_root(const char *path, unlisting *taken) {
    path_text resolved;
    TRY(hansa_resolve_name(path, &resolved));
    return hansa_cover_above(&taken->cover, resolved.text);
}

static hansa_status note_file(const char *folder, const item *file, unlisting *taken) {
    path_text path;
    if (!manifest_count(&taken->cover) || file->facts.kind == IS_FOLDER)
        return HANSA_OK;
    TRY(hansa_join_path(folder, file->path, &path));
    TRY(hansa_resolve_name(path.text, &path));
    return hansa_find_listed(&taken->cover, path.text)
               ? hansa_add_item(&taken->files, path.text, &file->facts)
               : HANSA_OK;
}

hansa_status hansa_unlist(const transaction *change, unlisting *taken) {
    *taken = (unlisting){0};
    const char *target = change->target.text;
    const item *retired = items_of(&change->retired);
    TRY(cover_root(target, taken));
    const char *input = change->plan.input_folder;
    if (input && item_count(&change->retired))
        TRY(cover_root(input, taken));
    for (size_t i = 0; !input && i < item_count(&change->retired); i++)
        TRY(cover_root(retired[i].path, taken));
    for (size_t i = 0; i < item_count(&change->retired); i++)
        TRY(note_file("", &retired[i], taken));
    for (size_t i = 0; i < item_count(&change->displaced); i++)
        TRY(note_file(target, &items_of(&change->displaced)[i], taken));
    /* A listed file that is missing may be written anew. */
    for (size_t i = 0; i < item_count(&change->staged); i++)
        TRY(note_file(target,
                      &(item){.path = items_of(&change->staged)[i].path,
                              .facts = change->plan.is_folder ? (file_facts){0} : change->present},
                      taken));
    return amend_all(change, taken, false);
}

hansa_status hansa_relist(const transaction *change, unlisting *taken, hansa_status status) {
    kept_failure first;
    hansa_keep_failure(status, &first);
    hansa_status amended = amend_all(change, taken, true);
    hansa_drop_items(&taken->files);
    hansa_coverage_free(&taken->cover);
    return status == HANSA_OK ? amended : hansa_repeat_failure(&first);
}
