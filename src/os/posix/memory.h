/* Include os/memory.h instead. */
#ifndef HANSA_OS_POSIX_MEMORY_H
#define HANSA_OS_POSIX_MEMORY_H

#include <stdlib.h>
#include <sys/mman.h>

static inline void *os_allocate_aligned(size_t alignment, size_t size) {
    return aligned_alloc(alignment, size);
}

static inline void os_free_aligned(void *memory) {
    free(memory);
}

static inline void *os_enlarge_aligned(void *memory, size_t alignment, size_t size) {
    (void)alignment;
    return realloc(memory, size);
}

static inline void os_prefer_huge_pages(void *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise((uint8_t *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}

#endif
