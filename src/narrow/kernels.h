/* The inner loops of the predictions. They need the default floating-point environment.
 *
 * A quantiser's scales are near those that follow from the extremes of the values, and often just those. So
 * only their *residuals* from such estimates are stored. A writer `learns`: it has the scales, and gets the
 * residuals. A reader has the residuals. Both then get the same codes. */
#ifndef HANSA_NARROW_KERNELS_H
#define HANSA_NARROW_KERNELS_H

#include "narrow/recipe.h"
#include "runtime/isa.h"

/* The values that go through the loops together, within the first-level cache. */
enum { NARROW_TILE = 4096, MOST_TILE_GROUPS = NARROW_TILE / 16 };

/* Of each group. Negative zero counts as below zero. */
typedef struct group_extremes {
    float lowest[MOST_TILE_GROUPS], highest[MOST_TILE_GROUPS];
} group_extremes;

typedef struct value_loops {
    /* Infinity and NaN become 0. */
    void (*widen)(const uint8_t *wide, hansa_dtype dtype, size_t count, float *values);
    /* For groups of 16 or 32. */
    void (*find_extremes)(const float *values, size_t groups, size_t length, group_extremes *found);
} value_loops;

typedef struct block_tile {
    const block_type *type;
    size_t count;                   /* of blocks */
    float *values;                  /* which are overwritten */
    const group_extremes *extremes; /* of the sub-blocks */
    block_scales scales, residuals;
    bool learns;
} block_tile;

typedef struct block_prediction_loops {
    void (*predict)(const block_tile *tile, uint8_t *codes);
} block_prediction_loops;

typedef struct element_loops {
    /* Gives each group's scale. `learnt` has their codes, and is NULL for a reader. */
    void (*scale_groups)(const narrow_recipe *recipe, const group_extremes *extremes, size_t groups,
                         const uint8_t *learnt, uint8_t *residuals, float *scales);
    /* Each `length` values share a scale. The last such run may be short. */
    void (*divide)(const narrow_recipe *recipe, const float *scales, size_t length, size_t count,
                   float *values);
    /* The values are overwritten. */
    void (*round)(const narrow_recipe *recipe, float *values, size_t count, uint8_t *elements);
} element_loops;

DECLARE_KERNELS(const value_loops, hansa_value_loops);
DECLARE_KERNELS(const block_prediction_loops, hansa_block_prediction_loops);
DECLARE_KERNELS(const element_loops, hansa_element_loops);

static inline const value_loops *value_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_value_loops);
}

static inline const block_prediction_loops *block_prediction_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_block_prediction_loops);
}

static inline const element_loops *element_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_element_loops);
}

/* What the codes of IQ4_NL and IQ4_XS stand for, in units of the step. */
static const int16_t iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};

static inline bool has_iq4_levels(const block_type *type) {
    return type->layout.name[0] == 'I';
}

#endif
