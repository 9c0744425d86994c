#include "series/relink.h"

#include "folder/items.h"
#include "folder/linked_bases.h"

#include <hansa/series.h>

/* Of all the archives beside the folder of links. */
static hansa_status trace_folder(const char *links, json_t *needed) {
    path_text folder;
    item_list names = {0};
    hansa_parent_path(links, &folder);
    hansa_status status = hansa_list_names(folder.text, &names);
    for (size_t i = 0; status == HANSA_OK && i < item_count(&names); i++) {
        path_text path;
        const char *name = items_of(&names)[i].path;
        if (hansa_has_archive_name(name) && !hansa_has_litter_name(name) &&
            (status = hansa_join_path(folder.text, name, &path)) == HANSA_OK)
            status = hansa_trace_links(path.text, links, needed, &(unsigned){0});
    }
    hansa_drop_items(&names);
    return status;
}

static hansa_status remove_unless_needed(const char *links, const char *name, const json_t *needed) {
    path_text path;
    TRY(hansa_join_path(links, name, &path));
    int error = json_object_get(needed, name) ? 0 : hansa_os->remove(path.text, false);
    return error && error != ENOENT ? FAIL_IO_AT(path.text, "cannot remove", error) : HANSA_OK;
}

static hansa_status add_missing_links(const char *successor, const char *links, json_t *names) {
    path_text theirs;
    TRY(hansa_linked_bases_of(successor, &theirs));
    TRY(hansa_trace_links(successor, theirs.text, names, &(unsigned){0}));
    for (void *each = json_object_iter(names); each; each = json_object_iter_next(names, each)) {
        path_text from;
        path_text to;
        TRY(hansa_join_path(theirs.text, json_object_iter_key(each), &from));
        TRY(hansa_join_path(links, json_object_iter_key(each), &to));
        hansa_status status = hansa_make_hard_link(from.text, to.text, &(file_facts){0});
        TRY(status == HANSA_ERROR_EXISTS ? HANSA_OK : status);
    }
    return hansa_sync_folder(links);
}

static hansa_status replace_link(const tree_entry *link, const char *successor, const char *spare) {
    file_facts present;
    TRY(hansa_look_up(link->path, false, &present));
    if (!same_version(&present, &link->facts))
        return FAIL_FILE(link->path, ENOENT,
                         "another program changed or deleted this archive during the run; try again");
    TRY(hansa_make_hard_link(successor, spare, &present));
    int error = hansa_rename_over(spare, link->path);
    if (error)
        hansa_os->remove(spare, false);
    return error ? FAIL_IO_AT(link->path, "cannot replace", error) : hansa_sync_name(link->path);
}

enum { NEEDED_BEFORE, OF_SUCCESSOR, OF_SUCCESSOR_HERE, NEEDED_AFTER, SETS };

static hansa_status relink(const tree_entry *link, const char *successor, const char *spare, json_t **sets) {
    path_text links;
    unsigned old_depth = 0;
    unsigned new_depth = 0;
    hansa_parent_path(link->path, &links);
    TRY(hansa_trace_links(link->path, links.text, sets[NEEDED_BEFORE], &old_depth));
    TRY(add_missing_links(successor, links.text, sets[OF_SUCCESSOR]));
    TRY(hansa_trace_links(successor, links.text, sets[OF_SUCCESSOR_HERE], &new_depth));
    /* Checkpoints that were renamed could otherwise come to need each other. */
    if (new_depth > old_depth || json_object_get(sets[OF_SUCCESSOR_HERE], hansa_last_name(link->path)))
        return HANSA_OK;
    TRY(replace_link(link, successor, spare));
    TRY(trace_folder(links.text, sets[NEEDED_AFTER]));
    for (void *each = json_object_iter(sets[NEEDED_BEFORE]); each;
         each = json_object_iter_next(sets[NEEDED_BEFORE], each))
        TRY(remove_unless_needed(links.text, json_object_iter_key(each), sets[NEEDED_AFTER]));
    return HANSA_OK;
}

hansa_status hansa_relink(const tree_entry *link, const char *successor, const char *spare) {
    json_t *sets[SETS];
    for (size_t i = 0; i < SETS; i++)
        sets[i] = json_object();
    hansa_status status = relink(link, successor, spare, sets);
    for (size_t i = 0; i < SETS; i++)
        json_decref(sets[i]);
    return hansa_is_fault_of_links(status) ? HANSA_OK : status;
}

static hansa_status share_links_of(const tree_entry *archive, const tree *later) {
    for (const tree_entry *link = later->entries; link < later->entries + later->count; link++) {
        if (link->role != ROLE_LINKED_BASE || !same_file(&link->facts, &archive->facts))
            continue;
        json_t *names = json_object();
        hansa_status status = add_missing_links(archive->path, later->entries[link->parent].path, names);
        json_decref(names);
        TRY(hansa_is_fault_of_links(status) ? HANSA_OK : status);
    }
    return HANSA_OK;
}

hansa_status hansa_share_links(const tree *earlier, const tree *later) {
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->entries[i].role == ROLE_ARCHIVE)
            TRY(share_links_of(&earlier->entries[i], later));
    return HANSA_OK;
}

hansa_status hansa_drop_unused_links(const char *folder) {
    REQUIRE_POINTER(folder);
    path_text links;
    file_facts facts;
    TRY(hansa_join_path(folder, LINKED_BASES, &links));
    TRY(hansa_look_up(links.text, false, &facts));
    if (facts.kind != IS_FOLDER)
        return HANSA_OK;
    item_list names = {0};
    json_t *needed = json_object();
    hansa_status status = needed ? hansa_list_names(links.text, &names) : FAIL_MEMORY("the list of bases");
    if (status == HANSA_OK)
        status = trace_folder(links.text, needed);
    for (size_t i = 0; status == HANSA_OK && i < item_count(&names); i++)
        status = remove_unless_needed(links.text, items_of(&names)[i].path, needed);
    if (status == HANSA_OK && !json_object_size(needed))
        hansa_os->remove(links.text, true);
    json_decref(needed);
    hansa_drop_items(&names);
    return status;
}
