#include "copy/matrices.h"

#include "copy/direct.h"

#include <inttypes.h>

/* Moves an axis from the stack to the chain, if one continues it on this side, forwards or backwards. */
static bool extend(chain *indexes, index_space *stack, int side, int64_t step) {
    for (int number = 0; number < stack->rank; number++) {
        axis *along = &stack->axes[number];
        if (imaxabs(along->steps[side]) != indexes->length * step)
            continue;
        if (along->steps[side] < 0)
            reverse_axis(along, stack->starts);
        indexes->space.axes[indexes->space.rank++] = *along;
        indexes->length *= along->length;
        memmove(along, along + 1, (size_t)(--stack->rank - number) * sizeof *along);
        return true;
    }
    return false;
}

static bool extend_columns(matrices *shape) {
    return extend(&shape->columns, &shape->stack, TO, shape->to_column);
}

static bool extend_rows(matrices *shape) {
    return extend(&shape->rows, &shape->stack, FROM, shape->from_row);
}

/* An axis may continue both chains. Short runs cost more in the output than in the source, unless they follow
 * each other there. */
static bool extend_either(matrices *shape, int64_t width) {
    bool has_source_runs = shape->rows.length * width > CACHE_LINE;
    if (has_source_runs && shape->columns.length * width < OUTPUT_RUN)
        return extend_columns(shape) || (!rows_follow_each_other(shape) && extend_rows(shape));
    return (shape->columns.length < shape->rows.length && extend_columns(shape)) || extend_rows(shape) ||
           extend_columns(shape);
}

bool hansa_find_matrices(const index_space *space, int64_t width, matrices *found) {
    if (space->rank < 2)
        return false;
    uint8_t order[HANSA_MAX_RANK];
    hansa_space_order(space, FROM, order);
    int64_t from_row = imaxabs(space->axes[order[0]].steps[FROM]);
    if (from_row < width || from_row >= width + CACHE_LINE)
        return false;
    *found = (matrices){
        .columns.length = 1, .rows.length = 1, .to_column = space->axes[0].steps[TO], .from_row = from_row};
    found->stack.rank = space->rank;
    memcpy(found->stack.starts, space->starts, sizeof space->starts);
    for (int i = 0; i < space->rank; i++)
        found->stack.axes[i] = space->axes[order[i]];
    if (!extend_columns(found) || !extend_rows(found))
        return false;
    while (extend_either(found, width))
        continue;
    return true;
}

void hansa_chain_list(const chain *indexes, int side, int64_t first, int64_t count, const uint8_t *base,
                      const uint8_t **places) {
    int64_t length = indexes->space.axes[0].length;
    int64_t step = indexes->space.axes[0].steps[side];
    odometer walk;
    odometer_start_at(&walk, &indexes->space, 1, first / length);
    for (int64_t index = first % length; count; index = 0) {
        int64_t stretch = length - index < count ? length - index : count;
        const uint8_t *start = base + walk.at[side];
        for (int64_t i = 0; i < stretch; i++)
            places[i] = start + (index + i) * step;
        places += stretch;
        count -= stretch;
        odometer_next(&walk, &indexes->space);
    }
}
