/* One chunk against as many bytes of a base. */
#ifndef HANSA_DELTA_DELTA_H
#define HANSA_DELTA_DELTA_H

#include "codec/chunk.h"

/* A gap of this many elements is followed by no change. */
enum { LONG_GAP = 255 };

/* Zero it to begin. */
typedef struct delta_workspace {
    buffer marks;
    buffer picked;
    buffer places;
    buffer gaps;
    buffer steps;
    buffer trial;
} delta_workspace;

static inline void delta_workspace_free(delta_workspace *work) {
    hansa_buffer_free(&work->marks);
    hansa_buffer_free(&work->picked);
    hansa_buffer_free(&work->places);
    hansa_buffer_free(&work->gaps);
    hansa_buffer_free(&work->steps);
    hansa_buffer_free(&work->trial);
}

typedef struct delta_elements {
    unsigned width;
    bool are_float32;
    row_grid grid;
} delta_elements;

/* Appends the smallest of the delta codecs to `payload`, and describes the whole of that in `chunk`. */
hansa_status hansa_delta_encode(codec_workspace *space, delta_workspace *work, const uint8_t *data,
                                const uint8_t *base, size_t size, delta_elements elements, buffer *payload,
                                coded_chunk *chunk);

/* Gives the hash of the result. With a NULL `out`, that is all it does. */
hansa_status hansa_delta_decode(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                                const uint8_t *base, uint8_t *out, bool past_cache, uint64_t *hash);

/* Changes the base itself, and touches only what changes. It checks no hash: decode first, to do that. */
hansa_status hansa_delta_apply(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                               uint8_t *base);

#endif
