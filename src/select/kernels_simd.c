#include "select/kernels.h"
#include "simd/vector.h"

#include <assert.h>

_Static_assert((int)SCALAR_PATTERN_SIZE >= (int)VEC_BYTES, "a scalar is loaded as a vector");

ALWAYS_INLINE vec load_zeros(const uint8_t *mask, size_t which, size_t mask_width) {
    return vec_equal(vec_load(mask + which * VEC_BYTES), vec_zero(), mask_width);
}

/* All ones in each lane of `width` bytes whose mask element is zero. */
ALWAYS_INLINE vec find_zeros(const uint8_t *mask, size_t mask_width, size_t width) {
    if (mask_width <= width)
        return vec_equal(vec_load_widened(mask, mask_width, width, false), vec_zero(), width);
    vec first =
        vec_narrow_signed(load_zeros(mask, 0, mask_width), load_zeros(mask, 1, mask_width), mask_width);
    if (mask_width == 2 * width)
        return first;
    return vec_narrow_signed(first, vec_narrow_signed(load_zeros(mask, 2, 4), load_zeros(mask, 3, 4), 4), 2);
}

ALWAYS_INLINE void select_lines(select_span span, uint8_t *out, size_t count, bool streams, size_t mask_width,
                                size_t width) {
    size_t lanes = VEC_BYTES / width;
    size_t steps[2] = {span.is_scalar[0] ? 0 : VEC_BYTES, span.is_scalar[1] ? 0 : VEC_BYTES};
    for (; count >= 2 * lanes; count -= 2 * lanes) {
        fetch_ahead(span.sources[0], READ_AHEAD);
        fetch_ahead(span.sources[1], READ_AHEAD);
        fetch_ahead(span.mask, READ_AHEAD);
        vec line[2];
        UNROLLED
        for (size_t i = 0; i < 2; i++) {
            line[i] = vec_select_by_top_bit(find_zeros(span.mask, mask_width, width),
                                            vec_load(span.sources[1]), vec_load(span.sources[0]));
            span.sources[0] += steps[0];
            span.sources[1] += steps[1];
            span.mask += lanes * mask_width;
        }
        vec_put_all(out, line, 2, streams);
        out += CACHE_LINE;
    }
    hansa_select_kernels_scalar.select(&(select_span){width,
                                                      mask_width,
                                                      {span.sources[0], span.sources[1]},
                                                      {span.is_scalar[0], span.is_scalar[1]},
                                                      span.mask},
                                       out, count, false);
}

static void select_values(const select_span *span, uint8_t *out, size_t count, bool streams) {
    assert(is_word_width(span->width) && is_word_width(span->mask_width) && span->mask_width <= 4);
    assert(!streams || (uintptr_t)out % CACHE_LINE == 0);
    if (span->mask_width == 1)
        WITH_CONSTANT_WIDTH(span->width, select_lines, *span, out, count, streams, 1);
    else if (span->mask_width == 2)
        WITH_CONSTANT_WIDTH(span->width, select_lines, *span, out, count, streams, 2);
    else
        WITH_CONSTANT_WIDTH(span->width, select_lines, *span, out, count, streams, 4);
}

const select_kernels ISA_NAME(hansa_select_kernels) = {select_values};
