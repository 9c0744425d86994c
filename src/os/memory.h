/* Aligned memory, and advice to the system on how memory will be used. */
#ifndef HANSA_OS_MEMORY_H
#define HANSA_OS_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* The size is a multiple of the alignment. Windows cannot give such memory to free() or realloc(). */
static inline void *os_allocate_aligned(size_t alignment, size_t size);
static inline void os_free_aligned(void *memory);

/* Keeps the content. The result need not be aligned, but is freed in the same way. */
static inline void *os_enlarge_aligned(void *memory, size_t alignment, size_t size);

/* Asks for the huge pages that lie wholly inside, so that no memory is wasted. */
static inline void os_prefer_huge_pages(void *memory, size_t size);

#ifdef _WIN32
#include "os/windows/memory.h"
#else
#include "os/posix/memory.h"
#endif

#endif
