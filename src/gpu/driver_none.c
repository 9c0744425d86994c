/* The driver of a build without CUDA. */
#include "gpu/driver.h"

#include "core/error.h"

static hansa_status refuse(void) {
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "Hansa was built without CUDA; build it with -DHANSA_CUDA=ON, or set "
                "HANSA_CUDA=ON in pip's environment");
}

hansa_status hansa_gpu_open(int device) {
    return (void)device, refuse();
}

hansa_status hansa_gpu_locate(const void *address, int *device) {
    return (void)address, (void)device, refuse();
}

hansa_status hansa_gpu_allocate(gpu_queue queue, size_t size, uint8_t **memory) {
    return (void)queue, (void)size, (void)memory, refuse();
}

void hansa_gpu_free(gpu_queue queue, uint8_t *memory) {
    (void)queue, (void)memory;
}

hansa_status hansa_gpu_new_queue(int device, gpu_queue *queue) {
    return (void)device, (void)queue, refuse();
}

hansa_status hansa_gpu_new_pinned(int device, size_t size, uint8_t **memory) {
    return (void)device, (void)size, (void)memory, refuse();
}

hansa_status hansa_gpu_copy(gpu_queue queue, void *to, const void *from, size_t size) {
    return (void)queue, (void)to, (void)from, (void)size, refuse();
}

hansa_status hansa_gpu_zero(gpu_queue queue, void *memory, size_t size) {
    return (void)queue, (void)memory, (void)size, refuse();
}

hansa_status hansa_gpu_capacity(int device, const gpu_kernel *kernel, size_t *blocks) {
    return (void)device, (void)kernel, (void)blocks, refuse();
}

hansa_status hansa_gpu_launch(gpu_queue queue, const gpu_kernel *kernel, size_t blocks, const void *job) {
    return (void)queue, (void)kernel, (void)blocks, (void)job, refuse();
}

hansa_status hansa_gpu_wait(gpu_queue queue) {
    return (void)queue, refuse();
}
