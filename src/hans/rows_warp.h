/* What the GPU's encoder and decoder share. A thread holds eight values of a row, each of `width` bytes,
 * which is 2 or 4 and a constant. */
#ifndef HANSA_HANS_ROWS_WARP_H
#define HANSA_HANS_ROWS_WARP_H

#include "gpu/warp.h"
#include "hans/gpu_kernels.h"

/* Only the first 2 * width words count. */
typedef struct row_values {
    uint32_t words[8];
} row_values;

/* Only the first width - 1 count. */
typedef struct row_mantissas {
    uint64_t parts[3];
} row_mantissas;

/* A line's work in one tile: the row's width, whether the line is full, and then its place in the stream. */
enum { STEP_WIDTH = 15, STEP_IS_FULL = 16, STEP_FLAGS = LINE_SIZE - 1 };

DEVICE unsigned row_part(void) {
    return thread_number() % ROW_THREADS;
}

/* The number of this thread's first value in a row. */
DEVICE size_t first_value(size_t row) {
    return row * ROW_VALUES + (size_t)row_part() * THREAD_VALUES;
}

/* The line that this thread takes through its core's tiles. */
DEVICE unsigned own_line(void) {
    return block_number() % CORE_BLOCKS * BLOCK_LINES + thread_number() / ROW_THREADS;
}

/* Its place among the 256 counts by falling count, and then by rising byte. No count has its top bit set. */
DEVICE uint32_t rank_of(const rank_memory *pdf, uint32_t byte) {
    uint32_t count = pdf->counts[byte];
    uint32_t rank = 0;
    NOT_UNROLLED
    for (uint32_t first = 0; first < 256; first += 32) {
        UNROLLED
        for (uint32_t other = first; other < first + 32; other += 4) {
            vec16 counts = load16(pdf->counts + other);
            UNROLLED
            for (uint32_t i = 0; i < 4; i++)
                rank += counts.words[i] + (other + i < byte) > count;
        }
    }
    return rank;
}

#endif
