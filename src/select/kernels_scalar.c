#include "select/kernels.h"

#include <assert.h>

ALWAYS_INLINE void select_each(select_span span, uint8_t *out, size_t count, size_t mask_width,
                               size_t width) {
    for (size_t i = 0; i < count; i++) {
        uint64_t picks_second = -(uint64_t)(load_le(span.mask + i * mask_width, mask_width) != 0);
        uint64_t first = load_le(span.sources[0] + (span.is_scalar[0] ? 0 : i * width), width);
        uint64_t second = load_le(span.sources[1] + (span.is_scalar[1] ? 0 : i * width), width);
        store_le(out + i * width, first ^ ((first ^ second) & picks_second), width);
    }
}

static void select_values(const select_span *span, uint8_t *out, size_t count, bool streams) {
    assert(is_word_width(span->width) && is_word_width(span->mask_width) && span->mask_width <= 4);
    (void)streams;
    if (span->mask_width == 1)
        WITH_CONSTANT_WIDTH(span->width, select_each, *span, out, count, 1);
    else if (span->mask_width == 2)
        WITH_CONSTANT_WIDTH(span->width, select_each, *span, out, count, 2);
    else
        WITH_CONSTANT_WIDTH(span->width, select_each, *span, out, count, 4);
}

const select_kernels hansa_select_kernels_scalar = {select_values};
