#include "runtime/pipeline.h"

#include "core/error.h"
#include "os/threads.h"
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#define NO_FAILURE UINT64_MAX

/* An item takes some 40 microseconds, about what it costs to wake a sleeping thread. So a thread that has to
 * wait first yields for about that long, and only then sleeps. */
enum { YIELDS_BEFORE_SLEEP = 200 };

typedef struct pipeline {
    const pipeline_stages *stages;
    void *job;

    os_lock claim_lock;
    uint64_t claimed;
    bool finished;

    os_lock lock;
    os_condition turn_passed;
    _Atomic uint64_t turn;
    _Atomic uint64_t failed_item;
    saved_error failure;
} pipeline;

static void record_failure(pipeline *line, uint64_t item, hansa_status status) {
    os_acquire(&line->lock);
    if (item < line->failed_item) {
        line->failed_item = item;
        hansa_save_error(status, &line->failure);
    }
    os_wake_all(&line->turn_passed);
    os_release(&line->lock);
}

static bool must_wait(pipeline *line, uint64_t item) {
    return line->turn != item && line->failed_item > item;
}

/* False if an earlier item failed. */
static bool await_turn(pipeline *line, uint64_t item) {
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && must_wait(line, item); i++)
        os_yield();
    if (must_wait(line, item)) {
        os_acquire(&line->lock);
        while (must_wait(line, item))
            os_wait(&line->turn_passed, &line->lock);
        os_release(&line->lock);
    }
    return line->turn == item;
}

static void pass_turn(pipeline *line) {
    os_acquire(&line->lock);
    line->turn++;
    os_wake_all(&line->turn_passed);
    os_release(&line->lock);
}

static bool claim(pipeline *line, void *worker, uint64_t *item) {
    bool locked = false;
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && !(locked = os_try_acquire(&line->claim_lock)); i++)
        os_yield();
    if (!locked)
        os_acquire(&line->claim_lock);
    if (line->failed_item != NO_FAILURE)
        line->finished = true;
    if (!line->finished) {
        *item = line->claimed++;
        hansa_status status =
            worker ? line->stages->claim(line->job, worker, &line->finished) : FAIL_MEMORY("a thread's work");
        if (status != HANSA_OK) {
            record_failure(line, *item, status);
            line->finished = true;
        }
    }
    bool claimed = !line->finished;
    os_release(&line->claim_lock);
    return claimed;
}

static hansa_status carry(pipeline *line, void *worker, uint64_t item) {
    const pipeline_stages *stages = line->stages;
    TRY(stages->process(line->job, worker));
    if (!stages->commit || !await_turn(line, item))
        return HANSA_OK;
    TRY(stages->commit(line->job, worker));
    pass_turn(line);
    if (stages->deliver)
        stages->deliver(line->job, worker);
    return HANSA_OK;
}

static void work(void *argument) {
    pipeline *line = argument;
    void *worker = calloc(1, line->stages->worker_size);
    for (uint64_t item = 0; claim(line, worker, &item);) {
        hansa_status status = carry(line, worker, item);
        if (status != HANSA_OK)
            record_failure(line, item, status);
    }
    if (worker && line->stages->release)
        line->stages->release(worker);
    free(worker);
}

hansa_status hansa_pipeline_run(hansa_context *context, uint64_t most_threads, const pipeline_stages *stages,
                                void *job) {
    pipeline line = {
        .stages = stages,
        .job = job,
        .claim_lock = OS_LOCK_INIT,
        .lock = OS_LOCK_INIT,
        .turn_passed = OS_CONDITION_INIT,
        .failed_item = NO_FAILURE,
    };
    hansa_context_run(context, most_threads, work, &line);
    os_destroy_condition(&line.turn_passed);
    os_destroy_lock(&line.lock);
    os_destroy_lock(&line.claim_lock);
    return line.failure.status == HANSA_OK ? HANSA_OK : hansa_restore_error(&line.failure);
}
