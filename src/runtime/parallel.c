#include "runtime/parallel.h"

#include "core/bytes.h"
#include "runtime/pool.h"
#include "simd/fence.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Waking a thread takes about as long as copying this much. */
enum { BATCH_SIZE = 512 << 10 };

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

bool hansa_parallel_run(hansa_context *context, parallel_loop loop) {
    shared_loop shared = {loop, loop.turn_size ? divide_up(BATCH_SIZE, loop.turn_size) : loop.turns, 0};
    hansa_context_run(context, loop.turns / shared.batch, take_batches, &shared);
    return atomic_load(&shared.next) > 0;
}
