/* The inner loops of deltas. Elements have 1, 2, 4 or 8 bytes. */
#ifndef HANSA_DELTA_KERNELS_H
#define HANSA_DELTA_KERNELS_H

#include "runtime/isa.h"

#include <stddef.h>
#include <stdint.h>

enum { MARKS_PER_WORD = 64 };

/* Sets a bit for each element that differs, and returns how many do. Spare bits of the last word are 0. */
typedef size_t mark_kernel(const uint8_t *data, const uint8_t *base, size_t count, size_t width,
                           uint64_t *marks);

DECLARE_KERNELS(mark_kernel, hansa_mark_changes);

/* A step is the difference of two elements as integers: its magnitude, and below that its sign. Unlike a
 * zigzag code, that keeps the low bits zero in float32 that holds 16-bit values. */
typedef struct step_loops {
    void (*subtract)(const uint8_t *data, const uint8_t *base, size_t count, size_t width, uint8_t *steps);
    /* Turns steps into what must be added, modulo the element's size. */
    void (*unfold)(uint8_t *steps, size_t count, size_t width);
    void (*add)(uint8_t *data, const uint8_t *addends, size_t count, size_t width);
    /* memcpy, from memory that is being read in order. */
    void (*copy)(uint8_t *to, const uint8_t *from, size_t size);
    /* Lists the set bits, and returns their number. Writes up to 4 places more. */
    size_t (*list_marks)(const uint64_t *marks, size_t words, uint32_t *places);
} step_loops;

DECLARE_KERNELS(const step_loops, hansa_step_loops);

static inline mark_kernel *mark_kernel_for(isa_level level) {
    return KERNELS_FOR(level, hansa_mark_changes);
}

static inline const step_loops *step_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_step_loops);
}

#endif
