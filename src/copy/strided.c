#include "copy/strided.h"

#include "core/bytes.h"

/* Steps through a view row by row, after merging the axes that continue each other. */
typedef struct walk {
    int rank;
    int64_t shape[HANSA_MAX_RANK];
    int64_t steps[HANSA_MAX_RANK]; /* in bytes; the innermost axis is first */
    int64_t index[HANSA_MAX_RANK];
    int64_t position;
} walk;

static walk walk_from(const tensor_view *view, int64_t width, int64_t element) {
    walk at = {.rank = 1, .shape = {1}, .steps = {width}, .position = view->offset * width};
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1)
            continue;
        int last = at.rank - 1;
        int64_t step = view->strides[axis] * width;
        if (at.shape[last] == 1)
            at.steps[last] = step;
        if (at.shape[last] == 1 || step == at.shape[last] * at.steps[last]) {
            at.shape[last] *= view->shape[axis];
        } else {
            at.shape[at.rank] = view->shape[axis];
            at.steps[at.rank++] = step;
        }
    }
    for (int axis = 0; axis < at.rank; element /= at.shape[axis++]) {
        at.index[axis] = element % at.shape[axis];
        at.position += at.index[axis] * at.steps[axis];
    }
    return at;
}

/* `count` must not pass the end of the row. */
static void advance(walk *at, int64_t count) {
    for (int axis = 0; axis < at->rank; axis++, count = 1) {
        at->index[axis] += count;
        at->position += count * at->steps[axis];
        if (at->index[axis] < at->shape[axis])
            return;
        at->position -= at->shape[axis] * at->steps[axis];
        at->index[axis] = 0;
    }
}

ALWAYS_INLINE void copy_each(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                             size_t width, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, width);
}

static void copy_row(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step, size_t width,
                     int64_t count) {
    if (to_step == (int64_t)width && from_step == to_step)
        memcpy(to, from, width * (size_t)count);
    else if (width == 1)
        copy_each(to, to_step, from, from_step, 1, count);
    else if (width == 2)
        copy_each(to, to_step, from, from_step, 2, count);
    else if (width == 4)
        copy_each(to, to_step, from, from_step, 4, count);
    else if (width == 8)
        copy_each(to, to_step, from, from_step, 8, count);
    else
        copy_each(to, to_step, from, from_step, width, count);
}

/* Exactly one of `out` and `data` is set. */
static void transfer(const tensor_view *view, uint64_t offset, uint8_t *out, const uint8_t *data,
                     size_t size) {
    size_t width = view->element_bits / 8;
    walk at = walk_from(view, (int64_t)width, (int64_t)(offset / width));
    for (size_t done = 0, skip = offset % width; done < size; skip = 0) {
        size_t piece = min_u64(width - skip, size - done);
        int64_t count = piece < width
                            ? 1
                            : (int64_t)min_u64((size - done) / width, (uint64_t)(at.shape[0] - at.index[0]));
        uint8_t *row = view->data + at.position + skip;
        if (out)
            copy_row(out + done, (int64_t)piece, row, at.steps[0], piece, count);
        else
            copy_row(row, at.steps[0], data + done, (int64_t)piece, piece, count);
        done += piece * (size_t)count;
        advance(&at, count);
    }
}

void hansa_gather(const tensor_view *view, uint64_t offset, uint8_t *out, size_t size) {
    if (size)
        transfer(view, offset, out, NULL, size);
}

void hansa_scatter(const tensor_view *view, uint64_t offset, const uint8_t *data, size_t size) {
    if (size)
        transfer(view, offset, NULL, data, size);
}
