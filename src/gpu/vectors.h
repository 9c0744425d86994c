/* What the kernels and the code that starts them both need to know of a GPU. */
#ifndef HANSA_GPU_VECTORS_H
#define HANSA_GPU_VECTORS_H

#include <stdint.h>

enum { WARP_LANES = 32 };

/* The most that a thread loads or stores at once. */
typedef struct __attribute__((aligned(16))) vec16 {
    uint32_t words[4];
} vec16;

#endif
