#include "gpu/operand.h"

#include "core/error.h"
#include "gpu/vectors.h"

#include <hansa/cuda.h>

hansa_status hansa_cuda_check(int device) {
    return hansa_gpu_open(device);
}

hansa_status hansa_gpu_place(gpu_queue *queue, const void *memory, const char *name) {
    int device = 0;
    hansa_status status = hansa_gpu_locate(memory, &device);
    if (status == HANSA_ERROR_INVALID_ARGUMENT)
        return FAIL(status, "%s: %s", name, hansa_last_error());
    TRY(status);
    if (queue->device >= 0 && queue->device != device)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is on GPU %d, but the operands before it are on GPU %d",
                    name, device, queue->device);
    queue->device = device;
    return HANSA_OK;
}

hansa_status hansa_gpu_import(gpu_queue *queue, const hansa_tensor *tensor, const char *name,
                              tensor_view *view) {
    TRY(hansa_view_import_on(HANSA_DEVICE_CUDA, tensor, name, view));
    if (!view_is_flat(view))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "%s must be contiguous and start on a byte, since it is on a GPU", name);
    return view->count ? hansa_gpu_place(queue, view_first_byte(view), name) : HANSA_OK;
}

hansa_status hansa_gpu_stage(gpu_queue queue, staged_operand *operand, bool always) {
    operand->aligned = operand->data;
    if (!operand->size || (!always && (uintptr_t)operand->data % sizeof(vec16) == 0))
        return HANSA_OK;
    TRY(hansa_gpu_allocate(queue, operand->size, &operand->aligned));
    /* An output too, since a kernel may leave parts of it alone. */
    return hansa_gpu_copy(queue, operand->aligned, operand->data, operand->size);
}

hansa_status hansa_gpu_unstage(gpu_queue queue, const staged_operand *operands, size_t count,
                               hansa_status status) {
    for (const staged_operand *operand = operands; operand < operands + count; operand++) {
        if (operand->aligned == operand->data)
            continue;
        if (status == HANSA_OK && operand->is_written)
            status = hansa_gpu_copy(queue, operand->data, operand->aligned, operand->size);
        hansa_gpu_free(queue, operand->aligned);
    }
    return status;
}
