/* An output folder that exists. It may be empty, an earlier compression of the same folder, or, with force,
 * anything. */
#include "folder/folder_plan.h"

#include "archive/index.h"
#include "folder/compare.h"
#include "folder/links.h"

#include <stdlib.h>
#include <string.h>

typedef struct merge_plan {
    folder_plan *plan;
    bool *is_displaced;
    bool is_forced;
    bool extends; /* files that the output has already are not written again */
} merge_plan;

hansa_status hansa_refuse_full_folder(const folder_plan *plan, const char *example, const char *remark) {
    return FAIL_AT(plan->out_path, HANSA_ERROR_EXISTS,
                   "this folder exists and is not empty; name a new one, or use %s to replace files in it, "
                   "such as '%s'%s",
                   hansa_option_name(plan->call, "force"), hansa_printable(example).text, remark);
}

static bool is_empty(const tree *present) {
    for (size_t i = 1; i < present->count; i++)
        if (present->entries[i].role != ROLE_LITTER)
            return false;
    return true;
}

static bool has_gained_files(const merge_plan *own) {
    for (size_t i = 0; i < own->plan->named_count; i++) {
        const folder_step *step = own->plan->by_name[i];
        if (step->entry->role != ROLE_LITTER && !hansa_find_entry(&own->plan->present.found, step->name))
            return true;
    }
    return false;
}

/* By its name, or because the input has all that it lists. */
static bool is_earlier_output(const merge_plan *own) {
    const folder_plan *plan = own->plan;
    const manifest *listing = hansa_own_manifest(&plan->present);
    path_text name;
    if (hansa_print_path(&name, "%s" ARCHIVE_SUFFIX, hansa_last_name(plan->input.found.entries[0].path)) ==
            HANSA_OK &&
        strcmp(name.text, hansa_last_name(plan->out_path)) == 0)
        return true;
    for (size_t i = 0; listing && i < listed_count(listing); i++)
        if (listed_in(listing)[i].is_marked && !hansa_find_step(plan, listed_in(listing)[i].name))
            return false;
    /* A folder from before there were manifests has only its files to go by. */
    for (size_t i = 1; !listing && i < plan->present.found.count; i++) {
        const tree_entry *entry = &plan->present.found.entries[i];
        if (entry->role != ROLE_LITTER && !hansa_find_step(plan, entry->relative))
            return false;
    }
    return true;
}

/* A run that is under way there may yet take back what it has written, so that cannot be built on. With
 * force, other options may be the very reason for the run. */
static hansa_status choose_to_extend(merge_plan *own) {
    const folder_plan *plan = own->plan;
    bool asks_for_other_bytes =
        own->is_forced && (plan->call->base || call_has(plan->call, HANSA_COMPRESS_BEST | HANSA_PATH_SHARE));
    own->extends = plan->is_in_place || (plan->how->direction == COMPRESSING && !asks_for_other_bytes &&
                                         has_gained_files(own) && is_earlier_output(own));
    if (!own->extends || !plan->present.found.has_working_files || is_empty(&own->plan->present.found))
        return HANSA_OK;
    own->extends = false;
    if (own->is_forced && !plan->is_in_place)
        return HANSA_OK;
    return FAIL_AT(plan->out_path, HANSA_ERROR_EXISTS,
                   "another run of Hansa is writing into this folder, or was killed and left " PARTIAL_PREFIX
                   "* or " ASIDE_PREFIX "* in it; wait for that run, or choose another output");
}

/* With force such an archive is written anew, since those others may be about to change. */
static hansa_status needs_others(const path_call *call, const char *path, bool *needs) {
    input_file input;
    hansa_archive *archive = NULL;
    hansa_status status = hansa_open_if_archive(call, path, &input, &archive);
    *needs = archive && lender_count(&archive->borrowed);
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

static hansa_status has_same_content(const merge_plan *own, const folder_step *step, const tree_entry *old,
                                     bool *is_same) {
    path_call *call = own->plan->call;
    *is_same = false;
    if (old->facts.kind != (step->kind == LISTED_LINK ? IS_LINK : IS_FILE))
        return HANSA_OK;
    if (step->kind == LISTED_LINK) {
        path_text text;
        file_digest present;
        TRY(hansa_step_link_text(own->plan, step, &text));
        TRY(hansa_digest_path(call, old->path, LISTED_LINK, &present));
        file_digest wanted = hansa_digest_link(text.text);
        *is_same = same_digest(&wanted, &present);
        return HANSA_OK;
    }
    bool borrows = false;
    if (own->is_forced && step->kind == LISTED_ARCHIVE)
        TRY(needs_others(call, old->path, &borrows));
    if (borrows)
        return HANSA_OK;
    hansa_status status =
        hansa_compare_paths(call, step->entry->path, old->path, step->fate == FILE_IS_TREATED);
    *is_same = status == HANSA_OK;
    bool is_verdict = status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_TRUNCATED ||
                      status == HANSA_ERROR_WRONG_FORMAT ||
                      (status == HANSA_ERROR_WRONG_BASE && own->is_forced);
    return is_verdict ? HANSA_OK : status;
}

/* `digest` is what is to be listed, or NULL for what is there. */
static hansa_status reuse(folder_plan *plan, folder_step *step, const char *path, const file_facts *facts,
                          const file_digest *digest) {
    step->is_reused = true;
    plan->call->output_room += facts->size;
    TRY(hansa_need(&plan->change, path, facts));
    file_digest present;
    if (step->is_unlisted)
        return HANSA_OK;
    if (!digest)
        TRY(hansa_digest_path(plan->call, path, step->kind, &present));
    return hansa_manifest_add(&plan->listing, step->name, digest ? *digest : present);
}

/* There is no original to hold it against, so a fresh checksum would vouch for any damage. */
static hansa_status meet_own_file(folder_plan *plan, folder_step *step, const tree_entry *old) {
    return reuse(plan, step, old->path, step->kind == LISTED_LINK ? &old->facts : &step->entry->facts,
                 old->listed ? &old->listed->digest : NULL);
}

static hansa_status meet_file(merge_plan *own, size_t number) {
    folder_plan *plan = own->plan;
    const tree_entry *old = &plan->present.found.entries[number];
    folder_step *step = hansa_find_step(plan, old->relative);
    if (step && plan->is_in_place && step->fate == FILE_IS_COPIED)
        return entry_is_folder(old) ? HANSA_OK : meet_own_file(plan, step, old);
    if (step && entry_is_folder(step->entry) != entry_is_folder(old))
        return FAIL_AT(old->path, HANSA_ERROR_EXISTS,
                       "this is in the way of a %s that the output needs; move it, or choose another output",
                       entry_is_folder(old) ? "file" : "folder");
    bool is_manifest = strcmp(old->relative, MANIFEST_NAME) == 0;
    if (entry_is_folder(old) || (!step && !is_manifest))
        return HANSA_OK;
    bool is_same = false;
    if (step && own->extends)
        TRY(has_same_content(own, step, old, &is_same));
    if (is_same)
        return reuse(plan, step, old->path, &old->facts, NULL);
    if (!own->is_forced && !is_manifest && old->role != ROLE_LITTER)
        return hansa_refuse_full_folder(plan, old->relative, ", which differs from the input's");
    own->is_displaced[number] = true;
    return hansa_displace(&plan->change, old->relative, &old->facts);
}

/* What the old manifest says of the files that stay is still true. A file that has been lost stays listed
 * too, so that verifying goes on saying so, unless the whole folder is being written anew. */
static hansa_status keep_listings(const merge_plan *own) {
    const tree *present = &own->plan->present.found;
    const manifest *listing = hansa_own_manifest(&own->plan->present);
    for (size_t i = 0; listing && i < listed_count(listing); i++) {
        const listed_file *listed = &listed_in(listing)[i];
        const tree_entry *old = hansa_find_entry(present, listed->name);
        bool stays =
            old ? !own->plan->is_in_place && !own->is_displaced[old - present->entries] : own->extends;
        if (stays && !hansa_find_step(own->plan, listed->name))
            TRY(hansa_manifest_add(&own->plan->listing, listed->name, listed->digest));
    }
    return HANSA_OK;
}

/* Where each run removes its input, these are all that a new file can share with. */
static hansa_status list_older_archives(const merge_plan *own) {
    folder_plan *plan = own->plan;
    for (size_t i = 1; i < plan->present.found.count; i++) {
        const tree_entry *old = &plan->present.found.entries[i];
        if (old->role != ROLE_ARCHIVE || old->flaw || own->is_displaced[i] ||
            hansa_find_step(plan, old->relative))
            continue;
        folder_step step = {old, FILE_IS_COPIED, (char *)old->relative, LISTED_ARCHIVE, .is_reused = true};
        TRY(hansa_buffer_append(&plan->older_steps, &step, sizeof step));
        TRY(hansa_need(&plan->change, old->path, &old->facts));
    }
    return HANSA_OK;
}

/* Old and new files are matched by name, so on a disk that ignores case two models could end up mixed. */
static hansa_status check_spelling(const folder_plan *plan, const folder_step *step) {
    const tree *present = &plan->present.found;
    if (hansa_find_entry(present, step->name))
        return HANSA_OK;
    path_text path;
    file_facts facts;
    TRY(hansa_join_path(plan->out_path, step->name, &path));
    TRY(hansa_look_up(path.text, false, &facts));
    for (size_t i = 1; facts.kind != IS_MISSING && i < present->count; i++)
        if (same_file(&present->entries[i].facts, &facts))
            return FAIL_AT(
                present->entries[i].path, HANSA_ERROR_EXISTS,
                "the output has '%s', which this disk takes for the same name; rename or delete this, "
                "or choose another output",
                hansa_printable(step->name).text);
    return HANSA_OK;
}

static hansa_status plan_merge(merge_plan *own) {
    folder_plan *plan = own->plan;
    const tree *present = &plan->present.found;
    TRY(hansa_survey_folder(plan->call, plan->out_path, FOLLOW_NO_LINK, &plan->present));
    TRY(choose_to_extend(own));
    if (!own->is_forced && !own->extends && !is_empty(present))
        return hansa_refuse_full_folder(plan, present->entries[present->count - 1].relative, "");
    if (!(own->is_displaced = calloc(present->count, sizeof *own->is_displaced)))
        return FAIL_MEMORY("the list of files");
    for (size_t i = 0; i < plan->named_count; i++)
        TRY(check_spelling(plan, plan->by_name[i]));
    for (size_t i = 1; i < present->count; i++)
        TRY(meet_file(own, i));
    if (!plan->is_in_place)
        TRY(hansa_displace_old_model(plan, &plan->present, own->is_forced, own->is_displaced));
    if (own->extends && !plan->is_in_place && call_has(plan->call, HANSA_PATH_SHARE))
        TRY(list_older_archives(own));
    return keep_listings(own);
}

hansa_status hansa_plan_merge(folder_plan *plan) {
    merge_plan own = {.plan = plan, .is_forced = call_has(plan->call, HANSA_PATH_FORCE)};
    hansa_status status = plan_merge(&own);
    free(own.is_displaced);
    return status;
}
