/* The types of quantised blocks, each as a list of its fields. Any bytes are a valid block, and every bit of
 * one belongs to exactly one field.
 *
 * A block is cut into sub-blocks of 16 or 32 codes. In most types a code stands for
 *     scale * (sub-scale - its zero) * (code - its zero) - minimum * sub-minimum.
 */
#ifndef HANSA_BLOCKS_FIELDS_H
#define HANSA_BLOCKS_FIELDS_H

#include "core/bytes.h"

#include <hansa/model.h>

/* Some bits of each code. The first `run` codes have the lowest bits of `run` bytes, the next ones the bits
 * above those, and so on until these bytes are full and the next `run` bytes begin. */
typedef struct code_layer {
    uint8_t offset; /* in the block */
    uint8_t bits;   /* 1, 2, 4 or 8; 0 if there is no such layer */
    uint8_t run;    /* a multiple of 32; or 16 with 4 bits; or 1 with 1 bit */
    uint8_t place;  /* of its lowest bit in the code */
} code_layer;

/* Each is spelt out in scale_loops.c. */
typedef enum sub_scale_packing {
    NO_SUB_SCALES,
    SUB_SCALES_Q2_K,
    SUB_SCALES_Q3_K,
    SUB_SCALES_Q4_K,
    SUB_SCALES_Q6_K,
    SUB_SCALES_IQ4_XS,
    SUB_SCALES_EXPONENT
} sub_scale_packing;

enum { NO_FIELD = 255 };

typedef struct block_type {
    hansa_block_layout layout;
    code_layer layers[2];
    uint8_t scale_offset, minimum_offset; /* of a float16, or NO_FIELD */
    uint8_t sub_length;
    uint8_t sub_scales; /* a sub_scale_packing; there are sub-minimums too if there is a minimum */
    uint8_t sub_scale_zero, code_zero; /* differences from these are taken as int8 */
    bool has_peaks; /* quantisers may force one code of each sub-block to the range's end */
} block_type;

/* By the numbers that are stored. A block of nibbles is any 16 bytes of packed 4-bit codes. */
enum { BLOCK_OF_NIBBLES = 13, BLOCK_TYPE_COUNT };
extern const block_type hansa_block_types[BLOCK_TYPE_COUNT];

/* NULL if its fields are not known. */
const block_type *hansa_block_type_of(const hansa_block_layout *layout);

static inline unsigned code_bits_of(const block_type *type) {
    return (unsigned)type->layers[0].bits + type->layers[1].bits;
}

static inline size_t sub_blocks_of(const block_type *type) {
    return type->layout.length / type->sub_length;
}

/* All but the codes of some blocks, as arrays. Those that the type lacks are NULL. */
typedef struct block_scales {
    uint16_t *scales, *minimums;        /* for each block */
    uint8_t *sub_scales, *sub_minimums; /* for each sub-block */
} block_scales;

#endif
