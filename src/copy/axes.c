#include "copy/axes.h"

#include "core/bytes.h"

#include <assert.h>
#include <inttypes.h>

void hansa_space_from_views(index_space *space, const tensor_view *const *views, int count) {
    assert(count >= 1 && count <= MAX_OPERANDS);
    assert(views[0]->rank <= HANSA_MAX_RANK);
    space->rank = 0;
    for (int operand = 0; operand < MAX_OPERANDS; operand++)
        space->starts[operand] = operand < count ? views[operand]->offset * views[operand]->element_bits : 0;
    for (int number = views[0]->rank - 1; number >= 0; number--) {
        /* Nothing bounds the stride of such an axis, so it could overflow in bits. */
        if (views[0]->shape[number] == 1)
            continue;
        axis *along = &space->axes[space->rank++];
        *along = (axis){.length = views[0]->shape[number]};
        for (int operand = 0; operand < count; operand++)
            along->steps[operand] = views[operand]->strides[number] * views[operand]->element_bits;
    }
}

void hansa_space_copy(index_space *to, const index_space *from) {
    memcpy(to, from, offsetof(index_space, axes) + (size_t)from->rank * sizeof(axis));
}

static bool continues(const axis *inner, const axis *outer) {
    for (int operand = 0; operand < MAX_OPERANDS; operand++)
        if (outer->steps[operand] - inner->steps[operand] != (inner->length - 1) * inner->steps[operand])
            return false;
    return true;
}

void hansa_space_merge(index_space *space) {
    int kept = 0;
    for (int number = 0; number < space->rank; number++) {
        const axis *along = &space->axes[number];
        if (along->length == 1)
            continue;
        if (kept && continues(&space->axes[kept - 1], along))
            space->axes[kept - 1].length *= along->length;
        else
            space->axes[kept++] = *along;
    }
    space->rank = kept;
}

void hansa_space_sort(index_space *space) {
    for (int number = 0; number < space->rank; number++) {
        axis along = space->axes[number];
        if (along.steps[0] < 0)
            reverse_axis(&along, space->starts);
        int place = number;
        for (; place > 0 && space->axes[place - 1].steps[0] > along.steps[0]; place--)
            space->axes[place] = space->axes[place - 1];
        space->axes[place] = along;
    }
    hansa_space_merge(space);
}

bool hansa_space_may_revisit(const index_space *space) {
    for (int number = 0; number < space->rank; number++) {
        int64_t step = imaxabs(space->axes[number].steps[0]);
        int64_t reach = 0;
        for (int other = 0; other < space->rank; other++)
            if (other != number && imaxabs(space->axes[other].steps[0]) <= step)
                reach += (space->axes[other].length - 1) * imaxabs(space->axes[other].steps[0]);
        if (space->axes[number].length > 1 && step <= reach)
            return true;
    }
    return false;
}

int64_t hansa_space_fold_run(index_space *space, int64_t unit) {
    if (!space->rank || space->axes[0].steps[TO] != unit || space->axes[0].steps[FROM] != unit)
        return unit;
    unit *= space->axes[0].length;
    space->rank--;
    memmove(&space->axes[0], &space->axes[1], (size_t)space->rank * sizeof(axis));
    return unit;
}

/* 0 wraps round to the largest. */
static uint64_t sorting_key(const index_space *space, int number, int operand) {
    return (uint64_t)imaxabs(space->axes[number].steps[operand]) - 1;
}

void hansa_space_order(const index_space *space, int operand, uint8_t order[HANSA_MAX_RANK]) {
    assert(operand >= 0 && operand < MAX_OPERANDS);
    for (int number = 0; number < space->rank; number++) {
        int place = number;
        for (;
             place > 0 && sorting_key(space, order[place - 1], operand) > sorting_key(space, number, operand);
             place--)
            order[place] = order[place - 1];
        order[place] = (uint8_t)number;
    }
}
