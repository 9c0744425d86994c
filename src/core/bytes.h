/* Little-endian fields at any alignment, and small arithmetic. */
#ifndef HANSA_CORE_BYTES_H
#define HANSA_CORE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Hansa needs a little-endian CPU"
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* For a function that GPU kernels call too. */
#ifdef __CUDACC__
#define EVERYWHERE static inline __device__
#else
#define EVERYWHERE static inline
#endif

/* For a short loop whose count is a constant once inlined, so that its arrays can live in registers. */
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

static inline bool is_word_width(size_t width) {
    return width == 1 || width == 2 || width == 4 || width == 8;
}

/* Calls an inlined function with a width of 1, 2, 4 or 8 as its last argument, as a constant. */
#define WITH_CONSTANT_WIDTH(width, function, ...)                                                            \
    ((width) == 1   ? function(__VA_ARGS__, 1)                                                               \
     : (width) == 2 ? function(__VA_ARGS__, 2)                                                               \
     : (width) == 4 ? function(__VA_ARGS__, 4)                                                               \
                    : function(__VA_ARGS__, 8))

enum { CACHE_LINE = 64 };

/* How far ahead of a sequential read to fetch. */
enum { READ_AHEAD = 1024 };

/* Computes in integers, because the address may lie outside every buffer. */
ALWAYS_INLINE void fetch_ahead(const uint8_t *from, int64_t ahead) {
    __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)ahead));
}

enum { PAGE_GROUP = 16 << 10 };

/* For a sequential read that calls this for each line. It fetches the next four pages side by side, which one
 * Zen 3 core does a third faster than one after another. */
ALWAYS_INLINE void fetch_later_pages(const uint8_t *from) {
    enum { PAGES = 4, PAGE = PAGE_GROUP / PAGES };
    uintptr_t place = (uintptr_t)from % PAGE_GROUP;
    __builtin_prefetch((const void *)((uintptr_t)from - place + PAGE_GROUP +
                                      place / CACHE_LINE % PAGES * PAGE + place / PAGES));
}

EVERYWHERE uint64_t load_le(const void *from, size_t size) {
    uint64_t value = 0;
    memcpy(&value, from, size);
    return value;
}

/* Returns the byte after the field. */
EVERYWHERE uint8_t *store_le(uint8_t *to, uint64_t value, size_t size) {
    memcpy(to, &value, size);
    return to + size;
}

/* Whether output of this size would push itself out of the cache anyway. */
static inline bool outgrows_cache(uint64_t size) {
    return size >= (8 << 20);
}

EVERYWHERE uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

EVERYWHERE uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* For qsort() and bsearch(). */
static inline int compare_u64(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The bits needed to hold a value: 0 for 0. */
static inline unsigned bit_length(uint32_t value) {
    return value ? 32 - (unsigned)__builtin_clz(value) : 0;
}

EVERYWHERE uint64_t divide_up(uint64_t value, uint64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

EVERYWHERE uint64_t round_up(uint64_t value, uint64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

#endif
