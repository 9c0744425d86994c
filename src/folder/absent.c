#include "folder/absent.h"

#include "archive/index.h"
#include "folder/input.h"
#include "folder/names.h"

#include <string.h>

static hansa_status add_once(item_list *list, const char *path) {
    for (size_t i = 0; i < item_count(list); i++)
        if (strcmp(items_of(list)[i].path, path) == 0)
            return HANSA_OK;
    return hansa_add_item(list, path, &(file_facts){.kind = IS_MISSING});
}

static bool is_absent(const absent_files *absent, const char *path) {
    for (size_t i = 0; i < absent->count; i++)
        if (strcmp(absent->paths[i], path) == 0)
            return true;
    return false;
}

hansa_status hansa_want_manifests(absent_files *absent, const char *folder) {
    for (size_t i = 0; i < absent->count; i++) {
        if (strcmp(hansa_last_name(absent->paths[i]), MANIFEST_NAME) != 0)
            continue;
        path_text parent;
        TRY(hansa_print_path(&parent, "%s", absent->paths[i]));
        hansa_parent_path(parent.text, &parent);
        if (hansa_lies_within(folder, parent.text))
            TRY(add_once(&absent->wanted, absent->paths[i]));
    }
    return HANSA_OK;
}

/* A damaged archive has none. Whoever reads it says what is wrong. */
static hansa_status add_lenders(const path_call *call, const char *path, item_list *reached) {
    input_file input;
    hansa_archive *archive = NULL;
    hansa_status status = hansa_open_if_archive(call, path, &input, &archive);
    for (size_t i = 0; archive && status == HANSA_OK && i < lender_count(&archive->borrowed); i++) {
        const char *lender_path = lenders_of(&archive->borrowed)[i].path;
        status = lender_path ? add_once(reached, lender_path) : HANSA_OK;
    }
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

hansa_status hansa_want_file(const path_call *call, absent_files *absent, const char *path) {
    if (!absent->count)
        return HANSA_OK;
    path_text resolved;
    TRY(hansa_resolve_name(path, &resolved));
    item_list reached = {0};
    hansa_status status = add_once(&reached, resolved.text);
    for (size_t i = 0; status == HANSA_OK && i < item_count(&reached); i++) {
        const char *next = items_of(&reached)[i].path;
        if (is_absent(absent, next))
            status = add_once(&absent->wanted, next);
        else if (hansa_has_archive_name(next))
            status = add_lenders(call, next, &reached);
    }
    hansa_drop_items(&reached);
    return status;
}
