#include "model/slice.h"

#include "cast/cast.h"
#include "copy/tiling.h"
#include "copy/views.h"
#include "core/error.h"

#include <assert.h>
#include <inttypes.h>

/* As the gguf package gives them: rows of bytes. */
static hansa_status view_blocks(const hansa_model_entry *entry, tensor_view *view) {
    hansa_tensor tensor = {
        .struct_size = sizeof tensor, .dtype = HANSA_UINT8, .rank = entry->rank, .shape = entry->shape};
    int64_t shape[HANSA_MAX_RANK];
    if (entry->rank && entry->rank <= HANSA_MAX_RANK) {
        tensor.shape = memcpy(shape, entry->shape, (size_t)entry->rank * sizeof *shape);
        uint64_t blocks = (uint64_t)shape[entry->rank - 1] / entry->blocks->length;
        shape[entry->rank - 1] = (int64_t)(blocks * entry->blocks->size);
    }
    return hansa_view_import_shape(&tensor, view);
}

static hansa_status view_elements(const hansa_model *model, const hansa_model_entry *entry,
                                  tensor_view *view) {
    if (entry->dtype == HANSA_UNDEFINED)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "its type '%s' is not known to this version of Hansa",
                    hansa_printable(entry->dtype_name).text);
    const hansa_tensor *only = hansa_archive_tensor(model->archive);
    hansa_tensor tensor = {
        .struct_size = sizeof tensor, .dtype = entry->dtype, .rank = entry->rank, .shape = entry->shape};
    return hansa_view_import_shape(only ? only : &tensor, view);
}

hansa_status hansa_view_entry(const hansa_model *model, const hansa_model_entry *entry, tensor_view *view) {
    TRY(entry->blocks ? view_blocks(entry, view) : view_elements(model, entry, view));
    uint64_t size = view->nbytes;
    if (entry->strides) {
        memcpy(view->strides, entry->strides, (size_t)view->rank * sizeof *view->strides);
        if (!hansa_entry_span(entry, view->element_bits, &size))
            return FAIL(HANSA_ERROR_CORRUPT, "the strides of %s lead out of the file",
                        hansa_view_text(view).text);
    }
    if (size != entry->size && !entry->is_varints)
        return FAIL(HANSA_ERROR_CORRUPT,
                    "%s needs %" PRIu64 " bytes, but the file's header gives it %" PRIu64,
                    hansa_view_text(view).text, size, entry->size);
    return HANSA_OK;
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
    plan->is_tangled = plan->expanded_size || hansa_space_may_revisit(space);
    for (int number = -1; number < space->rank; number++) {
        int64_t *pair = number < 0 ? space->starts : space->axes[number].steps;
        int64_t stored = pair[0];
        pair[TO] = pair[1];
        pair[FROM] = stored;
    }
    int64_t bits = plan->stored.element_bits;
    plan->is_bytes = !plan->swapped_size && !plan->expanded_size && plan->stored.type == plan->out.type &&
                     bits == plan->out.element_bits &&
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
    plan->expanded_size = entry->is_varints ? stored->nbytes : 0;
    if (range_count < 0 || range_count > stored->rank)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s cannot take %d ranges", hansa_view_text(stored).text,
                    (int)range_count);
    if (range_count)
        REQUIRE_POINTER(ranges);
    for (int number = 0; number < range_count; number++)
        TRY(narrow_axis(stored, number, ranges[number]));
    TRY(hansa_view_import_named(out, "out", &plan->out));
    TRY(hansa_view_check_writable(&plan->out));
    if (entry->blocks && stored->type != plan->out.type)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it is stored in blocks of %s, which can only be read as uint8",
                    hansa_printable(entry->blocks->name).text);
    plan->swapped_size = entry->is_big_endian && stored->element_bits > 8
                             ? stored->element_bits / (stored->type->kind == KIND_COMPLEX ? 16 : 8)
                             : 0;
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

ALWAYS_INLINE void swap_bytes(uint8_t *bytes, size_t size, size_t width) {
    for (uint8_t *word = bytes; word + width <= bytes + size; word += width)
        store_le(word, __builtin_bswap64(load_le(word, width)) >> (64 - 8 * width), width);
}

hansa_status hansa_slice_deliver(hansa_context *context, const slice_plan *plan, int64_t first, int64_t end,
                                 uint8_t *bytes, size_t size, const hansa_cast_options *options) {
    if (plan->swapped_size)
        WITH_CONSTANT_WIDTH(plan->swapped_size, swap_bytes, bytes, size);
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
