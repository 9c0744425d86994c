/* Sharing pieces among threads whose memory outlasts the job, so that a piece can be done again, or undone,
 * with no allocation that could fail. */
#ifndef HANSA_SYNC_CREW_H
#define HANSA_SYNC_CREW_H

#include "codec/workspace.h"

#include <hansa/context.h>

typedef struct sync_hand {
    codec_workspace space;
    buffer places;
    buffer values;
    buffer old_values;
    buffer bits;
    buffer span;
    buffer uncast;
    struct sync_hand *next;
} sync_hand;

/* Zero it to begin. */
typedef struct sync_crew {
    sync_hand *hands;
} sync_crew;

typedef hansa_status sync_task(void *job, size_t item, sync_hand *hand);

/* Does items 0 to `count` - 1, which span about `size` bytes in all. It stops soon after a failure, and
 * reports the earliest. */
hansa_status hansa_crew_run(hansa_context *context, sync_crew *crew, size_t count, size_t size,
                            sync_task *task, void *job);

/* Calls `task` once for each hand, on several threads. */
void hansa_crew_call_each(hansa_context *context, sync_crew *crew, void (*task)(void *job, sync_hand *hand),
                          void *job);

void hansa_crew_free(sync_crew *crew);

#endif
