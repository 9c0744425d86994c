/* The operands of a call on a GPU. */
#ifndef HANSA_GPU_OPERAND_H
#define HANSA_GPU_OPERAND_H

#include "core/view.h"
#include "gpu/driver.h"

/* The queue of a call that has not yet seen an operand. */
static inline gpu_queue queue_of(void *stream) {
    return (gpu_queue){-1, stream};
}

/* Checks that the memory is on the queue's device, or makes that the queue's device if it has none yet. */
hansa_status hansa_gpu_place(gpu_queue *queue, const void *memory, const char *name);

/* Imports a tensor on a GPU that has no gaps, and places it unless it is empty. */
hansa_status hansa_gpu_import(gpu_queue *queue, const hansa_tensor *tensor, const char *name,
                              tensor_view *view);

/* Kernels take only aligned memory, so other operands go through a copy. Fill in the first three fields. */
typedef struct staged_operand {
    uint8_t *data;
    size_t size;
    bool is_written;
    uint8_t *aligned; /* `data` itself, or the copy */
} staged_operand;

/* Copies the operand if it must, or if `always`. */
hansa_status hansa_gpu_stage(gpu_queue queue, staged_operand *operand, bool always);

/* Copies back what was written, unless `status` is a failure, and frees the copies. Returns the first
 * failure. */
hansa_status hansa_gpu_unstage(gpu_queue queue, const staged_operand *operands, size_t count,
                               hansa_status status);

#endif
