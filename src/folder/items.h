/* The lists that a transaction keeps, and the small steps that its stages share. */
#ifndef HANSA_FOLDER_ITEMS_H
#define HANSA_FOLDER_ITEMS_H

#include "core/buffer.h"
#include "folder/call.h"

typedef struct item {
    char *path;
    file_facts facts;
    char *aside;    /* its name while it is set aside; or NULL */
    bool is_placed; /* a staged one has been put on its own into a folder that was there */
} item;

/* Zero it to begin. */
typedef struct item_list {
    buffer memory;
} item_list;

static inline item *items_of(const item_list *list) {
    return (item *)list->memory.data;
}

static inline size_t item_count(const item_list *list) {
    return list->memory.size / sizeof(item);
}

hansa_status hansa_add_item(item_list *list, const char *path, const file_facts *facts);
void hansa_drop_last_item(item_list *list);
void hansa_drop_items(item_list *list);

/* Adds the names in a folder, in any order and with no facts. */
hansa_status hansa_list_names(const char *folder, item_list *list);

/* Never replaces another run's file, whatever the file system. Returns an errno value. */
int hansa_rename_if_free(const char *from, const char *to, bool is_folder);

/* Replaces a file, in one step unless the system refuses that for one that is open. It is then set aside for
 * an instant. Returns 0 or an errno value. */
int hansa_rename_over(const char *from, const char *to);

/* A new name that ends in the file's own, so that whoever finds it after a crash can tell what it is. */
hansa_status hansa_name_beside(const char *path, const char *prefix, path_text *beside);

/* In these, the items' paths start from `folder`, which may be "". Folders among them are not moved.
 *
 * The first gives each a hidden name beside its own, and fails if what it moved is not what the item
 * describes. Whatever the result, one of the others must follow. */
hansa_status hansa_set_aside(const char *folder, item_list *list);

/* Returns `status`. A file whose name has been taken meanwhile gets another that people will see, and the
 * message says which. */
hansa_status hansa_put_back(const char *folder, item_list *list, hansa_status status);

/* Folders go too, which must be empty by then. After a failure the rest is put back. */
hansa_status hansa_delete_aside(const char *folder, item_list *list);

/* The same for files whose names others have taken, so that a failure leaves that one hidden. */
hansa_status hansa_delete_replaced(const char *folder, item_list *list);

/* Gives HANSA_ERROR_EXISTS if the name is taken, and HANSA_ERROR_UNSUPPORTED where there can be no such link.
 */
hansa_status hansa_make_hard_link(const char *file, const char *name, file_facts *facts);

/* Whoever wrote it may have left it in memory. A file system that is read-only has nothing to sync. */
hansa_status hansa_sync_file(const char *path);
hansa_status hansa_sync_folder(const char *path);
/* Makes one name survive a power cut. */
hansa_status hansa_sync_name(const char *path);

#endif
