/* Which of an input folder's files are deleted once the output stands for them. */
#include "folder/folder_plan.h"

#include "folder/links.h"

#include <stdlib.h>
#include <string.h>

/* Keeps the links into a cache, and whatever of the input lies in the repositories that they lead to. */
static hansa_status keep_caches(const folder_plan *plan, bool *stays) {
    const tree *input = &plan->input.found;
    path_text last = {""};
    for (size_t i = 1; i < input->count; i++) {
        path_text repository = {""};
        if (input->entries[i].is_link && !plan->steps[i].link_text)
            TRY(hansa_find_cache_of_link(input->entries[i].path, &repository));
        stays[i] |= *repository.text != '\0';
        if (!*repository.text || strcmp(repository.text, last.text) == 0)
            continue;
        if (!*last.text)
            hansa_warn(plan->call, input->entries[0].path, CACHE_LINK_WARNING);
        last = repository;
        for (size_t other = 0; other < input->count; other++) {
            path_text path;
            TRY(hansa_join_path(plan->input.root.text, input->entries[other].relative, &path));
            stays[other] |= hansa_lies_within(path.text, repository.text);
        }
    }
    return HANSA_OK;
}

static hansa_status retire(folder_plan *plan, bool *stays, uint64_t *linked_size) {
    const tree *input = &plan->input.found;
    TRY(keep_caches(plan, stays));
    for (size_t i = input->count; i-- > 0;) {
        const tree_entry *entry = &input->entries[i];
        stays[i] |= plan->is_in_place && plan->steps[i].fate != FILE_IS_TREATED && !entry->is_redundant;
        stays[entry->parent] |= stays[i];
    }
    for (size_t i = 0; i < input->count; i++) {
        const tree_entry *entry = &input->entries[i];
        if (stays[i])
            continue;
        if (!entry->is_behind_link)
            TRY(hansa_retire(&plan->change, entry->path, &entry->facts, entry->is_link));
        bool is_reached_by_link = entry->role != ROLE_LINK && (entry->is_link || entry->is_behind_link);
        path_text target;
        if (!is_reached_by_link || entry_is_folder(entry))
            continue;
        TRY(hansa_resolve_path(entry->path, &target));
        if (input->entries[0].is_link || !hansa_lies_within(target.text, plan->input.root.text))
            *linked_size += entry->facts.size;
    }
    return HANSA_OK;
}

hansa_status hansa_plan_removal(folder_plan *plan, uint64_t *linked_size) {
    bool *stays = calloc(plan->input.found.count, sizeof *stays);
    hansa_status status = stays ? retire(plan, stays, linked_size) : FAIL_MEMORY("the list of files");
    free(stays);
    return status;
}
