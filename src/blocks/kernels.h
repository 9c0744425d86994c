/* The inner loops of the blocks codec. docs/format.md defines its terms. */
#ifndef HANSA_BLOCKS_KERNELS_H
#define HANSA_BLOCKS_KERNELS_H

#include "blocks/fields.h"
#include "runtime/isa.h"

/* `count` blocks of `size` bytes and `length` codes each. */
typedef struct block_row {
    size_t count, size, length;
} block_row;

/* The coder is rANS over 16 symbols whose frequencies sum to 256, so that a table fits a byte shuffle. A
 * state lies from 2^16 up to 2^32, and each of its two low bytes gives a symbol. They are looked up together,
 * and all the arithmetic is in 16 bits, with no gather and nothing to pack. */
enum {
    NIBBLE_SYMBOLS = 16,
    NIBBLE_TOTAL = 256,
    NIBBLE_LANES = 64,
    NIBBLE_STEP = 2 * NIBBLE_LANES,
    /* A kernel may touch this many bytes beyond the words that it puts or takes. */
    NIBBLE_SLACK = 32
};

typedef struct nibble_table {
    uint8_t frequencies[NIBBLE_SYMBOLS]; /* the last is not 0 */
    uint8_t starts[NIBBLE_SYMBOLS];
    uint8_t reciprocals[2][NIBBLE_SYMBOLS]; /* the low and high bytes of 65535 / frequency */
} nibble_table;

typedef struct nibble_coder {
    uint16_t low[NIBBLE_LANES], high[NIBBLE_LANES]; /* the states' halves */
    const nibble_table *tables;
    unsigned shift;    /* a code's symbol is its four bits from this one up */
    size_t sub_length; /* 16 or 32 codes share a context, which is the number of their table */
    bool skips_first;  /* the first of those codes has no symbol, and decodes to one of no use */
} nibble_coder;

typedef struct block_kernels {
    /* Layer 0 of a type sets the codes, and any other adds to them. */
    void (*unpack)(const uint8_t *blocks, block_row row, code_layer layer, bool adds, uint8_t *codes);
    void (*pack)(const uint8_t *codes, block_row row, code_layer layer, uint8_t *blocks);
    /* For an even number of sub-blocks: in each, the place of the first code that is farthest from `zero`. */
    void (*find_peaks)(const uint8_t *codes, size_t count, size_t sub_length, uint8_t zero, uint8_t *places);
    /* Both take a multiple of NIBBLE_STEP codes, and at most a byte of words for each. The encoder goes from
     * the last code to the first, writes backwards from `end`, and returns the new start. */
    uint8_t *(*encode)(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts, size_t count,
                       uint8_t *end);
    const uint8_t *(*decode)(nibble_coder *coder, const uint8_t *words, const uint8_t *contexts, size_t count,
                             uint8_t *codes);
} block_kernels;

DECLARE_KERNELS(const block_kernels, hansa_block_kernels);

static inline const block_kernels *block_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_block_kernels);
}

/* All are for `count` blocks. */
typedef struct block_scale_loops {
    void (*unpack)(const block_type *type, const uint8_t *blocks, size_t count, block_scales scales);
    void (*pack)(const block_type *type, block_scales scales, size_t count, uint8_t *blocks);
    /* A byte for each sub-block that tells how its codes will be spread. */
    void (*levels)(const block_type *type, block_scales scales, size_t count, uint8_t *levels);
    /* Turns `count` levels into contexts, in place. */
    void (*contexts)(uint8_t *levels, size_t count, uint8_t origin, uint8_t last_context);
} block_scale_loops;

DECLARE_KERNELS(const block_scale_loops, hansa_block_scale_loops);

static inline const block_scale_loops *block_scale_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_block_scale_loops);
}

#endif
