#include "folder/originals.h"

#include "core/bytes.h"
#include "folder/base_files.h"

#include <stdlib.h>
#include <string.h>

static file_fate fate_of(const treatment *own, const tree_entry *entry) {
    (void)own;
    return entry->role == ROLE_ARCHIVE ? FILE_IS_TREATED : FILE_IS_COPIED;
}

static hansa_folder_entry entry_like(const file_facts *facts, const char *path, hansa_entry_kind kind) {
    return (hansa_folder_entry){.path = path,
                                .name = hansa_last_name(path),
                                .kind = kind,
                                .permissions = kind == HANSA_ENTRY_LINK ? 0777 : facts->permissions & 0777,
                                .modified_seconds = facts->modified.seconds,
                                .modified_nanoseconds = facts->modified.nanoseconds};
}

static hansa_status make_room(hansa_folder *folder, size_t count) {
    folder->originals = calloc(count, sizeof(original));
    folder->count = folder->originals ? count : 0;
    return folder->originals ? HANSA_OK : FAIL_MEMORY("the list of files");
}

static hansa_status list_lone_archive(hansa_folder *folder, const char *path, const file_facts *facts) {
    if (facts->kind != IS_FILE)
        return FAIL_FILE(path, ESPIPE, "this is a pipe or a device, not a file or a folder");
    TRY(hansa_check_listed(path));
    TRY(hansa_resolve_name(path, &folder->lone_path));
    TRY(hansa_name_as(hansa_last_name(path), false, &folder->lone_name));
    TRY(make_room(folder, 2));
    folder->lone = (tree_entry){.path = folder->lone_path.text, .facts = *facts};
    original *top = folder->originals;
    top->entry = entry_like(facts, "", HANSA_ENTRY_FOLDER);
    top->entry.permissions = 0700;
    top->entry.first_child = top->entry.child_count = 1;
    top[1] = (original){entry_like(facts, folder->lone_name.text, HANSA_ENTRY_FILE), &folder->lone,
                        .is_archived = true};
    top[1].entry.number = 1;
    return hansa_measure_original(folder, top + 1);
}

static hansa_status describe_step(hansa_folder *folder, const folder_step *step, original *own) {
    const tree_entry *stored = step->entry;
    hansa_entry_kind kind = step->kind == LISTED_LINK ? HANSA_ENTRY_LINK
                            : entry_is_folder(stored) ? HANSA_ENTRY_FOLDER
                                                      : HANSA_ENTRY_FILE;
    *own = (original){entry_like(&stored->facts, step->name, kind), stored,
                      .is_archived = step->fate == FILE_IS_TREATED};
    if (kind != HANSA_ENTRY_LINK)
        return kind == HANSA_ENTRY_FILE ? hansa_measure_original(folder, own) : HANSA_OK;
    path_text text;
    TRY(hansa_step_link_text(&folder->plan, step, &text));
    own->entry.size = strlen(text.text);
    own->entry.link_text = own->link_text = hansa_copy_text(text.text);
    return own->link_text ? HANSA_OK : FAIL_MEMORY("a path");
}

static int by_parent_and_name(const void *a, const void *b) {
    const original *first = a;
    const original *second = b;
    int order = compare_u64(first->stored->parent, second->stored->parent);
    return order ? order : strcmp(first->entry.name, second->entry.name);
}

/* The top has no name, so it stays first. */
static hansa_status link_up(hansa_folder *folder) {
    const tree *found = &folder->plan.input.found;
    size_t *numbers = calloc(found->count, sizeof *numbers);
    if (!numbers)
        return FAIL_MEMORY("the list of files");
    qsort(folder->originals, folder->count, sizeof(original), by_parent_and_name);
    for (size_t i = 0; i < folder->count; i++)
        numbers[folder->originals[i].stored - found->entries] = i;
    for (size_t i = 1; i < folder->count; i++) {
        hansa_folder_entry *own = &folder->originals[i].entry;
        own->number = i;
        own->parent = numbers[folder->originals[i].stored->parent];
        hansa_folder_entry *parent = &folder->originals[own->parent].entry;
        if (!parent->child_count++)
            parent->first_child = i;
    }
    free(numbers);
    return HANSA_OK;
}

/* The path is resolved, since the working folder may change before a file is opened. */
static hansa_status list_folder(hansa_folder *folder, const char *path) {
    static treatment showing = {.direction = RESTORING, .fate_of = fate_of};
    path_text resolved;
    TRY(hansa_resolve_path(path, &resolved));
    folder->plan = (folder_plan){.call = &folder->call, .how = &showing};
    TRY(hansa_plan_folder(&folder->plan, resolved.text));
    TRY(make_room(folder, folder->plan.named_count));
    for (size_t i = 0; i < folder->count; i++) {
        TRY(hansa_note_activity(&folder->call));
        TRY(describe_step(folder, folder->plan.by_name[i], &folder->originals[i]));
    }
    return link_up(folder);
}

static hansa_status list(hansa_folder *folder, const char *path) {
    file_facts facts;
    TRY(hansa_look_up(path, true, &facts));
    if (facts.kind == IS_MISSING)
        return FAIL_FILE(path, ENOENT, "there is no such file or folder");
    TRY(hansa_open_base(&folder->call, NULL, 0));
    return facts.kind == IS_FOLDER ? list_folder(folder, path) : list_lone_archive(folder, path, &facts);
}

hansa_status hansa_folder_open(hansa_context *context, const char *path, const hansa_path_options *options,
                               hansa_folder **folder) {
    REQUIRE_POINTER(folder);
    *folder = NULL;
    REQUIRE_POINTER(path);
    hansa_folder *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY("a folder");
    opened->lock = (os_lock)OS_LOCK_INIT;
    hansa_status status = hansa_call_begin(context, options, 0, &opened->call);
    if (status == HANSA_OK)
        status = hansa_blame_path(list(opened, path), path);
    opened->call.options = (hansa_path_options){0};
    opened->call.context = NULL;
    if (status == HANSA_OK)
        *folder = opened;
    else
        hansa_folder_close(opened);
    return status;
}

void hansa_folder_close(hansa_folder *folder) {
    if (!folder)
        return;
    for (size_t i = 0; i < folder->count; i++)
        free(folder->originals[i].link_text);
    free(folder->originals);
    hansa_folder_plan_free(&folder->plan);
    hansa_call_end(&folder->call, HANSA_OK);
    os_destroy_lock(&folder->lock);
    free(folder);
}

const hansa_folder_entry *hansa_folder_get_entry(const hansa_folder *folder, size_t number) {
    return folder && number < folder->count ? &folder->originals[number].entry : NULL;
}

static int by_own_name(const void *name, const void *each) {
    return strcmp(name, ((const original *)each)->entry.name);
}

const hansa_folder_entry *hansa_folder_find(const hansa_folder *folder, size_t parent, const char *name) {
    const hansa_folder_entry *within = hansa_folder_get_entry(folder, parent);
    const original *found = within && name ? bsearch(name, folder->originals + within->first_child,
                                                     within->child_count, sizeof(original), by_own_name)
                                           : NULL;
    return found ? &found->entry : NULL;
}
