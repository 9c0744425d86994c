#include "delta/kernels.h"

#include "simd/memory_habits.h"
#include "simd/vector.h"

#include <assert.h>

/* A bit for each of VEC_BYTES elements. Narrowing halves lanes of all ones, whatever their width. */
ALWAYS_INLINE uint32_t equal_bits(const uint8_t *data, const uint8_t *base, size_t width) {
    vec equal[8];
    UNROLLED
    for (size_t i = 0; i < width; i++)
        equal[i] = vec_equal(vec_load(data + i * VEC_BYTES), vec_load(base + i * VEC_BYTES), width);
    UNROLLED
    for (size_t i = 0; i + 1 < width; i++)
        equal[(i + width) % 8] = vec_narrow_signed(equal[2 * i % 8], equal[(2 * i + 1) % 8], 2);
    return vec_top_bits(equal[(2 * width - 2) % 8]);
}

ALWAYS_INLINE size_t mark(const uint8_t *data, const uint8_t *base, size_t words, uint64_t *marks,
                          bool straight, size_t width) {
    size_t changes = 0;
    for (size_t word = 0; word < words;
         word++, data += MARKS_PER_WORD * width, base += MARKS_PER_WORD * width) {
        UNROLLED
        for (size_t line = 0; line < width; line++) {
            fetch_for_reading(data + line * CACHE_LINE, straight, 2);
            fetch_for_reading(base + line * CACHE_LINE, straight, 2);
        }
        uint64_t high = equal_bits(data + VEC_BYTES * width, base + VEC_BYTES * width, width);
        marks[word] = ~(high << VEC_BYTES | equal_bits(data, base, width));
        changes += (size_t)__builtin_popcountll(marks[word]);
    }
    return changes;
}

size_t ISA_NAME(hansa_mark_changes)(const uint8_t *data, const uint8_t *base, size_t count, size_t width,
                                    uint64_t *marks) {
    assert(is_word_width(width));
    size_t words = count / MARKS_PER_WORD;
    size_t done = words * MARKS_PER_WORD;
    size_t changes = reads_best_straight()
                         ? WITH_CONSTANT_WIDTH(width, mark, data, base, words, marks, true)
                         : WITH_CONSTANT_WIDTH(width, mark, data, base, words, marks, false);
    if (done == count)
        return changes;
    return changes + hansa_mark_changes_scalar(data + done * width, base + done * width, count - done, width,
                                               marks + words);
}
