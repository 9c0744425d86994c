/* Choosing from a sample how a chunk of float32 is best predicted from its base. */
#ifndef HANSA_DELTA_PREDICTION_H
#define HANSA_DELTA_PREDICTION_H

#include "delta/residual_kernels.h"

enum { PREDICTION_SAMPLE = 256 };

typedef struct value_sample {
    uint32_t data[PREDICTION_SAMPLE], base[PREDICTION_SAMPLE];
    size_t count;
} value_sample;

typedef struct prediction {
    uint32_t factor; /* a float32 */
    bool is_by_exponent;
    uint32_t cost; /* in sixteenths of a bit for each element, about */
} prediction;

/* The sample is not empty. */
prediction hansa_choose_prediction(const residual_loops *loops, const value_sample *sample);

#endif
