/* The parts of a transaction's commit. A request to cancel waits while they run. */
#ifndef HANSA_FOLDER_COMMIT_H
#define HANSA_FOLDER_COMMIT_H

#include "folder/coverage.h"
#include "folder/transaction.h"

hansa_status hansa_commit_held(transaction *change);

/* All of the commit, for a transaction that swaps its folder. */
hansa_status hansa_swap_folder(transaction *change);

/* Puts the staged files into the folder that exists, in place of the displaced ones: all of them, or none. */
hansa_status hansa_merge(transaction *change);

/* Whether a file may have been written to although its times say otherwise. */
static inline bool may_hide_writes(const char *path, const file_facts *facts) {
    return hansa_os->stamps_lag && facts->kind == IS_FILE && hansa_os->is_being_written(path);
}

hansa_status hansa_move_into_place(const char *staged, const char *final, bool is_folder);

/* A folder that shows the result of a merge under the target's name, while the target itself is changed under
 * another. */
typedef struct stand_in {
    path_text path;   /* "" if there is none; after the swap it names the target's own folder */
    path_text target; /* resolved */
    item_list made;
} stand_in;

/* Leaves the path empty where the file system cannot do it. End it whatever the result. */
hansa_status hansa_stand_in_begin(const transaction *change, stand_in *shown);
hansa_status hansa_stand_in_end(stand_in *shown, hansa_status status);

/* What a transaction has taken out of the manifests above it, so that they are true at every moment. */
typedef struct unlisting {
    item_list files; /* by resolved path, as they were */
    coverage cover;
} unlisting;

/* The second must follow whatever the result. It lists again what is still there, and the file that has taken
 * a listed one's place. */
hansa_status hansa_unlist(const transaction *change, unlisting *taken);
hansa_status hansa_relist(const transaction *change, unlisting *taken, hansa_status status);

#endif
