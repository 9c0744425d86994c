#include "folder/folder_plan.h"

#include "archive/index.h"
#include "core/bytes.h"
#include "folder/content.h"
#include "folder/inner_links.h"
#include "folder/links.h"

#include <stdlib.h>
#include <string.h>

/* Only the root and links can lead anywhere new. */
static hansa_status check_apart(folder_plan *plan) {
    const tree *input = &plan->input.found;
    path_text out;
    TRY(hansa_resolve_path(plan->out_path, &out));
    plan->is_in_place = plan->how->direction == COMPRESSING && plan->input_is_compressed &&
                        strcmp(out.text, plan->input.root.text) == 0;
    for (size_t i = 0; i < input->count && !plan->is_in_place; i++) {
        const tree_entry *entry = &input->entries[i];
        path_text own;
        if (i && (!entry->is_link || entry->role == ROLE_LINK))
            continue;
        TRY(hansa_resolve_path(entry->path, &own));
        if (entry_is_folder(entry) && hansa_lies_within(out.text, own.text))
            return FAIL_AT(
                plan->out_path, HANSA_ERROR_INVALID_ARGUMENT,
                "the output would lie inside the input; choose an output outside the input's folder");
        if (hansa_lies_within(own.text, out.text))
            return FAIL_AT(
                entry->path, HANSA_ERROR_INVALID_ARGUMENT,
                "this input lies inside the output folder; choose an output that does not hold it");
    }
    return HANSA_OK;
}

/* Any other folder is compressed as it is, even if it holds archives or compressed folders, and comes back
 * so. */
static bool is_compressed(const survey *input) {
    const tree_entry *own = hansa_find_entry(&input->found, MANIFEST_NAME);
    bool is_listed_above = false;
    for (size_t i = 0; i < manifest_count(&input->cover); i++) {
        const placed_manifest *placed = &manifests_in(&input->cover)[i];
        for (size_t at = 0;
             hansa_lies_within(input->root.text, placed->folder) && at < listed_count(&placed->list); at++)
            is_listed_above |= listed_in(&placed->list)[at].is_marked;
    }
    return own || is_listed_above || hansa_has_archive_name(input->found.entries[0].path);
}

/* A manifest lists linked bases only if they were in a folder when that was compressed, as mere files. */
static bool serves_archives(const folder_plan *plan, const tree_entry *entry) {
    const tree *found = &plan->input.found;
    bool has_content = entry_is_folder(entry) && entry + 1 < found->entries + found->count &&
                       found->entries + entry[1].parent == entry;
    return entry->role == ROLE_LINKED_BASE && plan->input_is_compressed && !entry[has_content].listed;
}

static file_fate fate_of(const folder_plan *plan, const tree_entry *entry) {
    if (serves_archives(plan, entry))
        return plan->how->direction == COMPRESSING ? FILE_IS_COPIED : FILE_IS_LEFT_OUT;
    bool is_out_of_reach = plan->is_in_place && *entry->relative &&
                           (entry->is_behind_link || (entry->is_link && entry_is_folder(entry)));
    if (is_out_of_reach || entry->is_redundant || (entry->role == ROLE_MANIFEST && plan->input_is_compressed))
        return FILE_IS_LEFT_OUT;
    return entry_is_folder(entry) || entry->role == ROLE_LINK ? FILE_IS_COPIED
                                                              : plan->how->fate_of(plan->how, entry);
}

static hansa_status check_is_archive(const folder_plan *plan, const tree_entry *entry) {
    content_kind kind = CONTENT_OTHER;
    TRY(hansa_sniff_content(entry, &kind));
    if (kind == CONTENT_ARCHIVE)
        return HANSA_OK;
    return FAIL_AT(
        plan->input.found.entries[0].path, HANSA_ERROR_WRONG_FORMAT,
        "this folder holds '%s', which is named like an archive but is not a valid one; rename or delete it",
        hansa_printable(entry->relative).text);
}

static hansa_status plan_step(folder_plan *plan, const tree_entry *entry, folder_step *step) {
    step->entry = entry;
    step->fate = fate_of(plan, entry);
    /* File managers change and delete their litter as they please, and a series renews linked bases. */
    step->is_unlisted = entry->role == ROLE_LITTER || serves_archives(plan, entry);
    if (step->fate == FILE_IS_LEFT_OUT)
        return HANSA_OK;
    inner_link link;
    TRY(hansa_plan_inner_link(plan, entry, &link));
    if (*link.text.text) {
        step->fate = link.is_renamed ? FILE_IS_TREATED : FILE_IS_COPIED;
        if (!(step->link_text = hansa_copy_text(link.text.text)))
            return FAIL_MEMORY("a path");
        if (plan->how->direction == COMPRESSING && !strchr(hansa_last_name(link.file->path), '.'))
            plan->steps[link.file - plan->input.found.entries].known_as = entry->path;
    }
    bool is_treated = step->fate == FILE_IS_TREATED;
    if (entry->role == ROLE_ARCHIVE && !is_treated)
        TRY(check_is_archive(plan, entry));
    if (entry->role == ROLE_LINK && !entry->listed && !hansa_names_own_folder(entry, plan->input.root.text)) {
        path_text text;
        TRY(hansa_link_text(&plan->input.found, entry, &text));
        hansa_warn(plan->call, entry->path,
                   "this link leads out of the folder, and not to weights, so it stays a link to '%s'",
                   hansa_printable(text.text).text);
    }
    path_text name;
    TRY(is_treated ? hansa_name_as(entry->relative, plan->gives_manifest, &name)
                   : hansa_print_path(&name, "%s", entry->relative));
    bool is_archive =
        is_treated ? plan->gives_manifest : entry->role == ROLE_ARCHIVE && plan->input_is_compressed;
    step->kind = entry->role == ROLE_LINK || step->link_text ? LISTED_LINK
                 : is_archive                                ? LISTED_ARCHIVE
                                                             : LISTED_FILE;
    plan->by_name[plan->named_count++] = step;
    return (step->name = hansa_copy_text(name.text)) ? HANSA_OK : FAIL_MEMORY("a path");
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(const folder_step *const *)a)->name, (*(const folder_step *const *)b)->name);
}

folder_step *hansa_find_step(const folder_plan *plan, const char *name) {
    const folder_step *wanted = &(folder_step){.name = (char *)name};
    folder_step **found = bsearch(&wanted, plan->by_name, plan->named_count, sizeof(folder_step *), by_name);
    return found ? *found : NULL;
}

hansa_status hansa_step_link_text(const folder_plan *plan, const folder_step *step, path_text *text) {
    return step->link_text ? hansa_print_path(text, "%s", step->link_text)
                           : hansa_link_text(&plan->input.found, step->entry, text);
}

hansa_status hansa_place_as_known(const folder_plan *plan, const folder_step *step, hansa_source *source) {
    return step->known_as && step->fate == FILE_IS_TREATED
               ? hansa_source_set_place(source,
                                        (file_place){step->known_as, plan->call->named_folder.text, ""})
               : HANSA_OK;
}

static hansa_status check_lenders_come(const folder_plan *plan, const tree_entry *entry,
                                       const borrowing *borrowed) {
    for (const lender *from = lenders_of(borrowed);
         from && from < lenders_of(borrowed) + lender_count(borrowed); from++) {
        const char *relative = from->path ? hansa_path_below(from->path, plan->input.root.text) : NULL;
        const folder_step *step = relative ? hansa_find_step(plan, relative) : NULL;
        if (from->path && from->is_there && (!step || step->fate != FILE_IS_COPIED))
            return FAIL_AT(entry->path, HANSA_ERROR_INVALID_ARGUMENT,
                           "this archive would be copied without the file '%s' of its shared folder, which "
                           "it needs; decompress it first",
                           hansa_printable(from->name).text);
    }
    return HANSA_OK;
}

static hansa_status check_copy_is_whole(const folder_plan *plan, const folder_step *step) {
    if (step->entry->role != ROLE_ARCHIVE || step->fate != FILE_IS_COPIED || step->link_text ||
        plan->is_in_place)
        return HANSA_OK;
    input_file input;
    hansa_archive *archive = NULL;
    hansa_status status = hansa_open_if_archive(plan->call, step->entry->path, &input, &archive);
    if (archive)
        status = check_lenders_come(plan, step->entry, &archive->borrowed);
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

static hansa_status plan_steps(folder_plan *plan) {
    const tree *input = &plan->input.found;
    plan->steps = calloc(input->count, sizeof *plan->steps);
    plan->by_name = calloc(input->count, sizeof(folder_step *));
    if (!plan->steps || !plan->by_name)
        return FAIL_MEMORY("the list of files");
    for (size_t i = 0; i < input->count; i++)
        TRY(plan_step(plan, &input->entries[i], &plan->steps[i]));
    qsort(plan->by_name, plan->named_count, sizeof(folder_step *), by_name);
    for (size_t i = 1; i < plan->named_count; i++)
        if (by_name(&plan->by_name[i - 1], &plan->by_name[i]) == 0)
            return FAIL_AT(
                plan->by_name[i]->entry->path, HANSA_ERROR_INVALID_ARGUMENT,
                "both this and another file, '%s', would become '%s'; delete or rename one of them",
                hansa_printable(plan->by_name[i - 1]->entry->path).text,
                hansa_printable(plan->by_name[i]->name).text);
    for (size_t i = 0; i < plan->named_count; i++)
        TRY(check_copy_is_whole(plan, plan->by_name[i]));
    return HANSA_OK;
}

hansa_status hansa_plan_folder(folder_plan *plan, const char *path) {
    direction way = plan->how->direction;
    survey *input = &plan->input;
    TRY(hansa_survey_folder(plan->call, path, FOLLOW_SAFE_LINKS, input));
    TRY(hansa_check_tree(&input->found));
    plan->input_is_compressed = way != COMPRESSING || is_compressed(input);
    plan->gives_manifest = way == COMPRESSING || (way == REWRITING && hansa_has_archive_name(plan->out_path));
    if (plan->out_path)
        TRY(check_apart(plan));
    if (plan->input_is_compressed) {
        TRY(hansa_heed_manifests(input));
        TRY(hansa_find_redundant(input));
    }
    if (plan->how->plan_folder)
        TRY(plan->how->plan_folder(plan->how, plan->call, &input->found));
    if (input->found.has_working_files)
        hansa_warn(plan->call, path,
                   "leaving out " PARTIAL_PREFIX "* or " ASIDE_PREFIX
                   "*, the unfinished work of another run of Hansa");
    return plan_steps(plan);
}

void hansa_folder_plan_free(folder_plan *plan) {
    for (size_t i = 0; plan->steps && i < plan->input.found.count; i++) {
        free(plan->steps[i].name);
        free(plan->steps[i].link_text);
    }
    free(plan->steps);
    free(plan->by_name);
    hansa_buffer_free(&plan->older_steps);
    hansa_survey_free(&plan->present);
    hansa_manifest_free(&plan->listing);
    hansa_survey_free(&plan->input);
}
