/* Parallel work on a sequence of items whose results must come out in order.
 *
 * Each thread carries one item through all the stages, so the item stays in that core's cache and memory is
 * bounded by the thread count. The failure reported is that of the earliest item, whatever the timing.
 */
#ifndef HANSA_RUNTIME_PIPELINE_H
#define HANSA_RUNTIME_PIPELINE_H

#include <hansa/context.h>

typedef hansa_status pipeline_stage(void *job, void *worker);

typedef struct pipeline_stages {
    size_t worker_size; /* each thread gets a worker of this size, zeroed */

    /* One thread at a time: takes the next item, or sets *finished. */
    hansa_status (*claim)(void *job, void *worker, bool *finished);
    /* In parallel. */
    pipeline_stage *process;
    /* One thread at a time, in the order of the claims, and only while nothing has failed. May be NULL. */
    pipeline_stage *commit;
    /* In parallel, after a commit. May be NULL. */
    void (*deliver)(void *job, void *worker);
    /* Frees what the worker holds. May be NULL. */
    void (*release)(void *worker);
} pipeline_stages;

hansa_status hansa_pipeline_run(hansa_context *context, uint64_t most_threads, const pipeline_stages *stages,
                                void *job);

#endif
