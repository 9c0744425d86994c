/* CANN's ViewCopy: its operands and rules. */
#include "copy/axes.h"
#include "copy/strided.h"
#include "copy/views.h"
#include "core/bytes.h"
#include "core/error.h"

#include <hansa/copy.h>

#include <inttypes.h>
#include <stdlib.h>

enum { SIZE, STRIDE, OFFSET, LISTS };

typedef struct number_list {
    const dtype_info *type;
    int count;
    int64_t values[HANSA_VIEW_COPY_MAX_RANK];
} number_list;

typedef struct side {
    const char *name;
    tensor_view buffer;
    number_list lists[LISTS];
} side;

static const char *const list_names[2][LISTS] = {{"dst_size", "dst_stride", "dst_offset"},
                                                 {"src_size", "src_stride", "src_offset"}};

static hansa_status read_list(const hansa_tensor *tensor, const char *name, int most, number_list *list) {
    tensor_view view;
    TRY(hansa_view_import_named(tensor, name, &view));
    if (view.type->code != HANSA_INT32 && view.type->code != HANSA_INT64)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is %s, and must be int32 or int64", name,
                    view.type->name);
    if (view.count < 1 || view.count > most)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has %" PRId64 " elements, and must have %s", name,
                    view.count, most == 1 ? "one" : "1 to 8, one for each axis of the view's rank");
    *list = (number_list){.type = view.type, .count = (int)view.count};
    int32_t narrow[HANSA_VIEW_COPY_MAX_RANK];
    bool is_narrow = view.type->code == HANSA_INT32;
    hansa_gather(&view, 0, is_narrow ? (uint8_t *)narrow : (uint8_t *)list->values, view.nbytes);
    for (int i = 0; i < list->count; i++) {
        if (is_narrow)
            list->values[i] = narrow[i];
        if (list->values[i] < 0)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s holds the negative number %" PRId64, name,
                        list->values[i]);
    }
    return HANSA_OK;
}

static hansa_status check_agreement(const side sides[2]) {
    if (sides[0].buffer.type != sides[1].buffer.type)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "dst is %s and src is %s, but a copy needs the same type in both",
                    sides[0].buffer.type->name, sides[1].buffer.type->name);
    const number_list *size = &sides[0].lists[SIZE];
    for (int i = 0; i < 2 * LISTS; i++) {
        const number_list *list = &sides[i / LISTS].lists[i % LISTS];
        const char *name = list_names[i / LISTS][i % LISTS];
        if (list->type != size->type)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                        "dst_size is %s and %s is %s, but sizes, strides and offsets must have the same type",
                        size->type->name, name, list->type->name);
        if (i % LISTS != OFFSET && list->count != size->count)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "dst_size gives the rank %d, but %s gives %d",
                        size->count, name, list->count);
    }
    for (int i = 0; i < size->count; i++)
        if (size->values[i] != sides[1].lists[SIZE].values[i])
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                        "axis %d has the length %" PRId64 " in dst_size, but %" PRId64 " in src_size", i,
                        size->values[i], sides[1].lists[SIZE].values[i]);
    return HANSA_OK;
}

/* Describes the view as if the buffer were dense, and checks that it lies inside. */
static hansa_status find_view(const side *one, tensor_view *view) {
    hansa_tensor shaped = HANSA_TENSOR_INIT;
    shaped.dtype = one->buffer.type->code;
    shaped.rank = one->lists[SIZE].count;
    shaped.shape = one->lists[SIZE].values;
    shaped.flags = view_is_unpacked(&one->buffer) ? HANSA_TENSOR_UNPACKED : 0;
    TRY(hansa_view_import_shape(&shaped, view));
    if (!view->count)
        return HANSA_OK;
    view->offset = one->lists[OFFSET].values[0];
    memcpy(view->strides, one->lists[STRIDE].values, sizeof one->lists[STRIDE].values);
    return hansa_view_check_reach(view, (uint64_t)one->buffer.count);
}

/* The step from each of the buffer's elements to the next, if that is constant. */
static bool find_even_step(const tensor_view *buffer, int64_t *step) {
    index_space space;
    hansa_space_from_views(&space, &buffer, 1);
    hansa_space_merge(&space);
    *step = space.rank ? space.axes[0].steps[0] / buffer->element_bits : 0;
    return space.rank <= 1;
}

static void place_in(tensor_view *view, const tensor_view *buffer, int64_t step) {
    view->data = buffer->data;
    view->size = buffer->size;
    view->offset = buffer->offset + view->offset * step;
    for (int i = 0; i < view->rank; i++)
        view->strides[i] = view->shape[i] > 1 ? view->strides[i] * step : 0;
}

/* Where the element with this number in row-major order lies. */
static int64_t place_of(const tensor_view *view, int64_t number) {
    int64_t place = view->offset;
    for (int i = view->rank - 1; i >= 0; number /= view->shape[i--])
        place += number % view->shape[i] * view->strides[i];
    return place;
}

/* Views the elements from `number` on in the view's last axis, as far as they stay within one row of the
 * buffer. */
static void find_run(const tensor_view *buffer, const tensor_view *view, int64_t number, tensor_view *run) {
    int64_t first = place_of(view, number);
    int64_t step = view->strides[view->rank - 1];
    int64_t row = view_row_length(buffer);
    run->count = view_row_length(view) - number % view_row_length(view);
    if (step)
        run->count =
            (int64_t)min_u64((uint64_t)run->count, divide_up((uint64_t)(row - first % row), (uint64_t)step));
    run->rank = 1;
    run->offset = place_of(buffer, first);
    run->strides[0] = run->count > 1 && step ? step * buffer->strides[buffer->rank - 1] : 0;
}

/* A view of a buffer whose elements are not evenly spaced has no strides of its own, so it goes in runs that
 * have. */
static hansa_status copy_in_runs(hansa_context *context, side sides[2], tensor_view views[2]) {
    void *memory = NULL;
    TRY(hansa_view_detach(context, &sides[1].buffer, &sides[0].buffer, &memory));
    for (int i = 0; i < views[0].rank; i++)
        if (!views[0].strides[i]) {
            views[1].offset += (views[1].shape[i] - 1) * views[1].strides[i];
            views[0].count /= views[0].shape[i];
            views[0].shape[i] = views[1].shape[i] = 1;
        }
    tensor_view runs[2] = {sides[0].buffer, sides[1].buffer};
    for (int64_t number = 0; number < views[0].count; number += runs[0].count) {
        for (int i = 0; i < 2; i++)
            find_run(&sides[i].buffer, &views[i], number, &runs[i]);
        runs[0].count = (int64_t)min_u64((uint64_t)runs[0].count, (uint64_t)runs[1].count);
        runs[0].shape[0] = runs[1].shape[0] = runs[0].count;
        hansa_copy_apart(context, &runs[0], &runs[1]);
    }
    free(memory);
    return HANSA_OK;
}

hansa_status hansa_view_copy(hansa_context *context, const hansa_tensor *dst, const hansa_tensor *dst_size,
                             const hansa_tensor *dst_stride, const hansa_tensor *dst_offset,
                             const hansa_tensor *src, const hansa_tensor *src_size,
                             const hansa_tensor *src_stride, const hansa_tensor *src_offset) {
    const hansa_tensor *buffers[2] = {dst, src};
    const hansa_tensor *lists[2][LISTS] = {{dst_size, dst_stride, dst_offset},
                                           {src_size, src_stride, src_offset}};
    side sides[2] = {{.name = "dst"}, {.name = "src"}};
    for (int i = 0; i < 2; i++) {
        TRY(hansa_view_import_named(buffers[i], sides[i].name, &sides[i].buffer));
        for (int list = 0; list < LISTS; list++)
            TRY(read_list(lists[i][list], list_names[i][list], list == OFFSET ? 1 : HANSA_VIEW_COPY_MAX_RANK,
                          &sides[i].lists[list]));
    }
    TRY(check_agreement(sides));
    tensor_view views[2];
    for (int i = 0; i < 2; i++) {
        hansa_status status = find_view(&sides[i], &views[i]);
        if (status != HANSA_OK)
            return FAIL(status, "%s: %s", sides[i].name, hansa_last_error());
    }
    if (!views[0].count)
        return HANSA_OK;

    int64_t steps[2];
    if (!find_even_step(&sides[0].buffer, &steps[0]) || !find_even_step(&sides[1].buffer, &steps[1]))
        return copy_in_runs(context, sides, views);
    for (int i = 0; i < 2; i++)
        place_in(&views[i], &sides[i].buffer, steps[i]);
    return hansa_copy_views(context, &views[0], &views[1]);
}
