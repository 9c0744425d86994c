/* Threads and instruction sets. Neither ever changes a result, except for the last bits of hansa_linear(). */
#ifndef HANSA_CONTEXT_H
#define HANSA_CONTEXT_H

#include <hansa/status.h>

HANSA_BEGIN_DECLS

#define HANSA_MAX_THREADS 1024

/* A pool of threads, which start when first needed and sleep when idle. Any number of callers may share one:
 * each works on its own job, and the pool's threads help. NULL always stands for the default context. */
typedef struct hansa_context hansa_context;

/* `threads` is as for hansa_set_num_threads(). */
HANSA_API hansa_status hansa_context_create(int threads, hansa_context **context);

/* Calls task(argument) on the calling thread, and on any number of others at the same time. Returns when all
 * those calls have. An OpenMP parallel region does just that. */
typedef void hansa_thread_lender(void *user, void (*task)(void *argument), void *argument);

/* A context that starts no threads, and runs on those of the program's own pool. Two pools would compete for
 * the cores, since most keep their idle threads spinning. At most `threads` of them take part in a call. */
HANSA_API hansa_status hansa_context_create_with_lender(int threads, hansa_thread_lender *lender, void *user,
                                                        hansa_context **context);

/* Stops the threads. No call may be using the context. Accepts NULL. */
HANSA_API void hansa_context_destroy(hansa_context *context);

/* Sets how many threads one call may use, the caller's included. 0 means the default: the environment's
 * HANSA_THREADS, or else the cores that affinity and cgroup quota leave to this process. */
HANSA_API hansa_status hansa_set_num_threads(hansa_context *context, int threads);

HANSA_API int hansa_get_num_threads(hansa_context *context);

/* The kernels in use: from the narrowest up, "scalar", "neon", "avx2" or "avx512"; later versions may add
 * more. The environment's HANSA_ISA caps them. It is read once, and any other value is ignored. */
HANSA_API const char *hansa_isa(void);

HANSA_END_DECLS

#endif
