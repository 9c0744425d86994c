#include "folder/inner_links.h"

#include "folder/links.h"

#include <string.h>

static bool may_stay_link(const folder_plan *plan, const tree_entry *entry) {
    direction way = plan->how->direction;
    bool was_kept = plan->input_is_compressed && entry->listed && entry->listed->digest.kind == LISTED_LINK;
    return entry->is_link && !entry->is_behind_link && entry->facts.kind == IS_FILE &&
           entry->role != ROLE_LINK && entry->role != ROLE_MANIFEST && !entry->is_redundant &&
           way != REWRITING && (was_kept || (way == COMPRESSING && call_has(plan->call, HANSA_PATH_SHARE)));
}

/* Gives the entry that the link's text names, which may be a link too; or NULL. The text is then one that
 * holds wherever the folder lies. */
static hansa_status find_next(const folder_plan *plan, const tree_entry *entry, path_text *text,
                              const tree_entry **next) {
    path_text target;
    TRY(hansa_link_text(&plan->input.found, entry, text));
    hansa_parent_path(entry->path, &target);
    TRY(hansa_join_path(hansa_root_length(text->text) ? "" : target.text, text->text, &target));
    TRY(hansa_resolve_name(target.text, &target));
    const char *relative = hansa_path_below(target.text, plan->input.root.text);
    *next = relative ? hansa_find_entry(&plan->input.found, relative) : NULL;
    if (!*next || hansa_stays_within(entry->relative, text->text))
        return HANSA_OK;
    TRY(hansa_print_path(text, "%s", relative));
    for (const char *slash = entry->relative; (slash = strchr(slash, '/')); slash++)
        TRY(hansa_print_path(text, "../%s", text->text));
    return HANSA_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): the system follows only some forty links in a row. */
static hansa_status plan_link(const folder_plan *plan, const tree_entry *entry, int most, inner_link *link) {
    const tree_entry *next = NULL;
    path_text text;
    *link = (inner_link){.is_renamed = false};
    if (most && may_stay_link(plan, entry))
        TRY(find_next(plan, entry, &text, &next));
    if (!next || next->role == ROLE_LINK || next->role == ROLE_MANIFEST || next->role == ROLE_LITTER)
        return HANSA_OK;
    bool compresses = plan->how->direction == COMPRESSING;
    TRY(plan_link(plan, next, most - 1, link));
    if (!*link->text.text) {
        link->file = next;
        link->is_renamed =
            plan->how->fate_of(plan->how, next) == FILE_IS_TREATED || (compresses && next->is_redundant);
    }
    if (link->is_renamed && hansa_has_archive_name(entry->path) == compresses) {
        *link = (inner_link){.is_renamed = false};
        return HANSA_OK;
    }
    link->text = text;
    return link->is_renamed ? hansa_name_as(text.text, compresses, &link->text) : HANSA_OK;
}

hansa_status hansa_plan_inner_link(const folder_plan *plan, const tree_entry *entry, inner_link *link) {
    enum { MOST_IN_A_ROW = 64 };
    return plan_link(plan, entry, MOST_IN_A_ROW, link);
}
