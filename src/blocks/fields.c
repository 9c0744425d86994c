/* The layouts are those of ggml's ggml-common.h and ggml-quants.c. */
#include "blocks/fields.h"

const block_type hansa_block_types[BLOCK_TYPE_COUNT] = {
    {{"Q4_0", 32, 18}, {{2, 4, 16, 0}}, 0, NO_FIELD, 32, NO_SUB_SCALES, 0, 8, true},
    {{"Q4_1", 32, 20}, {{4, 4, 16, 0}}, 0, 2, 32, NO_SUB_SCALES, 0, 0, false},
    {{"Q5_0", 32, 22}, {{6, 4, 16, 0}, {2, 1, 1, 4}}, 0, NO_FIELD, 32, NO_SUB_SCALES, 0, 16, true},
    {{"Q5_1", 32, 24}, {{8, 4, 16, 0}, {4, 1, 1, 4}}, 0, 2, 32, NO_SUB_SCALES, 0, 0, false},
    {{"Q8_0", 32, 34}, {{2, 8, 32, 0}}, 0, NO_FIELD, 32, NO_SUB_SCALES, 0, 0, true},
    {{"Q2_K", 256, 84}, {{16, 2, 32, 0}}, 80, 82, 16, SUB_SCALES_Q2_K, 0, 0, false},
    {{"Q3_K", 256, 110}, {{32, 2, 32, 0}, {0, 1, 32, 2}}, 108, NO_FIELD, 16, SUB_SCALES_Q3_K, 32, 4, false},
    {{"Q4_K", 256, 144}, {{16, 4, 32, 0}}, 0, 2, 32, SUB_SCALES_Q4_K, 0, 0, false},
    {{"Q5_K", 256, 176}, {{48, 4, 32, 0}, {16, 1, 32, 4}}, 0, 2, 32, SUB_SCALES_Q4_K, 0, 0, false},
    {{"Q6_K", 256, 210}, {{0, 4, 64, 0}, {128, 2, 32, 4}}, 208, NO_FIELD, 16, SUB_SCALES_Q6_K, 0, 32, true},
    {{"IQ4_NL", 32, 18}, {{2, 4, 16, 0}}, 0, NO_FIELD, 32, NO_SUB_SCALES, 0, 8, false},
    {{"IQ4_XS", 256, 136}, {{8, 4, 16, 0}}, 0, NO_FIELD, 32, SUB_SCALES_IQ4_XS, 32, 8, false},
    {{"MXFP4", 32, 17}, {{1, 4, 16, 0}}, NO_FIELD, NO_FIELD, 32, SUB_SCALES_EXPONENT, 0, 0, false},
    {{"nibbles", 32, 16}, {{0, 4, 16, 0}}, NO_FIELD, NO_FIELD, 32, NO_SUB_SCALES, 0, 0, false},
};

const block_type *hansa_block_type_of(const hansa_block_layout *layout) {
    for (size_t i = 0; layout && i < BLOCK_TYPE_COUNT; i++)
        if (strcmp(hansa_block_types[i].layout.name, layout->name) == 0 &&
            hansa_block_types[i].layout.size == layout->size)
            return &hansa_block_types[i];
    return NULL;
}
