/* Matching a receiver's tensors with the entries of a message. */
#ifndef HANSA_SYNC_TARGETS_H
#define HANSA_SYNC_TARGETS_H

#include "sync/ties.h"

#include <stdatomic.h>

/* Memory that is patched once, under however many names. */
typedef struct sync_target {
    const named_view *given;
    const message_entry *entry;
    _Atomic uint64_t hash_before;
    _Atomic uint64_t hash_after;
    atomic_size_t pieces_left;
} sync_target;

typedef struct sync_targets {
    named_views given;
    size_t count;
    sync_target *targets;
    const sync_target **by_entry;
} sync_targets;

/* Free the result whatever the status. */
hansa_status hansa_sync_match(const hansa_sync_message *message, const hansa_text *names,
                              const hansa_tensor *const *tensors, size_t count, sync_targets *result);
void hansa_sync_targets_free(sync_targets *targets);

#endif
