#include "series/readiness.h"

#include "core/bytes.h"
#include "folder/compare.h"
#include "folder/trainer_files.h"

#include <ctype.h>
#include <string.h>

/* In milliseconds. A checkpoint that has lacked a file for longer than the first is meant to be so. */
enum { LONGEST_SAVE = 10 * 60 * 1000, QUIET_MOMENT = 500 };

const tree_entry *hansa_find_resaved(const tree *found, const tree_entry *archive) {
    path_text name;
    const tree_entry *plain = archive->role == ROLE_ARCHIVE && *archive->relative &&
                                      hansa_name_as(archive->relative, false, &name) == HANSA_OK
                                  ? hansa_find_entry(found, name.text)
                                  : NULL;
    return plain && plain->facts.kind == IS_FILE ? plain : NULL;
}

hansa_status hansa_check_supersedes(path_call *call, const char *plain, const char *archive) {
    file_facts saved;
    file_facts stored;
    TRY(hansa_look_up(plain, true, &saved));
    TRY(hansa_look_up(archive, true, &stored));
    hansa_status status = hansa_compare_paths(call, plain, archive, true);
    if (!found_to_differ(status))
        return status;
    /* An archive has the time of its original. */
    if (saved.modified.seconds < stored.modified.seconds ||
        (saved.modified.seconds == stored.modified.seconds &&
         saved.modified.nanoseconds <= stored.modified.nanoseconds))
        return FAIL_AT(archive, HANSA_ERROR_EXISTS,
                       "this differs from the plain file beside it, which is no newer; delete the one that "
                       "you do not want");
    hansa_warn(call, plain, "this was saved again, so it replaces its earlier archive");
    return HANSA_OK;
}

static bool names_checkpoints(const tree_entry *entry) {
    const char *name = hansa_last_name(entry->path);
    size_t stem = strlen("checkpoint-");
    return *entry->relative && entry_is_folder(entry) &&
           (strcmp(name, "checkpoints") == 0 ||
            (starts_with(name, "checkpoint-") && isdigit((unsigned char)name[stem])));
}

const char *hansa_find_obstacle(const checkpoint *own) {
    const tree *found = &own->files.found;
    const manifest *listing = hansa_own_manifest(&own->files);
    for (const tree_entry *entry = found->entries; entry < found->entries + found->count; entry++) {
        if (entry->role == ROLE_LINK &&
            (hansa_has_weights_name(entry->path) || hansa_has_archive_name(entry->path)))
            return "some of its weights are symbolic links";
        if (names_checkpoints(entry))
            return "it holds checkpoints of its own; give it as the run to store them";
        if (hansa_has_checkpoint_name(entry->path))
            return "it holds a distributed checkpoint, for which HansaStorageWriter makes the deltas, given "
                   "a base";
        if (entry->role == ROLE_COPIED_ARCHIVE ||
            (entry->role == ROLE_MANIFEST && (entry->parent || !listing)) ||
            (entry->listed && (!listing || hansa_manifest_find(listing, entry->relative) != entry->listed)))
            return "it holds another compressed folder or a damaged manifest, or lies in a compressed folder";
    }
    return NULL;
}

/* Copying can keep the time of the last change, but not that of the last touch. */
static int64_t milliseconds_unchanged(const checkpoint *own) {
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < own->files.found.count; i++) {
        const tree_entry *entry = &own->files.found.entries[i];
        bool gains_links = entry->role == ROLE_ARCHIVE || entry->role == ROLE_LINKED_BASE;
        int64_t since = hansa_milliseconds_since(gains_links ? entry->facts.modified : entry->facts.touched);
        least = since < least ? since : least;
    }
    return least;
}

void hansa_await_quiet(const checkpoint *own) {
    int64_t since = milliseconds_unchanged(own);
    if (since < QUIET_MOMENT)
        hansa_pause(QUIET_MOMENT - (since < 0 ? 0 : since));
}

/* The formats that end in a list of their content open as plain bytes while they lack it. */
static hansa_status is_cut_short(const path_call *call, const tree_entry *entry, bool is_recent, bool *is) {
    input_file input;
    hansa_status status = hansa_input_open(call, entry->path, &input);
    if (status == HANSA_OK)
        status = hansa_input_list(&(path_call){.context = call->context}, &input);
    *is = status == HANSA_ERROR_FAILED_DOWNLOAD ||
          (is_recent && status == HANSA_OK &&
           (!entry->facts.size || hansa_model_get_info(input.model)->why_unlisted));
    hansa_input_close(&input);
    return status == HANSA_ERROR_OUT_OF_MEMORY ? status : HANSA_OK;
}

/* Numbers in names may change from one checkpoint to the next, as in global_step100. */
static bool lacks_file_of(const checkpoint *own, const checkpoint *previous, bool only_the_mark) {
    for (size_t i = 1; i < previous->files.found.count; i++) {
        const tree_entry *entry = &previous->files.found.entries[i];
        path_text plain;
        path_text archived;
        if (*hansa_last_name(entry->path) == '.' || entry->role == ROLE_LINKED_BASE ||
            entry->role == ROLE_LITTER || strpbrk(entry->relative, DIGITS) ||
            hansa_name_as(entry->relative, false, &plain) != HANSA_OK ||
            hansa_name_as(entry->relative, true, &archived) != HANSA_OK ||
            (only_the_mark && strcmp(plain.text, TRAINER_MARK) != 0))
            continue;
        if (!hansa_find_entry(&own->files.found, plain.text) &&
            !hansa_find_entry(&own->files.found, archived.text))
            return true;
    }
    return false;
}

/* It is being copied in or deleted, or saved over. */
static bool is_stored_in_part(const checkpoint *own) {
    const manifest *listing = hansa_own_manifest(&own->files);
    const tree_entry *mark = hansa_find_entry(&own->files.found, TRAINER_MARK ARCHIVE_SUFFIX);
    if (mark && hansa_find_resaved(&own->files.found, mark))
        return false;
    size_t resaved = 0;
    for (size_t i = 0; i < own->files.found.count; i++)
        resaved += hansa_find_resaved(&own->files.found, &own->files.found.entries[i]) != NULL;
    for (size_t i = 0; listing && i < listed_count(listing); i++)
        if (!listed_in(listing)[i].is_marked && !resaved)
            return true;
    return listing ? resaved && resaved < own->archive_count : !own->plain_count;
}

hansa_status hansa_find_sign_of_work(const path_call *call, const checkpoint *own, const checkpoint *previous,
                                     bool is_latest, const char **sign) {
    const tree *found = &own->files.found;
    bool is_recent = milliseconds_unchanged(own) < LONGEST_SAVE;
    *sign = found->has_working_files ? "it holds " PARTIAL_PREFIX "* or " ASIDE_PREFIX
                                       "*, the unfinished work of another run of Hansa"
            : found->has_changed ? "its files are changing; a later run will take it"
                                 : NULL;
    for (const tree_entry *entry = found->entries; !*sign && entry < found->entries + found->count; entry++) {
        bool is_cut = false;
        if (entry->role == ROLE_WEIGHTS || entry->role == ROLE_NUMBERS)
            TRY(is_cut_short(call, entry, is_recent, &is_cut));
        if (entry->facts.kind == IS_FILE && hansa_os->is_being_written(entry->path))
            *sign = "a program has one of its files open for writing; a later run will take it";
        else if (is_cut)
            *sign = "one of its files is cut short, so it may still be being saved";
    }
    if (!*sign && is_recent && is_folder_checkpoint(own) &&
        (is_stored_in_part(own) ||
         (own->plain_count && previous && lacks_file_of(own, previous, !is_latest))))
        *sign = "it does not have all its files yet; a later run will take it";
    return HANSA_OK;
}
