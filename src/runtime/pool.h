/* Threads that help callers with their jobs. */
#ifndef HANSA_RUNTIME_POOL_H
#define HANSA_RUNTIME_POOL_H

#include <hansa/context.h>

typedef struct thread_pool thread_pool;

/* Takes pieces of a job until none is left. It must finish the job even if it is the only one to run. */
typedef void pool_task(void *argument);

/* NULL if memory is short. */
thread_pool *hansa_pool_create(void);
void hansa_pool_destroy(thread_pool *pool);

/* Whether the pool came from a parent process. Its threads do not exist here and its lock may be held for
 * ever, so it can only be abandoned. */
bool hansa_pool_is_inherited(const thread_pool *pool);

/* Runs the task on the calling thread, and on up to `helpers` others as they come free. Returns when all of
 * them have. A caller therefore never waits for another caller's job. */
void hansa_pool_run(thread_pool *pool, int helpers, pool_task *task, void *argument);

/* The same on a context, with at most `most_threads` in all. */
void hansa_context_run(hansa_context *context, uint64_t most_threads, pool_task *task, void *argument);

bool hansa_context_is_lent_threads(const hansa_context *context);

#endif
