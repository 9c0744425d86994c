#include "model/slice.h"

#include "cast/cast.h"
#include "copy/tiling.h"
#include "copy/views.h"
#include "core/error.h"

#include <assert.h>
#include <inttypes.h>

hansa_status hansa_view_entry(const hansa_model *model, const hansa_model_entry *entry, tensor_view *view) {
    TRY(hansa_entry_check_plain(entry));
    if (entry->dtype == HANSA_UNDEFINED)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "its type '%s' is not known to this version",
                    hansa_printable(entry->dtype_name).text);
    const hansa_tensor *only = hansa_archive_tensor(model->archive);
    hansa_tensor tensor = {
        .struct_size = sizeof tensor, .dtype = entry->dtype, .rank = entry->rank, .shape = entry->shape};
    hansa_status status = hansa_view_import_shape(only ? only : &tensor, view);
    if (status == HANSA_OK && view->nbytes != entry->size)
        return FAIL(HANSA_ERROR_CORRUPT, "%s needs %zu bytes, but the file's header gives it %" PRIu64,
                    hansa_view_text(view).text, view->nbytes, entry->size);
    return status;
}

static hansa_status narrow_axis(tensor_view *view, int number, hansa_range range) {
    int64_t length = view->shape[number];
    int64_t last = 0;
    if (range.count < 0 || !range.step ||
        (range.count && (range.start < 0 || range.start >= length ||
                         __builtin_mul_overflow(range.count - 1, range.step, &last) || last < -range.start ||
                         last >= length - range.start)))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%" PRId64 " indexes from %" PRId64 " in steps of %" PRId64
                    " are no range of axis %d, which has the length %" PRId64,
                    range.count, range.start, range.step, number, length);
    if (view->count)
        view->count = view->count / length * range.count;
    view->shape[number] = range.count;
    if (view->count) {
        view->offset += range.start * view->strides[number];
        view->strides[number] *= range.count > 1 ? range.step : 0;
    }
    return HANSA_OK;
}

static void make_space(slice_plan *plan) {
    assert(plan->count && plan->out.count == plan->count && plan->out.rank == plan->stored.rank);
    index_space *space = &plan->space;
    hansa_space_from_views(space, (const tensor_view *[]){&plan->stored, &plan->out}, 2);
    hansa_space_sort(space);
    for (int number = -1; number < space->rank; number++) {
        int64_t *pair = number < 0 ? space->starts : space->axes[number].steps;
        int64_t stored = pair[0];
        pair[TO] = pair[1];
        pair[FROM] = stored;
    }
    int64_t bits = plan->stored.element_bits;
    plan->is_bytes = plan->stored.type == plan->out.type && bits == plan->out.element_bits &&
                     (space->starts[TO] | space->starts[FROM] | plan->count * bits) % 8 == 0 &&
                     (!space->rank || (space->rank == 1 && space->axes[0].steps[TO] == bits &&
                                       space->axes[0].steps[FROM] == bits));
    if (plan->is_bytes) {
        plan->count = plan->count * bits / 8;
        plan->stored.element_bits = 8;
        space->rank = 1;
        space->axes[0] = (axis){plan->count, {8, 8}};
    }
}

hansa_status hansa_slice_plan(const hansa_model *model, const hansa_model_entry *entry,
                              const hansa_range *ranges, int32_t range_count, const hansa_tensor *out,
                              const hansa_cast_options *options, slice_plan *plan) {
    tensor_view *stored = &plan->stored;
    TRY(hansa_view_entry(model, entry, stored));
    if (range_count < 0 || range_count > stored->rank)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s cannot take %d ranges", hansa_view_text(stored).text,
                    (int)range_count);
    if (range_count)
        REQUIRE_POINTER(ranges);
    for (int number = 0; number < range_count; number++)
        TRY(narrow_axis(stored, number, ranges[number]));
    TRY(hansa_view_import_named(out, "out", &plan->out));
    TRY(hansa_view_check_writable(&plan->out));
    if (stored->type != plan->out.type)
        TRY(hansa_cast_buffer(NULL, NULL, 0, stored->type->code, NULL, 0, plan->out.type->code, 0, options));
    plan->count = stored->count;
    if (plan->out.count != plan->count ||
        (plan->count && !hansa_view_reshape(&plan->out, stored->rank, stored->shape)))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is to be read, and out, which is %s, cannot take that shape",
                    hansa_view_text(stored).text, hansa_view_text(&plan->out).text);
    if (plan->count)
        make_space(plan);
    return HANSA_OK;
}

int64_t hansa_slice_place(const slice_plan *plan, int64_t number) {
    int64_t place = plan->space.starts[FROM];
    for (const axis *along = plan->space.axes; along < plan->space.axes + plan->space.rank;
         number /= along++->length)
        place += number % along->length * along->steps[FROM];
    return place;
}

int64_t hansa_slice_count_before(const slice_plan *plan, int64_t bit) {
    int64_t low = 0;
    for (int64_t high = plan->count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (hansa_slice_place(plan, middle) < bit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void view_box(const index_space *box, int operand, int64_t volume, tensor_view *view) {
    view->rank = box->rank;
    view->count = volume;
    view->nbytes = (size_t)divide_up((uint64_t)volume * view->element_bits, 8);
    view->offset = box->starts[operand] / view->element_bits;
    view->is_part = true;
    for (int number = 0; number < box->rank; number++) {
        view->shape[box->rank - 1 - number] = box->axes[number].length;
        view->strides[box->rank - 1 - number] = box->axes[number].steps[operand] / view->element_bits;
    }
}

hansa_status hansa_slice_deliver(hansa_context *context, const slice_plan *plan, int64_t first, int64_t end,
                                 uint8_t *bytes, const hansa_cast_options *options) {
    assert(0 <= first && first < end && end <= plan->count && !plan->is_bytes);
    int64_t origin = slice_origin(plan, first);
    while (first < end) {
        index_space box;
        hansa_space_copy(&box, &plan->space);
        int64_t volume = hansa_first_box(box.axes, box.rank, first, end, box.starts);
        box.starts[FROM] -= 8 * origin;
        tensor_view to = plan->out;
        tensor_view from = plan->stored;
        from.data = bytes;
        view_box(&box, TO, volume, &to);
        view_box(&box, FROM, volume, &from);
        TRY(to.type == from.type && to.element_bits == from.element_bits
                ? hansa_copy_views(context, &to, &from)
                : hansa_cast_views(context, &to, &from, options));
        first += volume;
    }
    return HANSA_OK;
}
