/* How this CPU's cores like to read and write long runs of memory. The ISA of the kernels does not tell. */
#ifndef HANSA_SIMD_MEMORY_HABITS_H
#define HANSA_SIMD_MEMORY_HABITS_H

#include "core/bytes.h"

/* Whether to fetch straight ahead rather than with fetch_later_pages(). GFNI stands for the CPU's age: Zen 4
 * and Zen 5 have it, and read a third faster that way. hansa_isa_level() must have been called. */
static inline bool reads_best_straight(void) {
#ifdef HANSA_HAVE_AVX2
    return __builtin_cpu_supports("gfni");
#else
    return false;
#endif
}

/* For a loop that reads so many `inputs` in order, and calls this for each of their lines. `straight` is a
 * constant, from the call above. Zen 5 does best with 8 KiB on its way in all. */
ALWAYS_INLINE void fetch_for_reading(const uint8_t *from, bool straight, int64_t inputs) {
    if (straight)
        fetch_ahead(from, 8192 / inputs);
    else
        fetch_later_pages(from);
}

/* Whether ordinary stores to lines that were fetched ahead beat stores past the cache.
 *
 * A store past the cache holds one of a core's dozen fill buffers until memory takes the line, and that takes
 * long on the mesh of Skylake's servers. glibc's memset avoids such stores on the same CPUs. Ordinary stores
 * read each line too, which costs more than it gains once the threads use up the memory's bandwidth. That
 * number of threads is an estimate. hansa_isa_level() must have been called. */
static inline bool writes_best_through_cache(uint64_t threads) {
#ifdef HANSA_HAVE_AVX2
    enum { MOST_THREADS = 4 };
    return threads <= MOST_THREADS && (__builtin_cpu_is("skylake-avx512") ||
                                       __builtin_cpu_is("cascadelake") || __builtin_cpu_is("cooperlake"));
#else
    (void)threads;
    return false;
#endif
}

/* How far ahead to fetch a long output that goes through the cache. */
enum { OUTPUT_AHEAD = 2048 };

#endif
