#include "formats/window.h"

#include "core/error.h"

#include <inttypes.h>

/* What follows a jump is usually the short description of one tensor. Each read that goes on from the last is
 * twice as long. */
enum { SHORTEST_READ = 1 << 10, LONGEST_READ = 128 << 10 };

static bool holds(file_window *window, uint64_t size) {
    uint64_t file_size = window->file->source->size;
    if (window->status == HANSA_OK && (window->position > file_size || size > file_size - window->position))
        window->status =
            FAIL(HANSA_ERROR_WRONG_FORMAT,
                 "it ends early, at byte %" PRIu64 ", perhaps through a failed download", file_size);
    return window->status == HANSA_OK;
}

void hansa_window_move(file_window *window, size_t size) {
    const file_view *file = window->file;
    if (!holds(window, size))
        return;
    bool goes_on = window->position - window->start <= window->size + SHORTEST_READ;
    uint64_t wanted = max_u64(goes_on ? min_u64(2 * window->size, LONGEST_READ) : 0, SHORTEST_READ);
    uint64_t end = !size             ? window->position
                   : file->chunk_end ? file->chunk_end(file->source, window->position + size - 1)
                                     : file->source->size;
    window->start = window->position;
    window->size = min_u64(max_u64(size, wanted), end - window->position);
    window->status =
        hansa_source_view(file->source, window->start, window->size, &window->room, &window->data);
}

void hansa_window_skip(file_window *window, uint64_t size) {
    if (holds(window, size))
        window->position += size;
}
