/* What a test can ask of the emulated driver, beyond gpu/driver.h. */
#ifndef HANSA_TESTS_GPU_DRIVER_EMULATED_H
#define HANSA_TESTS_GPU_DRIVER_EMULATED_H

#include <stdbool.h>
#include <stddef.h>

enum { EMULATED_GPUS = 2 };

typedef struct driver_counts {
    size_t waits;
    size_t allocations; /* of device memory, not yet freed */
} driver_counts;

driver_counts count_driver_calls(void);

/* The driver's call of this number from now, counting from 1, fails for lack of memory. */
void fail_driver_call(size_t number);

/* Whether that call came. No later one fails. */
bool driver_call_failed(void);

#endif
