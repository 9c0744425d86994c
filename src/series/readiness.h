/* Whether a checkpoint may be taken. */
#ifndef HANSA_SERIES_READINESS_H
#define HANSA_SERIES_READINESS_H

#include "folder/checkpoints.h"

/* Why it can never be stored as it is; or NULL. */
const char *hansa_find_obstacle(const checkpoint *own);

/* Gives a sign that it is still being written, or NULL. `previous` may be NULL. If the checkpoint
 * `is_latest`, it should have all the files of that one. */
hansa_status hansa_find_sign_of_work(const path_call *call, const checkpoint *own, const checkpoint *previous,
                                     bool is_latest, const char **sign);

/* Waits until it has been unchanged for a moment, as far as its survey knows. */
void hansa_await_quiet(const checkpoint *own);

/* For a file that was written beside its own archive. It fails unless the archive may go: that holds the
 * same, or the file was saved over it later. */
hansa_status hansa_check_supersedes(path_call *call, const char *plain, const char *archive);

/* The plain file that has been written beside an archive of a checkpoint's folder; or NULL. */
const tree_entry *hansa_find_resaved(const tree *found, const tree_entry *archive);

#endif
