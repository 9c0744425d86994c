/* Holds a GPU's HANS calls to the CPU's. */
#ifndef HANSA_TESTS_GPU_HANS_TRIALS_H
#define HANSA_TESTS_GPU_HANS_TRIALS_H

#include "device.h"

#include "hans/stream.h"

enum { VALUES, PDF, MANTISSA, FIXED, VAR, OPERANDS };

typedef struct trial {
    hansa_dtype dtype;
    hansa_hans_options options;
    bytes host[OPERANDS];
    device_bytes device[OPERANDS];
    flat_tensor tensors[OPERANDS];
} trial;

/* From values like a model's to the extremes of the format. A line whose width never changes keeps its first
 * bits to the end. */
typedef enum look { WEIGHTS, ONE_BIT, EIGHT_BITS, ANY_WIDTHS, STEADY_LINES, LOOK_COUNT } look;

/* Makes the host's operands. The outputs start as noise, so that bytes that should be left alone are compared
 * too. */
void prepare_trial(trial *run, size_t rows, size_t budget, look kind);

/* Copies them to the device. `fixed` gets any alignment, and so do all if `is_skewed`. */
void send_trial(trial *run, bool is_skewed);

void release_trial(trial *run);

hansa_status run_trial(trial *run, bool encodes, bool on_gpu, uint32_t *failed);

/* Both must give the same bytes or the same error. */
hansa_status run_on_both(trial *run, bool encodes);

#endif
