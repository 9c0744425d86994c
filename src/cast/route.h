/* A cast as a few steps over blocks that stay in the first-level cache. A hot pair is one step. */
#ifndef HANSA_CAST_ROUTE_H
#define HANSA_CAST_ROUTE_H

#include "cast/steps.h"
#include "copy/elementwise.h"

enum { MOST_STEPS = 8 };

typedef struct route_step {
    cast_step *run;
    uint8_t parts; /* values that it works on for each element */
} route_step;

typedef struct cast_route {
    const cast_kernels *kernels;
    step_settings settings;
    int step_count; /* 0 if the reference does the work */
    route_step steps[MOST_STEPS];
    int saturating_step; /* the one to be told so, or -1 */
    size_t widest;       /* the most bytes that a step writes for an element */
    /* These affect only speed, and start as false. */
    bool has_long_input; /* it comes from memory, even where the output is too short to be streamed */
    bool avoids_streams; /* as writes_best_through_cache() */
} cast_route;

/* False if the bits need no change, so that a copy will do. */
bool hansa_cast_route(cast_route *route, const cast_pair *pair, isa_level level);

/* Its job is a cast_route. */
span_kernel hansa_cast_span;

#endif
