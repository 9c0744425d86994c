/* Reads a scale's thresholds off the codes that dividing gives, so that the two cannot differ. */
#include "quant/kernels.h"

enum { MANTISSAS = 128, CELL = 8 };

/* Keeps every addend above 0. */
enum { ADDEND_BIAS = 32 };

static void find_for_one(const uint8_t *scale, const number_encoding *codes, code_thresholds *thresholds) {
    /* The binade above the scale's, whose quotients lie between 1 and 4. */
    uint16_t first = (uint16_t)(((load_le(scale, 4) >> F32_MANTISSA_BITS) + 1) * MANTISSAS);
    uint16_t values[MANTISSAS];
    uint8_t found[MANTISSAS];
    for (unsigned i = 0; i < MANTISSAS; i++)
        values[i] = (uint16_t)(first + i);
    divide_kernels_for(hansa_isa_level())
        ->encode(&(wide_values){(const uint8_t *)values, MANTISSAS, WIDE_BF16},
                 &(group_divisors){scale, NULL, MANTISSAS, 4},
                 &(code_results){.data = found, .codes = codes});
    unsigned step = (unsigned)MANTISSAS >> codes->mantissa_bits;
    for (unsigned start = 0; start < MANTISSAS; start += CELL) {
        const uint64_t ones = UINT64_MAX / UINT8_MAX;
        unsigned raised = (unsigned)((load_le(found + start, CELL) - found[start] * ones) * ones >> 56);
        /* The first mantissa that is raised, or else the next cell's first, lands on the next code. */
        thresholds->addends[start / CELL] =
            (uint8_t)(ADDEND_BIAS + (found[start] + 1U - found[0]) * step - (start + CELL - raised));
    }
    thresholds->origin[0] = thresholds->origin[1] =
        (uint16_t)(first + ADDEND_BIAS + 256U * thresholds->addends[0] -
                   (found[0] + threshold_offset(codes->mantissa_bits)) * step);
}

bool hansa_find_thresholds(const uint8_t *scales, size_t count, const number_encoding *codes,
                           code_thresholds *thresholds) {
    if (scale_loops_for(hansa_isa_level())->classify(scales, count) != FACTORS_MODERATE)
        return false;
    for (size_t i = 0; i < count; i++)
        find_for_one(scales + i * sizeof(float), codes, thresholds + i);
    return true;
}
