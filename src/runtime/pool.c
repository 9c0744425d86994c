#include "runtime/pool.h"

#include "os/threads.h"

#include <stdlib.h>

typedef struct pool_job {
    pool_task *task;
    void *argument;
    int wanted; /* helpers that may still join */
    int running;
    struct pool_job *next;
} pool_job;

struct thread_pool {
    unsigned generation;
    os_lock lock;
    os_condition job_posted;
    os_condition helper_left;
    pool_job *jobs;
    bool stopping;
    int thread_count;
    os_thread threads[HANSA_MAX_THREADS];
};

/* Forks since the first pool. It changes only in a new child, which has one thread. */
static unsigned generation;

static void count_fork(void) {
    generation++;
}

static void watch_forks(void) {
    os_watch_forks(NULL, NULL, count_fork);
}

thread_pool *hansa_pool_create(void) {
    static os_once watching = OS_ONCE_INIT;
    os_run_once(&watching, watch_forks);
    thread_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->generation = generation;
    pool->lock = (os_lock)OS_LOCK_INIT;
    pool->job_posted = (os_condition)OS_CONDITION_INIT;
    pool->helper_left = (os_condition)OS_CONDITION_INIT;
    return pool;
}

bool hansa_pool_is_inherited(const thread_pool *pool) {
    return pool->generation != generation;
}

void hansa_pool_destroy(thread_pool *pool) {
    if (pool && !hansa_pool_is_inherited(pool)) {
        os_acquire(&pool->lock);
        pool->stopping = true;
        os_wake_all(&pool->job_posted);
        os_release(&pool->lock);
        for (int i = 0; i < pool->thread_count; i++)
            os_join(pool->threads[i]);
        os_destroy_condition(&pool->helper_left);
        os_destroy_condition(&pool->job_posted);
        os_destroy_lock(&pool->lock);
    }
    free(pool);
}

static void *help(void *argument) {
    thread_pool *pool = argument;
    os_acquire(&pool->lock);
    while (!pool->stopping) {
        pool_job *job = pool->jobs;
        while (job && !job->wanted)
            job = job->next;
        if (!job) {
            os_wait(&pool->job_posted, &pool->lock);
            continue;
        }
        job->wanted--;
        job->running++;
        os_release(&pool->lock);
        job->task(job->argument);
        os_acquire(&pool->lock);
        job->wanted = 0;
        if (--job->running == 0)
            os_wake_all(&pool->helper_left);
    }
    os_release(&pool->lock);
    return NULL;
}

/* A thread that cannot be started only makes the job slower. */
static void start_threads(thread_pool *pool, int count) {
    while (pool->thread_count < count && hansa_start_thread(&pool->threads[pool->thread_count], help, pool))
        pool->thread_count++;
}

void hansa_pool_run(thread_pool *pool, int helpers, pool_task *task, void *argument) {
    os_acquire(&pool->lock);
    if (pool->thread_count < helpers)
        start_threads(pool, helpers);
    pool_job job = {.task = task, .argument = argument, .wanted = helpers, .next = pool->jobs};
    pool->jobs = &job;
    for (int i = 0; i < helpers; i++)
        os_wake_one(&pool->job_posted);
    os_release(&pool->lock);

    task(argument);

    os_acquire(&pool->lock);
    pool_job **link = &pool->jobs;
    while (*link != &job)
        link = &(*link)->next;
    *link = job.next;
    while (job.running)
        os_wait(&pool->helper_left, &pool->lock);
    os_release(&pool->lock);
}
