/* Holds a GPU's reading of an archive to the CPU's. */
#ifndef HANSA_TESTS_GPU_ARCHIVES_H
#define HANSA_TESTS_GPU_ARCHIVES_H

#include "device.h"

typedef struct reading {
    hansa_status status;
    size_t size;
    size_t
        decoded_on_gpu; /* The CPU takes what the GPU does not, so right bytes alone would prove nothing. */
} reading;

/* Reads all of it, from the host's memory or the device's. Both must give the same bytes or the same
 * error. */
reading read_on_both(bytes archive, bool is_resident);

#endif
