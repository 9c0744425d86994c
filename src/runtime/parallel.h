/* A loop of one or more turns that do not depend on each other. A long one is shared among threads. */
#ifndef HANSA_RUNTIME_PARALLEL_H
#define HANSA_RUNTIME_PARALLEL_H

#include <hansa/context.h>

/* Does the turns from `first` up to `end`. It may store past the cache, and needs no fence. */
typedef void loop_body(const void *job, uint64_t first, uint64_t end, uint8_t *scratch);

typedef struct parallel_loop {
    loop_body *body;
    const void *job;
    uint64_t turns;
    uint64_t turn_size;  /* about the bytes that one turn moves; 0 keeps all turns on the calling thread */
    size_t scratch_size; /* for each thread, aligned to a cache line */
} parallel_loop;

/* False, with no turn done, if no thread could get its scratch space. */
bool hansa_parallel_run(hansa_context *context, parallel_loop loop);

/* The same in the default floating-point environment, and with an error in place of false. */
hansa_status hansa_run_in_default_mode(hansa_context *context, parallel_loop loop);

#endif
