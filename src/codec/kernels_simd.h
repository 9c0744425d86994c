/* What the files of one ISA's kernels share. codec/kernels.h has the contracts. */
#ifndef HANSA_CODEC_KERNELS_SIMD_H
#define HANSA_CODEC_KERNELS_SIMD_H

#include "codec/kernels.h"
#include "lookup/translate_simd.h"

/* How far ahead of themselves the loops fetch. The hardware's own fetching stops at each page. */
enum { FETCH_DISTANCE = 4096 };

split_kernel ISA_NAME(hansa_split);
join_kernel ISA_NAME(hansa_join);
encode_tier_kernel ISA_NAME(hansa_encode_tier);
decode_tier_kernel ISA_NAME(hansa_decode_tier);
encode_usual_kernel ISA_NAME(hansa_encode_usual);
decode_usual_kernel ISA_NAME(hansa_decode_usual);
copy_kernel ISA_NAME(hansa_copy_past_cache);

ALWAYS_INLINE void stream_lines(uint8_t *to, const uint8_t *from, size_t size) {
    UNROLLED
    for (size_t i = 0; i < size; i += CACHE_LINE)
        vec_stream_line(to + i, from + i);
}

/* These two hand the `count` elements from `first` on to the scalar twins. */
static inline void split_plainly(const uint8_t *elements, size_t first, size_t count, plane_layout layout,
                                 const byte_map *map, offset_walk *walk, uint8_t *const *planes) {
    if (!count)
        return;
    uint8_t *from_first[MAX_PLANES];
    for (size_t plane = 0; plane < layout.width; plane++)
        from_first[plane] = planes[plane] + first;
    hansa_codec_kernels_scalar.split(elements + first * layout.width, count, layout, map, walk, from_first);
}

static inline void join_plainly(const uint8_t *const *planes, size_t first, size_t count, plane_layout layout,
                                const byte_map *map, offset_walk *walk, uint8_t *elements) {
    if (!count)
        return;
    const uint8_t *from_first[MAX_PLANES];
    for (size_t plane = 0; plane < layout.width; plane++)
        from_first[plane] = planes[plane] + first;
    hansa_codec_kernels_scalar.join(from_first, count, layout, map, walk, elements + first * layout.width,
                                    NO_COPY);
}

/* Runs a statement with `width`, which is 2, 4 or 8, as the constant WIDTH. */
#define WITH_WIDE_WIDTH(width, statement)                                                                    \
    if ((width) == 2) {                                                                                      \
        enum { WIDTH = 2 };                                                                                  \
        statement;                                                                                           \
    } else if ((width) == 4) {                                                                               \
        enum { WIDTH = 4 };                                                                                  \
        statement;                                                                                           \
    } else {                                                                                                 \
        enum { WIDTH = 8 };                                                                                  \
        statement;                                                                                           \
    }

/* Runs a statement with `bits`, which is 1 to 8, as the constant BITS. */
#define CASE_BITS(value, statement)                                                                          \
    case value: {                                                                                            \
        enum { BITS = (value) };                                                                             \
        statement;                                                                                           \
        break;                                                                                               \
    }
#define WITH_CONSTANT_BITS(bits, statement)                                                                  \
    switch (bits) {                                                                                          \
        CASE_BITS(1, statement)                                                                              \
        CASE_BITS(2, statement)                                                                              \
        CASE_BITS(3, statement)                                                                              \
        CASE_BITS(4, statement)                                                                              \
        CASE_BITS(5, statement)                                                                              \
        CASE_BITS(6, statement)                                                                              \
        CASE_BITS(7, statement)                                                                              \
    default:                                                                                                 \
        CASE_BITS(8, statement)                                                                              \
    }

ALWAYS_INLINE tier with_bits(tier step, uint8_t bits) {
    step.bits = bits;
    return step;
}

/* The tiers that nearly all exponents go through have no scale and carry no bits, and get loops without that.
 */
static inline bool is_plain(tier step) {
    return !step.last && !step.scale && !step.escape_bits && step.bits <= 2;
}

/* Runs a statement with `step` as CONSTANT_STEP, of which the bits are constant, and all of it if it is
 * plain. */
#define WITH_CONSTANT_TIER(step, statement)                                                                  \
    if (is_plain(step) && (step).bits == 1) {                                                                \
        const tier CONSTANT_STEP = {.bits = 1};                                                              \
        statement;                                                                                           \
    } else if (is_plain(step)) {                                                                             \
        const tier CONSTANT_STEP = {.bits = 2};                                                              \
        statement;                                                                                           \
    } else {                                                                                                 \
        WITH_CONSTANT_BITS((step).bits, const tier CONSTANT_STEP = with_bits(step, BITS); statement)         \
    }

#endif
