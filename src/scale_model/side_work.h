/* For the ladder's vector kernels. */
#ifndef HANSA_SCALE_MODEL_SIDE_WORK_H
#define HANSA_SCALE_MODEL_SIDE_WORK_H

#include "scale_model/ladder.h"
#include "simd/vector.h"

ALWAYS_INLINE void fetch_on_the_side(line_fetch *fetch) {
    uintptr_t next = fetch->next;
    for (fetch->next += fetch->lines_per_step * CACHE_LINE; next != fetch->next; next += CACHE_LINE)
        __builtin_prefetch((const void *)next, 0, 2);
}

/* To be called four times a step. In one burst, the stores would hold up the kernel's own, which costs
 * float32 6% on Zen 5. */
ALWAYS_INLINE void copy_on_the_side(side_work *work) {
    size_t size = min_u64(work->copy_per_step / 4, (uintptr_t)work->end - (uintptr_t)work->to);
    for (; size; size -= CACHE_LINE, work->to += CACHE_LINE, work->from += CACHE_LINE)
        vec_stream_line(work->to, work->from);
}

#endif
