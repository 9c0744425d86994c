#include "core/bytes.h"
#include "core/error.h"
#include "os/cores.h"
#include "os/threads.h"
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

/* It has no lock, because a fork may come at any moment. */
struct hansa_context {
    atomic_int threads; /* 0 until the default is first needed */
    _Atomic(thread_pool *) pool;
    hansa_thread_lender *lender; /* or NULL */
    void *lender_user;
};

static hansa_context default_context;

static hansa_context *or_default(hansa_context *context) {
    return context ? context : &default_context;
}

static int default_threads(void) {
    const char *text = getenv("HANSA_THREADS");
    char *end = NULL;
    long threads = text ? strtol(text, &end, 10) : 0;
    if (threads < 1 || *end)
        threads = hansa_usable_cores();
    return (int)min_u64((uint64_t)threads, HANSA_MAX_THREADS);
}

hansa_status hansa_set_num_threads(hansa_context *context, int threads) {
    if (threads < 0 || threads > HANSA_MAX_THREADS)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the thread count is %d, and must be 0 to %d", threads,
                    HANSA_MAX_THREADS);
    atomic_store(&or_default(context)->threads, threads);
    return HANSA_OK;
}

int hansa_get_num_threads(hansa_context *context) {
    atomic_int *threads = &or_default(context)->threads;
    int current = atomic_load(threads);
    if (current)
        return current;
    int found = default_threads();
    return atomic_compare_exchange_strong(threads, &current, found) ? found : current;
}

hansa_status hansa_context_create(int threads, hansa_context **context) {
    REQUIRE_POINTER(context);
    *context = calloc(1, sizeof **context);
    if (!*context)
        return FAIL_MEMORY("a context");
    hansa_status status = hansa_set_num_threads(*context, threads);
    if (status != HANSA_OK) {
        free(*context);
        *context = NULL;
    }
    return status;
}

hansa_status hansa_context_create_with_lender(int threads, hansa_thread_lender *lender, void *user,
                                              hansa_context **context) {
    REQUIRE_POINTER(context);
    *context = NULL;
    REQUIRE_POINTER(lender);
    TRY(hansa_context_create(threads, context));
    (*context)->lender = lender;
    (*context)->lender_user = user;
    return HANSA_OK;
}

bool hansa_context_is_lent_threads(const hansa_context *context) {
    return context && context->lender;
}

void hansa_context_destroy(hansa_context *context) {
    if (context)
        hansa_pool_destroy(atomic_load(&context->pool));
    free(context);
}

static thread_pool *living_pool(hansa_context *context) {
    thread_pool *current = atomic_load(&context->pool);
    if (current && !hansa_pool_is_inherited(current))
        return current;
    /* An inherited pool is not freed: another thread may be making the test above. */
    thread_pool *fresh = hansa_pool_create();
    if (!fresh || atomic_compare_exchange_strong(&context->pool, &current, fresh))
        return fresh;
    hansa_pool_destroy(fresh);
    return current;
}

typedef struct lent_job {
    pool_task *task;
    void *argument;
    os_thread caller;
    atomic_int seats; /* for other threads */
} lent_job;

static void take_seat(void *argument) {
    lent_job *job = argument;
    if (os_is_this_thread(job->caller) || atomic_fetch_sub(&job->seats, 1) > 0)
        job->task(job->argument);
}

void hansa_context_run(hansa_context *context, uint64_t most_threads, pool_task *task, void *argument) {
    int threads = most_threads > 1 ? (int)min_u64(most_threads, (uint64_t)hansa_get_num_threads(context)) : 1;
    if (threads > 1 && hansa_context_is_lent_threads(context)) {
        lent_job job = {task, argument, os_this_thread(), threads - 1};
        context->lender(context->lender_user, take_seat, &job);
        return;
    }
    thread_pool *pool = threads > 1 ? living_pool(or_default(context)) : NULL;
    if (pool)
        hansa_pool_run(pool, threads - 1, task, argument);
    else
        task(argument);
}
