#include "delta/kernels.h"

#include "core/bytes.h"

#include <assert.h>

ALWAYS_INLINE size_t mark(const uint8_t *data, const uint8_t *base, size_t count, uint64_t *marks,
                          size_t width) {
    size_t changes = 0;
    memset(marks, 0, divide_up(count, MARKS_PER_WORD) * sizeof *marks);
    for (size_t i = 0; i < count; i++) {
        uint64_t differs = load_le(data + i * width, width) != load_le(base + i * width, width);
        marks[i / MARKS_PER_WORD] |= differs << i % MARKS_PER_WORD;
        changes += differs;
    }
    return changes;
}

size_t hansa_mark_changes_scalar(const uint8_t *data, const uint8_t *base, size_t count, size_t width,
                                 uint64_t *marks) {
    assert(is_word_width(width));
    return WITH_CONSTANT_WIDTH(width, mark, data, base, count, marks);
}
