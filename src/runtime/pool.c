#include "runtime/pool.h"

#include <pthread.h>
#include <signal.h>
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
    pthread_mutex_t lock;
    pthread_cond_t job_posted;
    pthread_cond_t helper_left;
    pool_job *jobs;
    bool stopping;
    int thread_count;
    pthread_t threads[HANSA_MAX_THREADS];
};

/* Forks since the first pool. It changes only in a new child, which has one thread. */
static unsigned generation;

static void count_fork(void) {
    generation++;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

thread_pool *hansa_pool_create(void) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_forks);
    thread_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->generation = generation;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->job_posted, NULL);
    pthread_cond_init(&pool->helper_left, NULL);
    return pool;
}

bool hansa_pool_is_inherited(const thread_pool *pool) {
    return pool->generation != generation;
}

void hansa_pool_destroy(thread_pool *pool) {
    if (pool && !hansa_pool_is_inherited(pool)) {
        pthread_mutex_lock(&pool->lock);
        pool->stopping = true;
        pthread_cond_broadcast(&pool->job_posted);
        pthread_mutex_unlock(&pool->lock);
        for (int i = 0; i < pool->thread_count; i++)
            pthread_join(pool->threads[i], NULL);
        pthread_cond_destroy(&pool->helper_left);
        pthread_cond_destroy(&pool->job_posted);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

static void *help(void *argument) {
    thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        pool_job *job = pool->jobs;
        while (job && !job->wanted)
            job = job->next;
        if (!job) {
            pthread_cond_wait(&pool->job_posted, &pool->lock);
            continue;
        }
        job->wanted--;
        job->running++;
        pthread_mutex_unlock(&pool->lock);
        job->task(job->argument);
        pthread_mutex_lock(&pool->lock);
        job->wanted = 0;
        if (--job->running == 0)
            pthread_cond_broadcast(&pool->helper_left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* A thread that cannot be started only makes the job slower. */
static void start_threads(thread_pool *pool, int count) {
    /* The host program's handlers must run on its own threads; only faults belong to ours. */
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    while (pool->thread_count < count &&
           pthread_create(&pool->threads[pool->thread_count], NULL, help, pool) == 0)
        pool->thread_count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void hansa_pool_run(thread_pool *pool, int helpers, pool_task *task, void *argument) {
    pthread_mutex_lock(&pool->lock);
    if (pool->thread_count < helpers)
        start_threads(pool, helpers);
    pool_job job = {.task = task, .argument = argument, .wanted = helpers, .next = pool->jobs};
    pool->jobs = &job;
    for (int i = 0; i < helpers; i++)
        pthread_cond_signal(&pool->job_posted);
    pthread_mutex_unlock(&pool->lock);

    task(argument);

    pthread_mutex_lock(&pool->lock);
    pool_job **link = &pool->jobs;
    while (*link != &job)
        link = &(*link)->next;
    *link = job.next;
    while (job.running)
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
