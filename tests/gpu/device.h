/* What the GPU tests share. Each is built twice: with the emulated driver, and with NVIDIA's. */
#ifndef HANSA_TESTS_GPU_DEVICE_H
#define HANSA_TESTS_GPU_DEVICE_H

#include "golden.h"

#include "core/bytes.h"
#include "gpu/channel.h"

/* What ctest shows as skipped. */
enum { NO_GPU = 77 };

/* A stream that waits for no other. */
extern gpu_queue queue;

/* Sets `queue`, or says why it cannot. */
bool find_gpu(void);

/* How many rounds a test makes: fewer if HANSA_TEST_QUICK is set, as it is under the slow checkers. */
size_t rounds(size_t usual);

/* It ends where its allocation does, so that the sanitizers see any access past it. */
typedef struct device_bytes {
    uint8_t *data;
    size_t size;
    size_t skew; /* from an aligned address */
} device_bytes;

device_bytes to_device(bytes content, size_t skew);

/* Waits for the queue first. The caller frees the result. */
bytes from_device(device_bytes memory);

void assert_device_holds(device_bytes memory, bytes expected);

/* Checks that the bytes before it are untouched. */
void free_device(device_bytes memory);

bytes random_bytes(size_t size);

/* Of one axis, over all of some memory. */
typedef struct flat_tensor {
    hansa_tensor tensor;
    int64_t count;
} flat_tensor;

const hansa_tensor *on_host(flat_tensor *made, hansa_dtype dtype, bytes memory);
const hansa_tensor *on_device(flat_tensor *made, hansa_dtype dtype, device_bytes memory);

#endif
