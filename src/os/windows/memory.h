/* Include os/memory.h instead. */
#ifndef HANSA_OS_WINDOWS_MEMORY_H
#define HANSA_OS_WINDOWS_MEMORY_H

#include <malloc.h>

static inline void *os_allocate_aligned(size_t alignment, size_t size) {
    return _aligned_malloc(size, alignment);
}

static inline void os_free_aligned(void *memory) {
    _aligned_free(memory);
}

static inline void *os_enlarge_aligned(void *memory, size_t alignment, size_t size) {
    return _aligned_realloc(memory, size, alignment);
}

/* Windows gives large pages only to programs with a special privilege. */
static inline void os_prefer_huge_pages(void *memory, size_t size) {
    (void)memory, (void)size;
}

#endif
