/* Restoring ranges of the original into a GPU's memory. */
#ifndef HANSA_ARCHIVE_GPU_READ_H
#define HANSA_ARCHIVE_GPU_READ_H

#include "archive/index.h"
#include "gpu/driver.h"

/* It lies within the original. */
typedef struct gpu_range {
    uint64_t offset;
    uint64_t size;
    uint8_t *out;
    const char *tensor; /* its name for messages, or "" */
} gpu_range;

typedef struct gpu_read {
    const hansa_source *source;
    const hansa_archive *archive; /* NULL if the source is the original itself */
    const gpu_range *ranges;
    size_t range_count;
    uint64_t decoded_on_gpu; /* which the read sets, in bytes */
} gpu_read;

/* Waits for the queue, and for its own work. */
hansa_status hansa_gpu_read(hansa_context *context, gpu_queue queue, gpu_read *read);

#endif
