/* Taking small fields from anywhere in a file, with few reads. A failure is remembered, and every field then
 * reads as zero or NULL. */
#ifndef HANSA_FORMATS_WINDOW_H
#define HANSA_FORMATS_WINDOW_H

#include "core/bytes.h"
#include "formats/formats.h"
#include "formats/text.h"

typedef struct file_window {
    const file_view *file;
    uint64_t position; /* of the next field; it may be set freely */
    hansa_status status;

    buffer room;
    const uint8_t *data;
    uint64_t start;
    size_t size;
} file_window;

/* For a file that has a source. */
static inline file_window window_on(const file_view *file) {
    return (file_window){.file = file};
}

void hansa_window_move(file_window *window, size_t size);

/* The bytes last until the next are taken. Passing the file's end gives HANSA_ERROR_WRONG_FORMAT. */
static inline const uint8_t *window_take(file_window *window, size_t size) {
    uint64_t skipped = window->position - window->start;
    if (window->status == HANSA_OK && (skipped >= window->size || size > window->size - skipped))
        hansa_window_move(window, size);
    if (window->status != HANSA_OK)
        return NULL;
    window->position += size;
    return window->data + (window->position - size - window->start);
}

static inline uint64_t window_number(file_window *window, size_t size) {
    const uint8_t *field = window_take(window, size);
    return field ? load_le(field, size) : 0;
}

/* Passes over bytes without reading them, but checks that they are there. */
void hansa_window_skip(file_window *window, uint64_t size);

static inline void window_close(file_window *window) {
    hansa_buffer_free(&window->room);
}

#endif
