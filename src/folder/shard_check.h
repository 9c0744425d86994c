/* Holding an index of shards against the shards themselves. */
#ifndef HANSA_FOLDER_SHARD_CHECK_H
#define HANSA_FOLDER_SHARD_CHECK_H

#include "folder/shards.h"
#include "folder/survey.h"

static inline bool entry_is_index(const tree_entry *entry) {
    return entry->facts.kind == IS_FILE && hansa_has_index_name(entry->path);
}

/* Each shard must be there, plain or archived, and hold the tensors that the index gives it. */
hansa_status hansa_check_shards(survey *folder, const tree_entry *index, difference_fn *found, void *user);

/* The same for the index of a distributed checkpoint, whose shards need only be there. */
hansa_status hansa_check_checkpoint(survey *folder, const tree_entry *index, difference_fn *found,
                                    void *user);

#endif
