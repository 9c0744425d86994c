/* An open compressed folder: each of its originals, and the file on the disk that gives it. */
#ifndef HANSA_FOLDER_ORIGINALS_H
#define HANSA_FOLDER_ORIGINALS_H

#include "folder/folder_plan.h"
#include "os/threads.h"

#include <hansa/folder.h>

typedef struct original {
    hansa_folder_entry entry;
    const tree_entry *stored;
    bool is_archived;
    char *link_text;
    hansa_folder_file *file; /* while it is open */
} original;

struct hansa_folder {
    path_call call;
    folder_plan plan; /* or, for a lone archive, the next two */
    path_text lone_path, lone_name;
    tree_entry lone;
    original *originals;
    size_t count;
    os_lock lock; /* for their `file` */
};

/* Finds a file's size, and fails if it could not be read as things stand. */
hansa_status hansa_measure_original(hansa_folder *folder, original *own);

#endif
