/* Runs an operator that maps elements one to one, over views with any strides, overlap and packing. */
#ifndef HANSA_COPY_ELEMENTWISE_H
#define HANSA_COPY_ELEMENTWISE_H

#include "copy/axes.h"

#include <hansa/context.h>

enum { MAX_INPUTS = MAX_OPERANDS - 1 };

/* Works on `count` elements that start on a byte and have no gaps. An input may be the output itself. If
 * `streams` is set, `out` is aligned to a cache line and may be stored past the cache. Spare bits of a last
 * byte may be overwritten. */
typedef void span_kernel(const void *job, uint8_t *out, const uint8_t *const *inputs, size_t count,
                         bool streams);

typedef struct elementwise {
    span_kernel *kernel;
    const void *job;
    const tensor_view *out;
    tensor_view *inputs[MAX_INPUTS]; /* of out's shape, then NULL; the views may be changed */
} elementwise;

/* Allocates only where operands are strided or overlap, and fails before it writes. */
hansa_status hansa_elementwise_run(hansa_context *context, const elementwise *operation);

#endif
