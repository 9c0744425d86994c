/* One row of values between memory and its bytes, and what the kernels of one ISA share. */
#ifndef HANSA_HANS_ROWS_SIMD_H
#define HANSA_HANS_ROWS_SIMD_H

#include "hans/kernels.h"
#include "simd/memory_habits.h"
#include "simd/vector.h"

_Static_assert(ROW_VALUES == 2 * VEC_BYTES, "a row of bytes is two vectors");

ALWAYS_INLINE void fetch_for_row(row_fetch *fetch) {
    if (fetch->lines_per_row == 1) {
        __builtin_prefetch(fetch->from, 0, 2);
        fetch->from += CACHE_LINE;
        return;
    }
    for (size_t line = 0; line < fetch->lines_per_row; line++, fetch->from += CACHE_LINE)
        __builtin_prefetch(fetch->from, 0, 2);
}

typedef enum store_way { STORE_PLAIN, STORE_FETCHED, STORE_STREAMED } store_way;

static inline store_way way_to(const uint8_t *place, value_form form) {
    if (!form.past_cache)
        return STORE_PLAIN;
    return form.avoids_streams || (uintptr_t)place % VEC_STREAM_ALIGNMENT ? STORE_FETCHED : STORE_STREAMED;
}

/* `ahead` leads from these to the vectors that will be written some time later. */
ALWAYS_INLINE void put_vectors(uint8_t *to, const vec *vectors, size_t n, store_way way, int64_t ahead) {
    if (way == STORE_STREAMED) {
        UNROLLED
        for (size_t i = 0; i < n; i++) {
            vec_stream_loosely(to + i * VEC_BYTES, vectors[i]);
            /* Keeps them in order, so that each line is finished before the next takes a fill buffer. */
            __asm__ volatile("" : : : "memory");
        }
        return;
    }
    UNROLLED
    for (size_t at = 0; at < n * VEC_BYTES; at += CACHE_LINE)
        if (way == STORE_FETCHED)
            fetch_ahead(to + at, ahead);
    vec_put_all(to, vectors, n, false);
}

ALWAYS_INLINE void split_row(const uint8_t *values, size_t width, uint8_t *mantissa, store_way way,
                             bool as_keys, vec tops[2]) {
    vec low[6];
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        vec top = vec_load_apart(values + half * VEC_BYTES * width, width, low + half * (width - 1));
        tops[half] = as_keys ? vec_sub_u8(vec_add_u8(top, top), vec_greater_i8(vec_zero(), top)) : top;
    }
    if (mantissa)
        put_vectors(mantissa, low, 2 * (width - 1), way, OUTPUT_AHEAD);
}

ALWAYS_INLINE void join_row(const uint8_t *mantissa, const uint8_t *tops, size_t width, uint8_t *values,
                            store_way way, int64_t ahead) {
    UNROLLED
    for (size_t i = 0; i < ROW_VALUES; i += VEC_BYTES) {
        vec joined[4];
        vec_load_together(mantissa + i * (width - 1), tops + i, width, joined);
        put_vectors(values + i * width, joined, width, way, ahead);
    }
}

hans_ranker ISA_NAME(hansa_hans_rank);
hans_packer ISA_NAME(hansa_hans_pack);
hans_unpacker ISA_NAME(hansa_hans_unpack);

#endif
