/* Heap memory that is reused or grows. A zeroed buffer is empty. */
#ifndef HANSA_CORE_BUFFER_H
#define HANSA_CORE_BUFFER_H

#include <hansa/status.h>

typedef struct buffer {
    uint8_t *data;
    size_t size; /* of what was appended */
    size_t capacity;
    bool was_aligned; /* by hansa_buffer_reserve(), so that free() must not have the data */
} buffer;

/* Makes room for `capacity` bytes, aligned to a cache line. The content is lost. */
hansa_status hansa_buffer_reserve(buffer *memory, size_t capacity);

/* Makes room and keeps the content. */
hansa_status hansa_buffer_grow(buffer *memory, size_t capacity);

hansa_status hansa_buffer_append(buffer *memory, const void *data, size_t size);

void hansa_buffer_free(buffer *memory);

/* For the caller to free; NULL if memory is short. */
char *hansa_copy_text(const char *text);

#endif
