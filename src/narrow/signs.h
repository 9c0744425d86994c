/* The signs of a few neighbouring values. Quantising keeps them, so they tell which wide tensor a narrow one
 * came from. */
#ifndef HANSA_NARROW_SIGNS_H
#define HANSA_NARROW_SIGNS_H

#include "io/source.h"
#include "narrow/recipe.h"

enum { SIGN_COUNT = 64, SIGN_ALIGNMENT = 32 };

typedef struct sign_sample {
    uint64_t negative;
    uint64_t sure; /* the values that are too far from zero to have changed their sign */
} sign_sample;

/* A bit for each negative one of SIGN_COUNT floats. */
uint64_t hansa_wide_signs(const uint8_t *floats, size_t width);

/* Takes the values from `first` on, of the tensor at `offset`. `first` is a multiple of SIGN_ALIGNMENT, and
 * they lie within one block unless that is shorter. */
hansa_status hansa_narrow_signs(const hansa_source *source, uint64_t offset, const narrow_recipe *recipe,
                                uint64_t first, sign_sample *sample);

#endif
