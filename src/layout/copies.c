/* Turns a tiled layout into strided copies. A box of indexes is one copy for each way to choose, for every
 * letter, a stretch in which its digits run evenly. */
#include "copy/planner.h"
#include "copy/tiling.h"
#include "copy/views.h"
#include "layout/tiled.h"

#include <assert.h>

/* A copy between the tiled tensor and the other side: the plain tensor, or a zero. Steps are in bits. */
typedef struct transfer {
    hansa_context *context;
    int tiled_side;
    copy_job start; /* has the batch axes */
    int digit_counts[LETTERS];
    axis digits[LETTERS][MOST_DIGITS]; /* the lowest is first */
} transfer;

typedef struct index_box {
    int64_t first[LETTERS];
    int64_t end[LETTERS];
    int64_t other_steps[LETTERS];
    int64_t other_shift; /* to the box's first element */
} index_box;

/* Nothing bounds the stride of an axis of length 1, so it could overflow in bits. */
static int64_t step_of(int64_t length, int64_t stride, const tensor_view *view) {
    return length > 1 ? stride * view->element_bits : 0;
}

static void find_digit_steps(transfer *move, const tiled_layout *layout, const tensor_view *tiled) {
    int64_t step = 0;
    for (int i = layout->place_count - 1, last_axis = -1; i >= 0; i--) {
        const digit_place *place = &layout->places[i];
        if (place->axis != last_axis)
            step = step_of(tiled->shape[place->axis], tiled->strides[place->axis], tiled);
        last_axis = place->axis;
        axis *digit = &move->digits[place->of][place->is_echo ? 0 : move->digit_counts[place->of]++];
        digit->length = place->radix;
        digit->steps[move->tiled_side] += step;
        step *= place->radix;
    }
}

static void begin(transfer *move, hansa_context *context, const tiled_layout *layout,
                  const tensor_view *tiled, int tiled_side, const tensor_view *other) {
    const tensor_view *views[2] = {tiled_side == TO ? tiled : other, tiled_side == TO ? other : tiled};
    *move = (transfer){
        .context = context,
        .tiled_side = tiled_side,
        .start = {
            views[TO]->data, views[FROM]->data, views[TO]->element_bits, views[FROM]->element_bits, {0}}};
    tensor_view batches[2] = {*views[TO], *views[FROM]};
    batches[TO].rank = batches[FROM].rank = layout->plain.batch_rank;
    hansa_space_from_views(&move->start.space, (const tensor_view *[]){&batches[TO], &batches[FROM]}, 2);
    find_digit_steps(move, layout, tiled);
}

/* Adds to the job the stretch of a letter that begins at `at`, and returns its length. */
static int64_t add_stretch(const transfer *move, const index_box *box, int which, int64_t at, copy_job *job) {
    int other_side = move->tiled_side == TO ? FROM : TO;
    int count = move->digit_counts[which];
    axis *digits = &job->space.axes[job->space.rank];
    int64_t step = box->other_steps[which];
    job->space.starts[other_side] -= box->first[which] * step;
    for (int i = 0; i < count; step *= digits[i++].length) {
        digits[i] = move->digits[which][i];
        digits[i].steps[other_side] = step;
    }
    job->space.rank += count;
    return hansa_first_box(digits, count, at, box->end[which], job->space.starts);
}

static void copy_box(const transfer *move, const index_box *box) {
    int64_t at[LETTERS];
    for (int which = 0; which < LETTERS; which++) {
        at[which] = box->first[which];
        if (at[which] >= box->end[which])
            return;
    }
    for (int which = 0; which < LETTERS;) {
        copy_job job = move->start;
        job.space.starts[move->tiled_side == TO ? FROM : TO] += box->other_shift;
        int64_t lengths[LETTERS];
        for (int i = 0; i < LETTERS; i++)
            lengths[i] = add_stretch(move, box, i, at[i], &job);
        hansa_copy_run(move->context, &job);
        for (which = 0; which < LETTERS && (at[which] += lengths[which]) == box->end[which]; which++)
            at[which] = box->first[which];
    }
}

static void copy_elements(const transfer *move, const tiled_layout *layout, const tensor_view *plain) {
    const int64_t *lengths = layout->plain.lengths;
    index_box box = {.other_shift = 0};
    for (int which = 0; which < LETTERS; which++) {
        box.end[which] = layout->spans[which];
        box.other_steps[which] = step_of(lengths[which], layout->plain.strides[which], plain);
    }
    if (layout->joins_h_and_w && box.other_steps[AXIS_H] != lengths[AXIS_W] * box.other_steps[AXIS_W]) {
        for (int64_t row = 0; row < lengths[AXIS_H]; row++, box.other_shift += box.other_steps[AXIS_H]) {
            box.first[AXIS_W] = row * lengths[AXIS_W];
            box.end[AXIS_W] = box.first[AXIS_W] + lengths[AXIS_W];
            copy_box(move, &box);
        }
        return;
    }
    /* One box for each place on the diagonal. It holds that group of every matrix. */
    int64_t filters = lengths[AXIS_N] / layout->groups;
    int64_t sharing = layout->groups_per_matrix;
    box.other_steps[AXIS_G] = sharing * filters * box.other_steps[AXIS_N];
    for (int64_t group = 0; group < sharing; group++, box.other_shift += filters * box.other_steps[AXIS_N]) {
        box.end[AXIS_G] = (int64_t)divide_up((uint64_t)(layout->groups - group), (uint64_t)sharing);
        box.first[AXIS_N] = group * filters;
        box.end[AXIS_N] = box.first[AXIS_N] + filters;
        box.first[AXIS_C] = group * lengths[AXIS_C];
        box.end[AXIS_C] = box.first[AXIS_C] + lengths[AXIS_C];
        copy_box(move, &box);
    }
}

static void write_padding(hansa_context *context, const tiled_layout *layout, const tensor_view *tiled) {
    uint8_t zero_bytes[16] = {0};
    tensor_view zero = *tiled;
    memset(zero.strides, 0, sizeof zero.strides);
    zero.data = zero_bytes;
    zero.offset = 0;
    if (layout->is_sparse) {
        hansa_copy_apart(context, tiled, &zero);
        return;
    }
    transfer move;
    begin(&move, context, layout, tiled, TO, &zero);
    index_box box = {.other_shift = 0};
    for (int which = 0; which < LETTERS; which++) {
        box.end[which] = 1;
        for (int i = 0; i < move.digit_counts[which]; i++)
            box.end[which] *= move.digits[which][i].length;
    }
    for (int which = 0; which < LETTERS; which++) {
        box.first[which] = layout->spans[which];
        copy_box(&move, &box);
        box.first[which] = 0;
        box.end[which] = layout->spans[which];
    }
}

void hansa_tile(hansa_context *context, const tiled_layout *layout, const tensor_view *tiled,
                const tensor_view *plain) {
    assert(tiled->count > 0 && tiled->rank == layout->rank);
    assert(!hansa_views_overlap(tiled, plain));
    write_padding(context, layout, tiled);
    if (!plain->count)
        return;
    transfer move;
    begin(&move, context, layout, tiled, TO, plain);
    copy_elements(&move, layout, plain);
}

void hansa_untile(hansa_context *context, const tiled_layout *layout, const tensor_view *tiled,
                  const tensor_view *plain) {
    assert(plain->count > 0 && tiled->rank == layout->rank);
    assert(!hansa_views_overlap(tiled, plain));
    transfer move;
    begin(&move, context, layout, tiled, FROM, plain);
    copy_elements(&move, layout, plain);
}
