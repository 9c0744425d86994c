/* Advice to the system on how memory will be used. */
#ifndef HANSA_OS_MEMORY_H
#define HANSA_OS_MEMORY_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

/* Asks for the huge pages that lie wholly inside, so that no memory is wasted. */
static inline void os_prefer_huge_pages(uint8_t *memory, size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise(memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

#endif
