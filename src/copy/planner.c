#include "copy/planner.h"

#include "copy/bits.h"
#include "copy/staged.h"

#include <assert.h>

/* Below this, planning tiles takes longer than the copy. */
enum { SMALL_COUNT = 64 };

/* Only the last index of such an axis leaves a trace. */
static void drop_overwritten_axes(index_space *space) {
    for (int number = 0; number < space->rank; number++) {
        axis *along = &space->axes[number];
        if (along->steps[TO] == 0) {
            space->starts[FROM] += (along->length - 1) * along->steps[FROM];
            along->length = 1;
        }
    }
    hansa_space_merge(space);
}

static bool cast_to_bytes(const copy_job *job, unit_copy *copy) {
    const index_space *space = &job->space;
    int64_t all = job->to_bits | job->from_bits | space->starts[TO] | space->starts[FROM];
    copy->to = job->to;
    copy->from = job->from;
    copy->width = (size_t)job->to_bits / 8;
    copy->streams = false;
    copy->space.rank = space->rank;
    for (int operand = 0; operand < MAX_OPERANDS; operand++)
        copy->space.starts[operand] = space->starts[operand] / 8;
    for (int number = 0; number < space->rank; number++) {
        const axis *along = &space->axes[number];
        all |= along->steps[TO] | along->steps[FROM];
        copy->space.axes[number] = (axis){along->length, {along->steps[TO] / 8, along->steps[FROM] / 8}};
    }
    return all % 8 == 0;
}

/* Does at once what cannot be tiled or is not worth it, and returns 0. Otherwise returns the size in bytes.
 */
static uint64_t simplify(copy_job *job, unit_copy *copy) {
    assert(job->to_bits > 0 && job->from_bits > 0);
    assert(job->space.rank >= 0 && job->space.rank <= HANSA_MAX_RANK);
    drop_overwritten_axes(&job->space);
    bool keeps_order = hansa_space_may_revisit(&job->space);
    if (!keeps_order)
        hansa_space_sort(&job->space);
    if (job->to_bits == job->from_bits)
        job->to_bits = job->from_bits = hansa_space_fold_run(&job->space, job->to_bits);
    if (!cast_to_bytes(job, copy)) {
        hansa_copy_bits(job);
        return 0;
    }
    uint64_t count = 1;
    for (int number = 0; number < copy->space.rank; number++)
        count *= (uint64_t)copy->space.axes[number].length;
    if (!keeps_order && (count > SMALL_COUNT || copy->width > COPY_VECTOR))
        return count * copy->width;
    hansa_copy_in_order(copy);
    return 0;
}

void hansa_copy_run(hansa_context *context, copy_job *job) {
    unit_copy copy;
    uint64_t size = simplify(job, &copy);
    copy.streams = outgrows_cache(size);
    if (!size || (copy.streams && hansa_copy_staged(context, &copy)))
        return;
    direct_plan plan;
    hansa_direct_plan(&plan, &copy);
    hansa_parallel_run(context, (parallel_loop){hansa_direct_tiles, &plan, plan.tiles.count,
                                                (uint64_t)plan.tiles.volume * copy.width, 0});
}

void hansa_copy_run_here(copy_job *job) {
    unit_copy copy;
    if (simplify(job, &copy))
        hansa_copy_directly(&copy);
}
