/* Sources whose bytes are in a GPU's memory. */
#ifndef HANSA_IO_GPU_SOURCE_H
#define HANSA_IO_GPU_SOURCE_H

#include "io/source.h"

/* The source's bytes if they are on this device, or else NULL. */
const uint8_t *hansa_source_on_gpu(const hansa_source *source, int device);

#endif
