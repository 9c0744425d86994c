/* All that Hansa asks of a GPU's driver. A build links one of driver_cuda.c and driver_none.c, and the tests
 * put an emulation in their place. Calls may come from any thread, and leave its current device as it was. */
#ifndef HANSA_GPU_DRIVER_H
#define HANSA_GPU_DRIVER_H

#include <hansa/status.h>

enum { MAX_GPUS = 64 };

/* Work on one queue is done in order, some time after the call that asks for it. */
typedef struct gpu_queue {
    int device;
    void *stream;
} gpu_queue;

/* A GPU_KERNEL of a .cu file. */
typedef struct gpu_kernel {
    const char *file; /* under src/ */
    const char *name;
    unsigned threads; /* in a block */
    size_t shared_size;
} gpu_kernel;

hansa_status hansa_gpu_open(int device);

/* The device whose memory holds this address. The host's memory is an error. */
hansa_status hansa_gpu_locate(const void *address, int *device);

/* Device memory, aligned to 256 bytes. Both take effect in the queue's order. NULL may be freed. */
hansa_status hansa_gpu_allocate(gpu_queue queue, size_t size, uint8_t **memory);
void hansa_gpu_free(gpu_queue queue, uint8_t *memory);

/* A stream that waits for no other, and host memory that kernels can reach. Both last until the process ends.
 */
hansa_status hansa_gpu_new_queue(int device, gpu_queue *queue);
hansa_status hansa_gpu_new_pinned(int device, size_t size, uint8_t **memory);

/* Each side is device memory or pinned memory. */
hansa_status hansa_gpu_copy(gpu_queue queue, void *to, const void *from, size_t size);

hansa_status hansa_gpu_zero(gpu_queue queue, void *memory, size_t size);

/* How many blocks of a kernel the device runs at once. */
hansa_status hansa_gpu_capacity(int device, const gpu_kernel *kernel, size_t *blocks);

/* `job` is the kernel's argument, and is copied. */
hansa_status hansa_gpu_launch(gpu_queue queue, const gpu_kernel *kernel, size_t blocks, const void *job);

hansa_status hansa_gpu_wait(gpu_queue queue);

#endif
