/* The inner loop of Select. */
#ifndef HANSA_SELECT_KERNELS_H
#define HANSA_SELECT_KERNELS_H

#include "core/bytes.h"
#include "runtime/isa.h"

/* A scalar is given as this many bytes of copies. */
enum { SCALAR_PATTERN_SIZE = 32 };

typedef struct select_span {
    size_t width;      /* 1, 2, 4 or 8 */
    size_t mask_width; /* 1, 2 or 4 */
    const uint8_t *sources[2];
    bool is_scalar[2];
    const uint8_t *mask;
} select_span;

typedef struct select_kernels {
    /* `streams` is as for a span_kernel. */
    void (*select)(const select_span *span, uint8_t *out, size_t count, bool streams);
} select_kernels;

DECLARE_KERNELS(const select_kernels, hansa_select_kernels);

static inline const select_kernels *select_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_select_kernels);
}

#endif
