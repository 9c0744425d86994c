#include "folder/borrowers.h"

#include "archive/index.h"
#include "folder/input.h"
#include "folder/tree.h"

#include <string.h>

/* For a folder that may be any at all, such as the scratch space that a subfolder was moved to. */
enum { MOST_ENTRIES_ON_A_GUESS = 10000 };

static hansa_status add_path(json_t **set, const char *path, bool is_sure) {
    if (!*set)
        *set = json_object();
    is_sure |= json_is_true(json_object_get(*set, path));
    return json_object_set_new_nocheck(*set, path, json_boolean(is_sure)) ? FAIL_MEMORY("the list of files")
                                                                          : HANSA_OK;
}

/* ---- What goes ---- */

/* A folder that has lost its manifest still restores as a whole. Only the archive's own path then tells where
 * its top is. */
static hansa_status guess_root(const char *path, const char *own_name, departures *going) {
    size_t size = strlen(path);
    size_t below = strlen(own_name) + 1;
    path_text root;
    if (size <= below || path[size - below] != '/' || strcmp(path + size - below + 1, own_name) != 0)
        return HANSA_OK;
    TRY(hansa_print_path(&root, "%.*s", (int)(size - below), path));
    if (hansa_is_bare_drive(root.text))
        TRY(hansa_print_path(&root, "%s/", root.text));
    return add_path(&going->roots, root.text, false);
}

/* An archive that was made anew in place of a lost one lends as that did, but has no note to say so. */
static hansa_status note_if_listed(const char *path, departures *going) {
    TRY(hansa_cover_above(&going->cover, path));
    for (size_t i = 0; i < manifest_count(&going->cover); i++) {
        const placed_manifest *placed = &manifests_in(&going->cover)[i];
        const char *name = hansa_path_below(path, placed->folder);
        if (name && hansa_manifest_find(&placed->list, name)) {
            TRY(add_path(&going->archives, path, true));
            return add_path(&going->roots, placed->folder, true);
        }
    }
    return HANSA_OK;
}

static hansa_status note_if_shared(const hansa_archive *archive, const input_file *input, departures *going) {
    const char *own_name = archive->borrowed.own_name;
    path_text path;
    TRY(hansa_resolve_name(input->path, &path));
    if (!own_name)
        return note_if_listed(path.text, going);
    TRY(add_path(&going->archives, path.text, true));
    TRY(guess_root(path.text, own_name, going));
    TRY(hansa_find_root(*input->source->place, own_name, &path));
    return add_path(&going->roots, path.text, true);
}

static hansa_status note_departure(const transaction *change, const char *folder, const item *each,
                                   departures *going) {
    path_text path;
    input_file input;
    hansa_archive *archive = NULL;
    TRY(hansa_join_path(folder, each->path, &path));
    if (each->facts.kind == IS_FOLDER)
        return HANSA_OK;
    /* The disk may know the file by another spelling, in capitals or cut short. */
    path_text stored = path;
    if (!hansa_has_archive_name(path.text))
        TRY(hansa_resolve_name(path.text, &stored));
    if (!hansa_has_archive_name(stored.text))
        return HANSA_OK;
    hansa_status status = hansa_open_if_archive(change->plan.call, stored.text, &input, &archive);
    if (archive)
        status = note_if_shared(archive, &input, going);
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

hansa_status hansa_list_departures(const transaction *change, bool replaced_too, departures *going) {
    for (size_t i = 0; i < item_count(&change->retired); i++)
        TRY(note_departure(change, "", &items_of(&change->retired)[i], going));
    for (size_t i = 0; replaced_too && i < item_count(&change->displaced); i++)
        TRY(note_departure(change, change->target.text, &items_of(&change->displaced)[i], going));
    return replaced_too && change->replaced.kind == IS_FILE
               ? note_departure(change, change->target.text, &(item){.path = "", .facts = change->replaced},
                                going)
               : HANSA_OK;
}

void hansa_departures_free(departures *going) {
    json_decref(going->archives);
    json_decref(going->roots);
    hansa_coverage_free(&going->cover);
}

/* ---- Who needs it ---- */

/* By its own name, or by that of the file which it leads to. Leaves `resolved` empty if it stays. */
static hansa_status find_departure(const departures *going, const char *path, path_text *resolved) {
    TRY(hansa_resolve_name(path, resolved));
    if (!json_object_get(going->archives, resolved->text))
        TRY(hansa_resolve_path(path, resolved));
    if (!json_object_get(going->archives, resolved->text))
        resolved->text[0] = '\0';
    return HANSA_OK;
}

static hansa_status check_lenders(const borrowing *borrowed, const char *path, const departures *going) {
    for (size_t i = 0; i < lender_count(borrowed); i++) {
        path_text needed = {""};
        if (lenders_of(borrowed)[i].path)
            TRY(find_departure(going, lenders_of(borrowed)[i].path, &needed));
        if (*needed.text)
            return FAIL_AT(needed.text, HANSA_ERROR_INVALID_ARGUMENT,
                           "another archive, '%s', needs this one, so it is neither replaced nor deleted; "
                           "decompress or delete that one first, or name the whole folder",
                           hansa_printable(path).text);
    }
    return HANSA_OK;
}

static hansa_status check_entry(const path_call *call, const tree_entry *entry, const departures *going) {
    path_text own;
    input_file input;
    hansa_archive *archive = NULL;
    if (entry_is_folder(entry) || !hansa_has_archive_name(entry->path))
        return HANSA_OK;
    TRY(find_departure(going, entry->path, &own));
    if (*own.text)
        return HANSA_OK;
    hansa_status status = hansa_open_if_archive(call, entry->path, &input, &archive);
    if (archive)
        status = check_lenders(&archive->borrowed, entry->path, going);
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

typedef struct bounded_walk {
    tree_visitor visitor;
    size_t seen;
} bounded_walk;

static hansa_status enter_within_bounds(tree_visitor *visitor, tree_entry *entry) {
    if (++((bounded_walk *)visitor)->seen > MOST_ENTRIES_ON_A_GUESS || entry->is_link)
        entry->role = ROLE_LINK;
    return HANSA_OK;
}

hansa_status hansa_check_unneeded(const transaction *change, const departures *going) {
    hansa_status status = HANSA_OK;
    for (void *root = json_object_iter(going->roots); root && status == HANSA_OK;
         root = json_object_iter_next(going->roots, root)) {
        tree found;
        /* The caller may hold the handle for cancelling, and the folder is not one that the user named. */
        path_call call = {.context = change->plan.call->context};
        TRY(hansa_print_path(&call.named_folder, "%s", json_object_iter_key(root)));
        bounded_walk bounded = {{enter_within_bounds}, 0};
        bool is_sure = json_is_true(json_object_iter_value(root));
        status = hansa_walk(&call, call.named_folder.text, is_sure ? NULL : &bounded.visitor, &found);
        if (!is_sure && status == HANSA_ERROR_IO && hansa_last_errno() == EACCES)
            status = HANSA_OK;
        for (size_t i = 0; status == HANSA_OK && i < found.count; i++)
            status = check_entry(&call, &found.entries[i], going);
        hansa_tree_free(&found);
    }
    return status;
}

hansa_status hansa_check_none_is_needed(const transaction *change) {
    departures going = {0};
    hansa_status status = hansa_list_departures(change, true, &going);
    if (status == HANSA_OK)
        status = hansa_check_unneeded(change, &going);
    hansa_departures_free(&going);
    return status;
}

/* ---- Rivals ---- */

static int stop_at_rival(void *stage, const char *name) {
    return strncmp(name, PARTIAL_PREFIX, strlen(PARTIAL_PREFIX)) == 0 && strcmp(name, LOCK_NAME) != 0 &&
                   strcmp(name, stage) != 0
               ? EBUSY
               : 0;
}

hansa_status hansa_check_no_rival(const transaction *change) {
    tree found;
    hansa_status status = hansa_walk(&(path_call){0}, change->target.text, NULL, &found);
    for (size_t i = 0; status == HANSA_OK && i < found.count; i++) {
        const char *path = found.entries[i].path;
        int error = entry_is_folder(&found.entries[i])
                        ? hansa_os->list(path, stop_at_rival, (void *)hansa_last_name(change->stage.text))
                        : 0;
        if (error)
            status = error == EBUSY ? FAIL_FILE(path, EBUSY,
                                                "another run of Hansa is writing here, so the input is kept; "
                                                "try again when it has ended")
                                    : FAIL_IO_AT(path, "cannot read", error);
    }
    hansa_tree_free(&found);
    return status;
}
