/* Runs a GPU kernel on the CPU, with a coroutine for each of a block's threads.
 *
 * A lane runs until it must meet others. Blocks, warps and lanes take their turns in orders that keep
 * changing, and shared memory starts with noise, so a missing barrier gives wrong results. Under
 * ThreadSanitizer each lane is a thread that only barriers order, so it is reported even if the results are
 * right. */
#ifndef HANSA_TESTS_GPU_LANES_H
#define HANSA_TESTS_GPU_LANES_H

#include "gpu/vectors.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct emulated_kernel {
    const char *file, *name;
    void (*run)(const void *job, void *shared);
    unsigned threads;
    size_t job_size, shared_size;
} emulated_kernel;

void add_kernel(emulated_kernel kernel);

/* NULL if there is none. */
const emulated_kernel *find_kernel(const char *name);

/* Returns NULL, or the rule that the kernel broke. One kernel runs at a time. */
const char *run_kernel(const emulated_kernel *kernel, unsigned blocks, const void *job);

/* ---- For a lane ---- */

extern struct running_lane { unsigned thread, block, blocks; } running;

typedef enum meeting_kind { WARP_EXCHANGE, WARP_BARRIER, BLOCK_BARRIER, KERNEL_END } meeting_kind;

/* It lasts until the lane's next meeting. */
typedef struct meeting {
    uint32_t values[WARP_LANES];
    uint32_t ballot, sum, block_sum;
} meeting;

const meeting *meet(meeting_kind kind, int line, uint32_t value);

bool is_shared_memory(const void *address);

/* Ends the kernel. */
_Noreturn void lane_fault(const char *rule);

typedef struct pending_copy {
    void *to;
    const void *from;
    unsigned group;
} pending_copy;

void start_copy(void *to, const void *from);
void group_copies(void);

/* False if no copy that must have arrived is left. */
bool take_due_copy(bool but_last_group, pending_copy *copy);

#endif
