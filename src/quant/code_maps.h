/* How vectors decode the elements of the scaled formats.
 *
 * Every finite value is one of 16 models times a power of 4, and so is the bfloat16 of that model with
 * something added to its high byte. A code therefore becomes an index and that addend. Zero has an index with
 * the top bit set, which looks up nothing. Scaling the 16 models scales every value, and rounds it too. */
#ifndef HANSA_QUANT_CODE_MAPS_H
#define HANSA_QUANT_CODE_MAPS_H

#include "cast/encoding.h"

enum { CODE_MODELS = 16, CODE_MAGNITUDES = 128 };

typedef struct code_map {
    number_encoding codes;
    float values[2 * CODE_MAGNITUDES];
    float model_values[CODE_MODELS];
    uint8_t models[2][CODE_MODELS]; /* their low bytes, and their high ones */
    /* Of the first 8 models, the even ones and then the odd. The others are those, with `later_models` added
     * to their bits. */
    float early_models[CODE_MODELS / 2];
    uint16_t later_models;
    /* By magnitude, for shuffles that reach them all. */
    uint8_t indexes[CODE_MAGNITUDES], addends[CODE_MAGNITUDES];
    /* By the high nibble, for IEEE's layout, where the low one is the index. The first 16 magnitudes follow
     * no rule, and get only their sign from this. */
    uint8_t regular_addends[CODE_MODELS];
} code_map;

/* The first call makes them all. */
const code_map *hansa_code_map(const number_encoding *codes);

#endif
