#include "folder/items.h"

#include "folder/trainer_files.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

hansa_status hansa_add_item(item_list *list, const char *path, const file_facts *facts) {
    item added = {.path = hansa_copy_text(path), .facts = *facts};
    hansa_status status =
        added.path ? hansa_buffer_append(&list->memory, &added, sizeof added) : FAIL_MEMORY("a path");
    if (status != HANSA_OK)
        free(added.path);
    return status;
}

void hansa_drop_last_item(item_list *list) {
    list->memory.size -= sizeof(item);
    free(items_of(list)[item_count(list)].path);
    free(items_of(list)[item_count(list)].aside);
}

void hansa_drop_items(item_list *list) {
    while (item_count(list))
        hansa_drop_last_item(list);
    hansa_buffer_free(&list->memory);
}

/* Making a file is one step everywhere, so that takes the name from other runs. A program that writes over
 * files may still take ours, and is noticed unless it comes just before the rename. */
static int claim_and_rename(const char *from, const char *to) {
    int fd = NO_FILE;
    int error = hansa_os->open(to, CREATE_PRIVATE, &fd);
    if (error)
        return error;
    hansa_os->close(fd);
    file_facts claim;
    if (!hansa_os->describe(to, false, &claim) && claim.size)
        return EEXIST;
    if ((error = hansa_os->rename(from, to, RENAME_REPLACING)))
        hansa_os->remove(to, false);
    return error;
}

int hansa_rename_if_free(const char *from, const char *to, bool is_folder) {
    int error = hansa_os->rename(from, to, RENAME_IF_FREE);
    if (error != ENOTSUP)
        return error;
    /* A folder can replace only an empty one. */
    if (is_folder)
        return hansa_os->rename(from, to, RENAME_REPLACING);
    error = hansa_os->add_name(from, to);
    if (!error)
        hansa_os->remove(from, false);
    return error == ENOTSUP ? claim_and_rename(from, to) : error;
}

static int add_name(void *list, const char *name) {
    return hansa_add_item(list, name, &(file_facts){0}) == HANSA_OK ? 0 : ECANCELED;
}

hansa_status hansa_list_names(const char *folder, item_list *list) {
    int error = hansa_os->list(folder, add_name, list);
    return error == ECANCELED ? FAIL_MEMORY("the list of files")
           : error            ? FAIL_IO_AT(folder, "cannot read", error)
                              : HANSA_OK;
}

hansa_status hansa_name_beside(const char *path, const char *prefix, path_text *beside) {
    enum { LONGEST_END = 200 };
    const char *name = hansa_last_name(path);
    size_t length = strlen(name);
    const char *end = name + (length > LONGEST_END ? length - LONGEST_END : 0);
    while ((*end & 0xC0) == 0x80)
        end++;
    return hansa_print_path(beside, "%.*s%s%s-%s", (int)(name - path), path, prefix, hansa_unique_name().text,
                            end);
}

int hansa_rename_over(const char *from, const char *to) {
    int error = hansa_os->rename(from, to, RENAME_REPLACING);
    path_text aside;
    if (error != ETXTBSY || hansa_name_beside(to, ASIDE_PREFIX, &aside) != HANSA_OK ||
        (error = hansa_os->rename(to, aside.text, RENAME_IF_FREE)))
        return error;
    path_text kept;
    if (!(error = hansa_os->rename(from, to, RENAME_IF_FREE)))
        hansa_os->remove(aside.text, false);
    else if (hansa_os->rename(aside.text, to, RENAME_IF_FREE) &&
             hansa_name_beside(to, KEPT_PREFIX, &kept) == HANSA_OK)
        hansa_os->rename(aside.text, kept.text, RENAME_IF_FREE);
    return error;
}

typedef struct two_names {
    path_text own, aside;
} two_names;

static hansa_status name_both(const char *folder, const item *each, two_names *names) {
    TRY(hansa_join_path(folder, each->path, &names->own));
    return hansa_join_path(folder, each->aside ? each->aside : each->path, &names->aside);
}

static void forget_aside(item *each) {
    free(each->aside);
    each->aside = NULL;
}

static hansa_status set_one_aside(const char *folder, item *each) {
    two_names names;
    TRY(hansa_name_beside(each->path, ASIDE_PREFIX, &names.aside));
    if (!(each->aside = hansa_copy_text(names.aside.text)))
        return FAIL_MEMORY("a path");
    hansa_status status = name_both(folder, each, &names);
    int error = status == HANSA_OK ? hansa_os->rename(names.own.text, names.aside.text, RENAME_REPLACING) : 0;
    if (status != HANSA_OK || error)
        forget_aside(each);
    TRY(error && error != ENOENT ? FAIL_IO_AT(names.own.text, "cannot remove", error) : status);
    file_facts moved = {.kind = IS_MISSING};
    if (!error)
        TRY(hansa_look_up(names.aside.text, false, &moved));
    return same_version(&moved, &each->facts)
               ? HANSA_OK
               : FAIL_FILE(
                     names.own.text, EBUSY,
                     "another program changed this during the run; try again when nothing else uses it");
}

hansa_status hansa_set_aside(const char *folder, item_list *list) {
    for (int models = 1; models >= 0; models--)
        for (item *each = items_of(list); each && each < items_of(list) + item_count(list); each++)
            if (each->facts.kind != IS_FOLDER && hansa_has_trainer_model_name(each->path) == models)
                TRY(set_one_aside(folder, each));
    return HANSA_OK;
}

static hansa_status put_one_back(const two_names *names, hansa_status status) {
    path_text kept;
    if (!hansa_rename_if_free(names->aside.text, names->own.text, false))
        return status;
    if (hansa_name_beside(names->own.text, KEPT_PREFIX, &kept) != HANSA_OK ||
        hansa_os->rename(names->aside.text, kept.text, RENAME_REPLACING))
        kept = names->aside;
    return FAIL(status, "%s; '%s' could not take its name again, and is now beside it as '%s'",
                hansa_last_error(), hansa_printable(hansa_last_name(names->own.text)).text,
                hansa_printable(hansa_last_name(kept.text)).text);
}

hansa_status hansa_put_back(const char *folder, item_list *list, hansa_status status) {
    for (size_t turn = 0, count = item_count(list); turn < 2 * count; turn++) {
        item *each = &items_of(list)[turn % count];
        two_names names;
        if (hansa_has_trainer_model_name(each->path) != (turn >= count))
            continue;
        if (each->aside && name_both(folder, each, &names) == HANSA_OK)
            status = put_one_back(&names, status);
        forget_aside(each);
    }
    return status;
}

hansa_status hansa_delete_replaced(const char *folder, item_list *list) {
    hansa_status status = HANSA_OK;
    for (size_t i = 0; i < item_count(list); i++) {
        two_names names;
        TRY(name_both(folder, &items_of(list)[i], &names));
        int error = hansa_os->remove(names.aside.text, false);
        if (error && error != ENOENT)
            status = FAIL_IO_AT(names.aside.text,
                                "the new files are in place, but this old one could not be deleted", error);
    }
    return status;
}

hansa_status hansa_delete_aside(const char *folder, item_list *list) {
    for (size_t i = item_count(list); i-- > 0;) {
        item *each = &items_of(list)[i];
        two_names names;
        TRY(name_both(folder, each, &names));
        int error = hansa_os->remove(names.aside.text, each->facts.kind == IS_FOLDER);
        if (error == ENOTEMPTY)
            return hansa_put_back(
                folder, list,
                FAIL_FILE(names.own.text, error,
                          "this folder is not deleted, since it has gained files during the run"));
        if (error)
            return hansa_put_back(folder, list, FAIL_IO_AT(names.own.text, "cannot remove", error));
        forget_aside(each);
    }
    return HANSA_OK;
}

/* Some file systems copy instead, or hide that two names are one file. Nothing could then count its users. */
hansa_status hansa_make_hard_link(const char *file, const char *name, file_facts *facts) {
    char resolved[PATH_CAPACITY];
    file_facts old;
    int error = hansa_os->resolve(file, resolved);
    if (!error)
        error = hansa_os->describe(resolved, false, &old);
    if (!error && !(error = hansa_os->add_name(resolved, name))) {
        if (!(error = hansa_os->describe(name, false, facts)) && !same_file(facts, &old))
            error = ENOTSUP;
        if (error)
            hansa_os->remove(name, false);
    }
    if (error == ENOTSUP || error == EXDEV)
        return FAIL_AT(file, HANSA_ERROR_UNSUPPORTED, "no hard link to this can be made here");
    if (error == EEXIST)
        return FAIL_AT(name, HANSA_ERROR_EXISTS, "this file exists");
    return error ? FAIL_IO_AT(file, "cannot make a hard link", error) : HANSA_OK;
}

hansa_status hansa_sync_file(const char *path) {
    int fd = NO_FILE;
    int error = hansa_os->open(path, OPEN_TO_READ, &fd);
    if (!error) {
        error = hansa_os->sync(fd);
        hansa_os->close(fd);
    }
    return error && error != EINVAL && error != EROFS && error != ENOENT
               ? FAIL_IO_AT(path, "cannot sync", error)
               : HANSA_OK;
}

hansa_status hansa_sync_folder(const char *path) {
    int error = hansa_os->sync_folder(path);
    return error ? FAIL_IO_AT(path, "cannot sync", error) : HANSA_OK;
}

hansa_status hansa_sync_name(const char *path) {
    path_text parent;
    hansa_parent_path(path, &parent);
    return hansa_sync_folder(parent.text);
}
