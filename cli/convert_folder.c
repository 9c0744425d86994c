/* A folder gives a folder: weight files become archives or come back from them, and other files are copied.
 */
#include "commands.h"

#include "cast.h"
#include "models.h"
#include "paths.h"
#include "progress.h"
#include "report.h"
#include "staging.h"
#include "transfer.h"
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct folder_job {
    const options *settings;
    tree input;
    tree present; /* what the output folder holds already; it has no entries if it does not exist */
    const char *staged;
    const char *out_path;
    totals sum;
} folder_job;

/* A step for one entry, given where it is staged and where it will end up. */
typedef bool entry_step(folder_job *job, const tree_entry *entry, const char *staged, const char *final);

static transfer_kind kind_for(const options *settings, const tree_entry *entry) {
    if (entry_is_folder(entry))
        return TRANSFER_COPY;
    if (settings->command == CAST)
        return is_shard_name(entry->path)      ? TRANSFER_CAST
               : describes_shards(entry->path) ? TRANSFER_REWRITE
                                               : TRANSFER_COPY;
    if (settings->command == COMPRESS)
        return has_weights_name(entry->path) ? TRANSFER_COMPRESS : TRANSFER_COPY;
    return has_archive_name(entry->path) ? TRANSFER_DECOMPRESS : TRANSFER_COPY;
}

/* Weights of another format would stay as they are, beside a config that says otherwise. */
static bool is_left_out(const options *settings, const tree_entry *entry) {
    return settings->command == CAST && entry_holds_weights(entry) && !is_shard_name(entry->path);
}

static char *output_name(const folder_job *job, const tree_entry *entry) {
    transfer_kind kind = kind_for(job->settings, entry);
    bool was_archive = has_archive_name(entry->path);
    bool is_archive = kind == TRANSFER_CAST         ? has_archive_name(job->out_path)
                      : kind == TRANSFER_DECOMPRESS ? false
                                                    : kind == TRANSFER_COMPRESS || was_archive;
    if (is_archive == was_archive)
        return checked(strdup(entry->relative));
    return (is_archive ? with_archive_suffix : without_archive_suffix)(entry->relative);
}

static bool for_each_entry(folder_job *job, entry_step *step) {
    bool done = true;
    for (size_t i = 0; done && i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        if (is_left_out(job->settings, entry))
            continue;
        char *name = output_name(job, entry);
        char *staged = join_path(job->staged, name);
        char *final = join_path(job->out_path, name);
        done = step(job, entry, staged, final);
        free(name);
        free(staged);
        free(final);
    }
    return done;
}

static bool stage_entry(folder_job *job, const tree_entry *entry, const char *staged, const char *final) {
    if (!*entry->relative)
        return true;
    staging_hold();
    int out = entry_is_folder(entry) ? mkdir(staged, 0700)
                                     : open(staged, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    staging_release();
    if (out < 0 && errno == EEXIST)
        return fail(entry->path, "both this and another file would become '%s'", shown(final).text);
    if (out < 0)
        return fail_system(final, "cannot create");
    if (entry_is_folder(entry))
        return true;
    input_file input;
    if (!open_input(entry->path, &input)) {
        close(out);
        return false;
    }
    bool done =
        transfer_to_new_file(job->settings, kind_for(job->settings, entry), &input, out, final, &job->sum);
    close_input(&input);
    return done;
}

static bool stage_content(folder_job *job, const tree_entry *entry, const char *staged, const char *final) {
    return kind_for(job->settings, entry) == TRANSFER_REWRITE || stage_entry(job, entry, staged, final);
}

static bool stage_description(folder_job *job, const tree_entry *entry, const char *staged,
                              const char *final) {
    return kind_for(job->settings, entry) != TRANSFER_REWRITE || stage_entry(job, entry, staged, final);
}

/* Before anything is merged: a file may replace a file or link, and a folder needs a real folder or nothing.
 */
static bool check_room(folder_job *job, const tree_entry *entry, const char *staged, const char *final) {
    (void)job, (void)staged;
    struct stat present;
    if (stat(final, &present) == 0 && base_holds(&present))
        return fail(final, "this file belongs to the base, and must not be replaced");
    if (!*entry->relative || lstat(final, &present) != 0 ||
        S_ISDIR(present.st_mode) == entry_is_folder(entry))
        return true;
    return fail(final, "this is in the way of a %s", entry_is_folder(entry) ? "folder" : "file");
}

static bool merge_entry(folder_job *job, const tree_entry *entry, const char *staged, const char *final) {
    (void)job;
    bool merged = entry_is_folder(entry)
                      ? mkdir(final, (entry->status.st_mode & 0777) | 0700) == 0 || errno == EEXIST
                      : rename(staged, final) == 0;
    return merged || fail_system(final, "cannot create");
}

/* Permissions come last, since a folder may be read-only. */
static bool copy_folder_mode(folder_job *job, const tree_entry *entry, const char *staged,
                             const char *final) {
    (void)job, (void)staged;
    if (entry_is_folder(entry))
        chmod(final, entry->status.st_mode & 0777);
    return true;
}

static bool ready_to_remove(folder_job *job, const tree_entry *entry, const char *staged, const char *final) {
    (void)job, (void)staged;
    return entry_is_folder(entry) ? sync_folder(final) : check_unchanged(entry->path, &entry->status);
}

/* Removes only what was listed, so a file that appeared meanwhile stays, with its folder. */
static bool remove_input(folder_job *job) {
    if (!sync_name(job->out_path) || !for_each_entry(job, ready_to_remove))
        return false;
    uint64_t kept = 0;
    for (size_t i = job->input.count; i-- > 0;) {
        const tree_entry *entry = &job->input.entries[i];
        if (!entry->is_behind_link && remove(entry->path) != 0)
            return fail_system(entry->path, "cannot remove");
        if ((entry->is_link || entry->is_behind_link) && !entry_is_folder(entry))
            kept += (uint64_t)entry->status.st_size;
    }
    if (kept)
        warning(job->input.entries[0].path, "links were removed, but not the %s that they pointed to",
                shown_size(kept).text);
    return true;
}

/* With -f, files go into a folder that exists, and whatever else it holds is left alone. */
static bool publish(folder_job *job, bool merges) {
    for (size_t i = 0; i < job->present.count; i++) {
        const tree_entry *entry = &job->present.entries[i];
        char *staged = join_path(job->staged, entry->relative);
        if (!entry_is_folder(entry) && (has_weights_name(staged) || has_archive_name(staged)) &&
            access(staged, F_OK) != 0)
            warning(entry->path, "this is not part of the input, and stays beside the new files");
        free(staged);
    }
    staging_hold();
    bool done = merges ? for_each_entry(job, check_room) && for_each_entry(job, merge_entry)
                       : staging_publish(job->out_path, false) && for_each_entry(job, copy_folder_mode);
    staging_release();
    return done;
}

static bool check_input(const folder_job *job, uint64_t *size) {
    const char *root = job->input.entries[0].path;
    size_t converted = 0;
    for (size_t i = 0; i < job->input.count; i++) {
        const tree_entry *entry = &job->input.entries[i];
        if (entry_is_folder(entry) && lies_within(job->out_path, entry->path))
            return fail(job->out_path, "the output would lie inside the input");
        if (lies_within(entry->path, job->out_path) && is_folder(job->out_path))
            return fail(entry->path, "this lies inside the output folder");
        if (is_left_out(job->settings, entry))
            warning(entry->path, "leaving this out, since only safetensors files can be cast");
        if (entry_is_folder(entry) || is_left_out(job->settings, entry))
            continue;
        if (job->settings->command == COMPRESS && has_archive_name(entry->path))
            return fail(
                root,
                "this folder already holds an archive, '%s', which decompressing would not leave as it is",
                shown(entry->relative).text);
        *size += (uint64_t)entry->status.st_size;
        converted += kind_for(job->settings, entry) != TRANSFER_COPY;
    }
    if (job->input.has_partial_output)
        warning(root, "leaving out " PARTIAL_PREFIX "*, the unfinished output of another run");
    if (!converted)
        warning(root, "this folder holds no %s, so it is only copied",
                job->settings->command == COMPRESS ? "weight file" : "archive");
    return true;
}

static bool convert_tree(folder_job *job) {
    struct stat present;
    bool merges = lstat(job->out_path, &present) == 0;
    uint64_t size = 0;
    if (!check_input(job, &size))
        return false;
    if (merges && !is_folder(job->out_path))
        return fail(job->out_path, "this is a file, and the output is a folder");
    if (merges && !tree_scan(job->out_path, &job->present))
        return false;
    if (job->present.count > 1 && !job->settings->force)
        return fail(job->out_path,
                    "this folder exists and is not empty; name a new one, or use -f to replace files in it, "
                    "such as '%s'",
                    shown(job->present.entries[1].relative).text);

    /* A folder that exists may be a mount point, so files for it are staged inside it. */
    char *beside = join_path(job->out_path, merges ? "." : "");
    const char *staged = staging_create_folder(beside);
    free(beside);
    if (!staged)
        return false;
    char *staged_copy = checked(strdup(staged));
    job->staged = staged_copy;
    progress_start(!job->settings->quiet, size);
    bool done = for_each_entry(job, stage_content) && for_each_entry(job, stage_description) &&
                publish(job, merges) && (!job->settings->remove_input || remove_input(job));
    free(staged_copy);
    return done;
}

bool convert_folder(const options *settings, const char *path, const char *out_path) {
    if (is_pipe_name(out_path))
        return fail(path, "a folder cannot be written to standard output");
    folder_job job = {.settings = settings, .out_path = out_path};
    bool done = tree_scan(path, &job.input) &&
                (settings->command != CAST || cast_open_folder(settings, &job.input)) && convert_tree(&job);
    staging_discard();
    tree_free(&job.input);
    tree_free(&job.present);
    if (done)
        summarize(settings, out_path, job.sum);
    return done;
}
