#include "probes.h"

#include "hash/hash_warp.h"

DEVICE void relay_vectors(const relay_job *job, relay_memory *shared) {
    unsigned own = thread_number();
    flaw planted = job->planted;
    if (!own && planted != UNSET_SHARED_MEMORY)
        shared->zero = 0;
    copy16_async(&shared->stops[0][own],
                 (uint8_t *)&job->vectors[own] + (planted == MISALIGNED_LOAD ? 8 : 0));
    group_copies();
    await_copies(planted == EARLY_READ_OF_COPY);
    if (planted != NO_BLOCK_BARRIER && (planted != DIVERGENT_WARPS || warp_number()))
        block_barrier();
    store16(&shared->stops[1][own], load16(&shared->stops[0][own ^ WARP_LANES]));
    if (planted != NO_WARP_BARRIER && (planted != DIVERGENT_LANES || lane_number()))
        warp_barrier();
    vec16 vector = load16(&shared->stops[1][own ^ 1]);
    await_copies(false);
    block_barrier();
    vector.words[0] += shared->zero;
    store16(&job->vectors[own ^ WARP_LANES ^ 1], vector);
}

GPU_KERNEL(relay, PROBE_THREADS, 1, relay_job, relay_memory, relay_vectors(job, shared))

DEVICE void hash_data(const hash_job *job, hash_secret *shared) {
    if (!thread_number())
        *shared = job->secret;
    warp_barrier();
    job->result[lane_number()] = warp_hash(shared, job->data, job->size, job->seed);
}

GPU_KERNEL(hash, WARP_LANES, 1, hash_job, hash_secret, hash_data(job, shared))
