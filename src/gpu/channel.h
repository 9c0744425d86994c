/* A way for one thread to move bytes to and from a GPU: a stream and a pinned buffer. Making those takes
 * about a millisecond, so they are kept for later calls. */
#ifndef HANSA_GPU_CHANNEL_H
#define HANSA_GPU_CHANNEL_H

#include "gpu/driver.h"

enum { CHANNEL_SIZE = 2 << 20 };

typedef struct gpu_channel {
    gpu_queue queue;
    uint8_t *pinned;
    struct gpu_channel *next_idle;
} gpu_channel;

hansa_status hansa_channel_take(int device, gpu_channel **channel);

/* No work that uses the buffer may be left on any queue. Accepts NULL. */
void hansa_channel_return(gpu_channel *channel);

/* Waits for the queue whether or not the work was all put on it, and returns the first failure. */
hansa_status hansa_gpu_finish(gpu_queue queue, hansa_status status);

/* Copies between any host memory and the device, and waits for that, but for no other queue. */
hansa_status hansa_gpu_upload(int device, void *to, const void *from, size_t size);
hansa_status hansa_gpu_download(int device, void *to, const void *from, size_t size);

#endif
