/* The files of a folder that have not been fetched yet, and which of them are needed. */
#ifndef HANSA_FOLDER_ABSENT_H
#define HANSA_FOLDER_ABSENT_H

#include "folder/items.h"

/* Set the first two, and zero the rest. */
typedef struct absent_files {
    const char *const *paths; /* resolved */
    size_t count;
    item_list wanted;
} absent_files;

static inline bool wants_any(const absent_files *absent) {
    return item_count(&absent->wanted) > 0;
}

/* Those that may list a file of the folder, which is resolved. */
hansa_status hansa_want_manifests(absent_files *absent, const char *folder);

/* Wants the file if it is absent, and otherwise any absent archive that it borrows from. */
hansa_status hansa_want_file(const path_call *call, absent_files *absent, const char *path);

#endif
