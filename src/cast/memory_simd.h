/* How a step reads ahead and writes. */
#ifndef HANSA_CAST_MEMORY_SIMD_H
#define HANSA_CAST_MEMORY_SIMD_H

#include "cast/steps.h"
#include "simd/memory_habits.h"
#include "simd/vector.h"

/* Hides where a pointer came from. GCC 12 would otherwise keep each address that is fetched in a register of
 * its own, or hoist the loads of a rare branch into every turn of the loop. */
ALWAYS_INLINE const uint8_t *untracked(const uint8_t *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* For a step that is about to read `size` bytes, a power of two. Once for every four lines it fetches four
 * that lie a group of pages ahead: in a row, or as fetch_later_pages() does. */
ALWAYS_INLINE void fetch_input(const uint8_t *in, size_t size, step_mode mode) {
    enum { LINES = 4, SPAN = LINES * CACHE_LINE };
    uintptr_t place_bits = mode.fetches_straight ? 0 : PAGE_GROUP - SPAN;
    uintptr_t spacing = mode.fetches_straight ? CACHE_LINE : PAGE_GROUP / LINES;
    /* A product, so that compilers make one branch of it. */
    if ((uintptr_t)in % SPAN >= mode.fetches * size)
        return;
    for (size_t at = 0; at < size; at += SPAN) {
        const uint8_t *from = untracked(in + at);
        uintptr_t place = (uintptr_t)from & place_bits;
        UNROLLED
        for (size_t line = 0; line < LINES; line++)
            fetch_ahead(from, (int64_t)(PAGE_GROUP - place / LINES * (LINES - 1) + line * spacing));
    }
}

ALWAYS_INLINE void fetch_output(const uint8_t *out, size_t size, step_mode mode) {
    for (size_t at = 0; at < size && mode.fetches_output; at += CACHE_LINE)
        fetch_ahead(untracked(out) + at, OUTPUT_AHEAD);
}

ALWAYS_INLINE void put_output(uint8_t *out, const vec *values, size_t count, step_mode mode) {
    if (!mode.streams)
        fetch_output(out, count * VEC_BYTES, mode);
    vec_put_all(out, values, count, mode.streams);
}

#endif
