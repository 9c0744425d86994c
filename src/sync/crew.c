#include "sync/crew.h"

#include "core/error.h"
#include "runtime/pipeline.h"
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Waking a thread takes about as long as reading this much. */
enum { LEAST_SHARE = 1 << 20 };

typedef struct crew_run {
    sync_hand **idle;
    size_t next, count;
    sync_task *task;
    void *job;
} crew_run;

typedef struct crew_worker {
    sync_hand *hand;
    size_t item;
} crew_worker;

static hansa_status claim(void *job, void *argument, bool *finished) {
    crew_run *run = job;
    crew_worker *worker = argument;
    *finished = run->next == run->count;
    if (*finished)
        return HANSA_OK;
    if (!worker->hand) {
        if (!*run->idle)
            *run->idle = calloc(1, sizeof(sync_hand));
        if (!*run->idle)
            return FAIL_MEMORY("a thread's work");
        worker->hand = *run->idle;
        run->idle = &worker->hand->next;
        hansa_workspace_choose_kernels(&worker->hand->space);
    }
    worker->item = run->next++;
    return HANSA_OK;
}

static hansa_status process(void *job, void *argument) {
    const crew_run *run = job;
    const crew_worker *worker = argument;
    return run->task(run->job, worker->item, worker->hand);
}

hansa_status hansa_crew_run(hansa_context *context, sync_crew *crew, size_t count, size_t size,
                            sync_task *task, void *job) {
    static const pipeline_stages stages = {sizeof(crew_worker), .claim = claim, .process = process};
    crew_run run = {&crew->hands, 0, count, task, job};
    return count ? hansa_pipeline_run(context, min_u64(count, 1 + size / LEAST_SHARE), &stages, &run)
                 : HANSA_OK;
}

typedef struct roll_call {
    _Atomic(sync_hand *) next;
    void (*task)(void *job, sync_hand *hand);
    void *job;
} roll_call;

static void answer(void *argument) {
    roll_call *call = argument;
    for (sync_hand *hand = atomic_load(&call->next); hand; hand = atomic_load(&call->next))
        if (atomic_compare_exchange_strong(&call->next, &hand, hand->next))
            call->task(call->job, hand);
}

void hansa_crew_call_each(hansa_context *context, sync_crew *crew, void (*task)(void *job, sync_hand *hand),
                          void *job) {
    size_t count = 0;
    for (const sync_hand *hand = crew->hands; hand; hand = hand->next)
        count++;
    roll_call call = {crew->hands, task, job};
    hansa_context_run(context, count, answer, &call);
}

void hansa_crew_free(sync_crew *crew) {
    while (crew->hands) {
        sync_hand *hand = crew->hands;
        crew->hands = hand->next;
        hansa_workspace_free(&hand->space);
        buffer *buffers[] = {&hand->places, &hand->values, &hand->old_values,
                             &hand->bits,   &hand->span,   &hand->uncast};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            hansa_buffer_free(buffers[i]);
        free(hand);
    }
}
