/* The one place where a strided copy becomes calls to kernels. */
#ifndef HANSA_COPY_PLANNER_H
#define HANSA_COPY_PLANNER_H

#include "copy/axes.h"

#include <hansa/context.h>

typedef struct copy_job {
    uint8_t *to;
    const uint8_t *from; /* shares no memory with `to` */
    /* An element's size. The two differ only between a packed tensor and an unpacked one. */
    int64_t to_bits, from_bits;
    index_space space; /* in bits; not empty */
} copy_job;

/* Both use the job up. Where elements are written twice, the one with the later index stays. */
void hansa_copy_run(hansa_context *context, copy_job *job);

/* For a part of some larger work: it stays on this thread, and leaves its output in the cache. */
void hansa_copy_run_here(copy_job *job);

#endif
