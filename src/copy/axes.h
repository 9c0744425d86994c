/* The index space of an operation on several views of one shape. */
#ifndef HANSA_COPY_AXES_H
#define HANSA_COPY_AXES_H

#include "core/view.h"

/* Operand 0 is the one written. An operand that does not exist has steps of 0. */
enum { MAX_OPERANDS = 4 };

/* The operands of a copy. */
enum { TO, FROM };

typedef struct axis {
    int64_t length;
    int64_t steps[MAX_OPERANDS];
} axis;

typedef struct index_space {
    int rank;
    int64_t starts[MAX_OPERANDS]; /* where each operand's first element is */
    axis axes[HANSA_MAX_RANK];    /* the innermost is first */
} index_space;

/* Makes the axis run backwards over the same elements. */
static inline void reverse_axis(axis *along, int64_t starts[MAX_OPERANDS]) {
    for (int operand = 0; operand < MAX_OPERANDS; operand++) {
        starts[operand] += (along->length - 1) * along->steps[operand];
        along->steps[operand] = -along->steps[operand];
    }
}

/* From views that are not empty. Starts and steps are in bits from each view's `data`. */
void hansa_space_from_views(index_space *space, const tensor_view *const *views, int count);

/* Copies only the axes in use. */
void hansa_space_copy(index_space *to, const index_space *from);

/* Drops axes of length 1, and joins each axis to the one before it where every operand continues. */
void hansa_space_merge(index_space *space);

/* Makes operand 0's steps positive and rising, then merges. This changes the order of the visit. */
void hansa_space_sort(index_space *space);

/* False if each of operand 0's steps passes all that the smaller ones reach, as in any slice or transpose. */
bool hansa_space_may_revisit(const index_space *space);

/* The axes' numbers by the size of the operand's steps, rising; but those of step 0 come last. */
void hansa_space_order(const index_space *space, int operand, uint8_t order[HANSA_MAX_RANK]);

/* If a copy's innermost axis is contiguous on both sides, removes it. Returns the size of a unit afterwards.
 */
int64_t hansa_space_fold_run(index_space *space, int64_t unit);

/* Visits the indexes of the axes from `first_axis` outwards, in order. */
typedef struct odometer {
    int first_axis;
    int64_t at[MAX_OPERANDS];
    int64_t index[HANSA_MAX_RANK];
} odometer;

static inline void odometer_start(odometer *walk, const index_space *space, int first_axis) {
    walk->first_axis = first_axis;
    for (int operand = 0; operand < MAX_OPERANDS; operand++)
        walk->at[operand] = space->starts[operand];
    for (int number = first_axis; number < space->rank; number++)
        walk->index[number] = 0;
}

/* The same, but from the index that has this number. */
static inline void odometer_start_at(odometer *walk, const index_space *space, int first_axis,
                                     int64_t place) {
    odometer_start(walk, space, first_axis);
    for (int number = first_axis; number < space->rank; place /= space->axes[number++].length) {
        walk->index[number] = place % space->axes[number].length;
        for (int operand = 0; operand < MAX_OPERANDS; operand++)
            walk->at[operand] += walk->index[number] * space->axes[number].steps[operand];
    }
}

/* False after the last index. */
static inline bool odometer_next(odometer *walk, const index_space *space) {
    for (int number = walk->first_axis; number < space->rank; number++) {
        const axis *along = &space->axes[number];
        if (++walk->index[number] < along->length) {
            for (int operand = 0; operand < MAX_OPERANDS; operand++)
                walk->at[operand] += along->steps[operand];
            return true;
        }
        walk->index[number] = 0;
        for (int operand = 0; operand < MAX_OPERANDS; operand++)
            walk->at[operand] -= (along->length - 1) * along->steps[operand];
    }
    return false;
}

#endif
