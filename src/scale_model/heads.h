/* The inner loops that decode modelled chunks. */
#ifndef HANSA_SCALE_MODEL_HEADS_H
#define HANSA_SCALE_MODEL_HEADS_H

#include "scale_model/ladder.h"

enum {
    LEAN_STRENGTHS = 4,
    TABLE_COUNT = 4 * LEAN_STRENGTHS,
    SYMBOL_COUNT = 256,
    /* A symbol is a level, and in the top bit a sign. */
    LEVEL_ESCAPE = 0,
    LEVEL_ZERO = 1,
    LEVEL_MASK = 127,
    /* Elements that go through the loops together, within the first-level cache. */
    HEAD_BLOCK = 2048
};

/* A context has the lean's strength in bits 0 and 1, the sum of two scales in bits 2 to 10, and whether signs
 * are flipped in bit 15. Its low four bits are thus its table. */
enum { CONTEXT_SCALE_SHIFT = 2, CONTEXT_FLIPS = 0x8000 };

/* A top is an element's highest 16 bits, or a single byte and 8 zero bits. */
typedef struct head_loops {
    void (*contexts)(const uint16_t *columns, size_t count, unsigned row_scale, uint16_t *contexts);
    /* An escape gets a head of 0, and a flag of 1. */
    void (*tops_of_symbols)(const uint8_t *symbols, const uint16_t *contexts, size_t count, head_shape shape,
                            uint16_t *tops, uint8_t *escapes);
    /* A rest is the bits below the head, and above them the sign unless that is coded. */
    void (*join_rests)(const uint16_t *tops, size_t count, head_shape shape, uint8_t *rests);
} head_loops;

DECLARE_KERNELS(const head_loops, hansa_head_loops);

static inline const head_loops *head_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_head_loops);
}

/* rANS. States lie from 2^15 up to 2^31, and trade 16 bits at a time with the stream. */
enum {
    RANS_LANES = 32,
    RANS_BITS = 12,
    RANS_TOTAL = 1 << RANS_BITS,
    RANS_LOWEST_STATE = 1 << 15,
    /* A kernel may touch this many bytes beyond the words that it takes. */
    RANS_SLACK = 32
};

/* By table and by the state's low bits. */
static inline uint32_t rans_slot(uint32_t symbol, uint32_t frequency, uint32_t place_in_share) {
    return place_in_share << 20 | (frequency - 1) << 8 | symbol;
}

/* Symbol i belongs to lane i modulo RANS_LANES. */
typedef struct rans_kernels {
    /* Takes at most one word for each symbol. Returns the next. */
    const uint8_t *(*decode)(const uint8_t *words, const uint16_t *contexts, size_t count,
                             const uint32_t *slots, uint32_t states[RANS_LANES], uint8_t *symbols);
} rans_kernels;

DECLARE_KERNELS(const rans_kernels, hansa_rans_kernels);

static inline const rans_kernels *rans_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_rans_kernels);
}

#endif
