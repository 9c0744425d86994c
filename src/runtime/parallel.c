#include "runtime/parallel.h"

#include "core/bytes.h"
#include "core/error.h"
#include "os/float_mode.h"
#include "runtime/pool.h"
#include "simd/fence.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Waking a thread takes about as long as copying this much. */
enum { BATCH_SIZE = 512 << 10 };

/* Lent threads are taken to be awake already, as OpenMP's are between one operator and the next. */
enum { LEAST_LENT_BATCH_SIZE = 64 << 10, BATCHES_PER_THREAD = 4 };

typedef struct shared_loop {
    parallel_loop loop;
    uint64_t batch;
    atomic_uint_fast64_t next;
} shared_loop;

static void take_batches(void *argument) {
    shared_loop *shared = argument;
    const parallel_loop *loop = &shared->loop;
    uint8_t *memory = loop->scratch_size ? malloc(loop->scratch_size + CACHE_LINE) : NULL;
    if (loop->scratch_size && !memory)
        return;
    uint8_t *scratch = memory ? memory + -(uintptr_t)memory % CACHE_LINE : NULL;
    for (uint64_t first; (first = atomic_fetch_add(&shared->next, shared->batch)) < loop->turns;)
        loop->body(loop->job, first, min_u64(first + shared->batch, loop->turns), scratch);
    stream_fence();
    free(memory);
}

static uint64_t batch_for(hansa_context *context, const parallel_loop *loop) {
    if (!loop->turn_size)
        return loop->turns;
    uint64_t usual = divide_up(BATCH_SIZE, loop->turn_size);
    if (!hansa_context_is_lent_threads(context))
        return usual;
    uint64_t share = loop->turns / BATCHES_PER_THREAD / (uint64_t)hansa_get_num_threads(context);
    return min_u64(usual, max_u64(share, divide_up(LEAST_LENT_BATCH_SIZE, loop->turn_size)));
}

bool hansa_parallel_run(hansa_context *context, parallel_loop loop) {
    shared_loop shared = {loop, batch_for(context, &loop), 0};
    hansa_context_run(context, loop.turns / shared.batch, take_batches, &shared);
    return atomic_load(&shared.next) > 0;
}

static void run_turns_in_default_mode(const void *job, uint64_t first, uint64_t end, uint8_t *scratch) {
    const parallel_loop *loop = job;
    os_float_mode callers;
    os_use_default_floats(&callers);
    loop->body(loop->job, first, end, scratch);
    os_restore_floats(&callers);
}

hansa_status hansa_run_in_default_mode(hansa_context *context, parallel_loop loop) {
    parallel_loop outer = {run_turns_in_default_mode, &loop, loop.turns, loop.turn_size, loop.scratch_size};
    return hansa_parallel_run(context, outer) ? HANSA_OK : FAIL_MEMORY("a thread's work");
}
