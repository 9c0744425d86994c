/* Whether a base lies in the very memory that is being saved. A delta against that would need values that are
 * stored nowhere, and that are lost with the next step of training. */
#ifndef HANSA_ARCHIVE_ALIASING_H
#define HANSA_ARCHIVE_ALIASING_H

#include "archive/base.h"

typedef struct memory_span {
    uintptr_t start, end;
} memory_span;

/* The spans are in order and apart, and none is empty. */
typedef struct memory_set {
    const memory_span *spans;
    size_t count;
} memory_set;

static inline memory_span span_at(const void *data, uint64_t size) {
    return (memory_span){(uintptr_t)data, (uintptr_t)data + (data ? size : 0)};
}

/* From its lowest element to its highest. */
memory_span hansa_span_of_view(const tensor_view *view);

/* Sorts and joins the spans, which the set then borrows. */
memory_set hansa_memory_set(memory_span *spans, size_t count);

/* Whether any of the parts has a byte in the set. */
bool hansa_match_lies_in(base_match match, memory_set memory);

static inline bool match_meets(base_match match, memory_span span) {
    return hansa_match_lies_in(match, hansa_memory_set(&span, 1));
}

#endif
