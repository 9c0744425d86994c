#include "core/buffer.h"

#include "core/bytes.h"
#include "core/error.h"
#include "os/memory.h"

#include <stdlib.h>

static hansa_status out_of_memory(size_t capacity) {
    return FAIL(HANSA_ERROR_OUT_OF_MEMORY, "out of memory for a buffer of %zu bytes", capacity);
}

hansa_status hansa_buffer_reserve(buffer *memory, size_t capacity) {
    if (capacity <= memory->capacity)
        return HANSA_OK;
    hansa_buffer_free(memory);
    memory->data = os_allocate_aligned(CACHE_LINE, round_up(capacity, CACHE_LINE));
    if (!memory->data)
        return out_of_memory(capacity);
    memory->capacity = capacity;
    memory->was_aligned = true;
    return HANSA_OK;
}

hansa_status hansa_buffer_grow(buffer *memory, size_t capacity) {
    if (capacity <= memory->capacity)
        return HANSA_OK;
    capacity = max_u64(capacity, 2 * memory->capacity);
    uint8_t *grown = memory->was_aligned ? os_enlarge_aligned(memory->data, CACHE_LINE, capacity)
                                         : realloc(memory->data, capacity);
    if (!grown)
        return out_of_memory(capacity);
    memory->data = grown;
    memory->capacity = capacity;
    return HANSA_OK;
}

hansa_status hansa_buffer_append(buffer *memory, const void *data, size_t size) {
    TRY(hansa_buffer_grow(memory, memory->size + size));
    if (size)
        memcpy(memory->data + memory->size, data, size);
    memory->size += size;
    return HANSA_OK;
}

void hansa_buffer_free(buffer *memory) {
    if (memory->was_aligned)
        os_free_aligned(memory->data);
    else
        free(memory->data);
    *memory = (buffer){0};
}

char *hansa_copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}
