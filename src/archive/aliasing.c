#include "archive/aliasing.h"

#include <stdlib.h>

memory_span hansa_span_of_view(const tensor_view *view) {
    const uint8_t *start = NULL;
    size_t size = hansa_view_span(view, &start);
    return span_at(start, size);
}

static int compare_starts(const void *a, const void *b) {
    return compare_u64(((const memory_span *)a)->start, ((const memory_span *)b)->start);
}

memory_set hansa_memory_set(memory_span *spans, size_t count) {
    qsort(spans, count, sizeof *spans, compare_starts);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept && spans[i].start <= spans[kept - 1].end)
            spans[kept - 1].end = max_u64(spans[kept - 1].end, spans[i].end);
        else if (spans[i].start < spans[i].end)
            spans[kept++] = spans[i];
    }
    return (memory_set){spans, kept};
}

static bool span_lies_in(memory_span span, memory_set memory) {
    size_t low = 0;
    for (size_t high = memory.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (memory.spans[middle].end <= span.start)
            low = middle + 1;
        else
            high = middle;
    }
    return span.start < span.end && low < memory.count && memory.spans[low].start < span.end;
}

bool hansa_match_lies_in(base_match match, memory_set memory) {
    for (size_t i = 0; i < match.count; i++) {
        const base_part *part = &match.parts[i];
        const uint8_t *held = part->source->memory;
        memory_span span = part->view ? hansa_span_of_view(part->view)
                                      : span_at(held ? held + part->offset : NULL, part->size);
        if (span_lies_in(span, memory))
            return true;
    }
    return false;
}
