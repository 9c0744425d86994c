#include "core/view.h"

#include "core/bytes.h"
#include "core/error.h"

#include <hansa/cann.h>

#include <inttypes.h>
#include <stdio.h>

static hansa_status import_tensor(const hansa_tensor *tensor, hansa_tensor *ours) {
    REQUIRE_POINTER(tensor);
    return hansa_import_struct(ours, sizeof *ours, tensor, SIZE_THROUGH(hansa_tensor, flags), "the tensor");
}

static hansa_status refuse_length(int axis, int64_t length) {
    const char *meaning = length == HANSA_UNKNOWN_DIM       ? "an unknown dimension"
                          : length == HANSA_UNKNOWN_DIM_NUM ? "an unknown rank"
                          : length == HANSA_DUMMY_DIM       ? "a dummy shape"
                                                            : NULL;
    if (meaning)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "axis %d has the negative length %" PRId64
                    ", which stands for %s; the shape must be known",
                    axis, length, meaning);
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "axis %d has the negative length %" PRId64, axis, length);
}

static hansa_status count_elements(tensor_view *view) {
    bool empty = false;
    bool overflow = false;
    view->count = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        int64_t length = view->shape[axis];
        if (length < 0)
            return refuse_length(axis, length);
        view->strides[axis] = view->count;
        empty |= length == 0;
        overflow |= __builtin_mul_overflow(view->count, length, &view->count);
    }
    if (overflow && !empty)
        return FAIL(HANSA_ERROR_LIMIT, "the element count of %s overflows", hansa_view_text(view).text);
    return HANSA_OK;
}

static hansa_status read_shape(const hansa_tensor *tensor, tensor_view *view) {
    /* Clearing the unused axes too would take longer than a short operation does. */
    view->type = hansa_dtype_info(tensor->dtype);
    view->rank = tensor->rank;
    view->data = NULL;
    view->size = 0;
    view->offset = 0;
    view->is_part = false;
    if (!view->type)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no type has the number %d", (int)tensor->dtype);
    if (!view->type->bits)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "a tensor cannot have the type '%s'", view->type->name);
    if (tensor->flags & ~HANSA_TENSOR_UNPACKED)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the tensor has unknown flags 0x%" PRIx32, tensor->flags);
    if (view->rank < 0 || view->rank > HANSA_MAX_RANK)
        return FAIL(view->rank < 0 ? HANSA_ERROR_INVALID_ARGUMENT : HANSA_ERROR_LIMIT,
                    "the rank is %d, and must be 0 to %d", view->rank, HANSA_MAX_RANK);
    if (view->rank) {
        REQUIRE_POINTER(tensor->shape);
        memcpy(view->shape, tensor->shape, (size_t)view->rank * sizeof(int64_t));
    }
    TRY(count_elements(view));

    bool unpacked = view->type->bits < 8 && (tensor->flags & HANSA_TENSOR_UNPACKED);
    view->element_bits = unpacked ? 8 : view->type->bits;
    int64_t nbytes = 0;
    TRY(hansa_dtype_nbytes(unpacked ? HANSA_UINT8 : tensor->dtype, view->count, &nbytes));
    view->nbytes = (size_t)nbytes;
    return HANSA_OK;
}

/* The lowest and highest element numbers of a view that is not empty. False if they overflow. */
static bool find_extent(const tensor_view *view, int64_t *lowest, int64_t *highest) {
    *lowest = *highest = view->offset;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach = 0;
        int64_t *end = view->strides[axis] < 0 ? lowest : highest;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return true;
}

/* The element number furthest from 0, for one that 64 bits cannot hold. */
static long double rough_reach(const tensor_view *view) {
    long double ends[2] = {(long double)view->offset, (long double)view->offset};
    for (int axis = 0; axis < view->rank; axis++)
        ends[view->strides[axis] > 0] +=
            (long double)(view->shape[axis] - 1) * (long double)view->strides[axis];
    return ends[-ends[0] < ends[1]];
}

hansa_status hansa_view_check_reach(const tensor_view *view, uint64_t held) {
    int64_t lowest = 0;
    int64_t highest = 0;
    if (!find_extent(view, &lowest, &highest))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is out of bounds: its strides overflow, and reach about element %.0Lf, but its "
                    "buffer holds %" PRIu64,
                    hansa_view_text(view).text, rough_reach(view), held);
    if (lowest < 0 || (uint64_t)highest >= held)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is out of bounds: it reaches element %" PRId64 ", but its buffer holds %" PRIu64,
                    hansa_view_text(view).text, lowest < 0 ? lowest : highest, held);
    return HANSA_OK;
}

hansa_status hansa_view_import_shape(const hansa_tensor *tensor, tensor_view *view) {
    hansa_tensor ours;
    TRY(import_tensor(tensor, &ours));
    return read_shape(&ours, view);
}

static const char *device_name(hansa_device device) {
    return device == HANSA_DEVICE_CPU    ? "the CPU"
           : device == HANSA_DEVICE_CUDA ? "a GPU"
                                         : "an unknown device";
}

static hansa_status import_view(hansa_device device, const hansa_tensor *tensor, tensor_view *view) {
    hansa_tensor ours;
    TRY(import_tensor(tensor, &ours));
    TRY(read_shape(&ours, view));
    if (ours.device != device)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the tensor is on %s, not on %s", device_name(ours.device),
                    device_name(device));
    if (!view->count)
        return HANSA_OK;
    if (!ours.data)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has no memory: its data is NULL",
                    hansa_view_text(view).text);
    if (ours.strides)
        memcpy(view->strides, ours.strides, (size_t)view->rank * sizeof(int64_t));
    view->data = ours.data;
    view->size = ours.size;
    view->offset = ours.offset;
    return hansa_view_check_reach(view, min_u64(view->size, INT64_MAX / 8) * 8 / view->element_bits);
}

hansa_status hansa_view_import(const hansa_tensor *tensor, tensor_view *view) {
    return import_view(HANSA_DEVICE_CPU, tensor, view);
}

hansa_status hansa_view_import_on(hansa_device device, const hansa_tensor *tensor, const char *name,
                                  tensor_view *view) {
    hansa_status status = import_view(device, tensor, view);
    return status == HANSA_OK ? status : FAIL(status, "%s: %s", name, hansa_last_error());
}

hansa_status hansa_view_import_named(const hansa_tensor *tensor, const char *name, tensor_view *view) {
    return hansa_view_import_on(HANSA_DEVICE_CPU, tensor, name, view);
}

tensor_view hansa_view_dense_like(const tensor_view *view, void *data) {
    tensor_view dense = *view;
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0 && view->count; stride *= view->shape[axis--])
        dense.strides[axis] = stride;
    dense.data = data;
    dense.size = view->nbytes;
    dense.offset = 0;
    return dense;
}

bool hansa_views_have_one_shape(const tensor_view *a, const tensor_view *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0;
}

bool hansa_views_coincide(const tensor_view *a, const tensor_view *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != 1 && a->strides[axis] != b->strides[axis])
            return false;
    return a->element_bits == b->element_bits && view_first_byte(a) == view_first_byte(b) &&
           a->offset * a->element_bits % 8 == b->offset * b->element_bits % 8;
}

bool hansa_view_is_dense(const tensor_view *view) {
    int64_t expected = 1;
    for (int axis = view->rank - 1; axis >= 0 && view->count; axis--) {
        if (view->shape[axis] != 1 && view->strides[axis] != expected)
            return false;
        expected *= view->shape[axis];
    }
    return true;
}

size_t hansa_view_span(const tensor_view *view, const uint8_t **start) {
    int64_t lowest = 0;
    int64_t highest = 0;
    if (!view->count || !find_extent(view, &lowest, &highest))
        return 0;
    size_t skipped = (uint64_t)lowest * view->element_bits / 8;
    *start = view->data + skipped;
    return divide_up(((uint64_t)highest + 1) * view->element_bits, 8) - skipped;
}

bool hansa_view_overlaps(const tensor_view *view, const void *data, size_t size) {
    const uint8_t *start = NULL;
    size_t span = hansa_view_span(view, &start);
    return span && size && (uintptr_t)start < (uintptr_t)data + size &&
           (uintptr_t)data < (uintptr_t)start + span;
}

bool hansa_views_overlap(const tensor_view *a, const tensor_view *b) {
    const uint8_t *start = NULL;
    size_t span = hansa_view_span(a, &start);
    return hansa_view_overlaps(b, start, span);
}

int64_t hansa_view_count_rows(const tensor_view *view) {
    int64_t rows = 1;
    bool overflows = false;
    for (int axis = 0; axis < view->rank - 1; axis++) {
        if (!view->shape[axis])
            return 0;
        overflows |= __builtin_mul_overflow(rows, view->shape[axis], &rows);
    }
    return overflows ? -1 : rows;
}

bool hansa_view_reshape(tensor_view *view, int rank, const int64_t *shape) {
    int64_t strides[HANSA_MAX_RANK];
    /* An even run of elements, made of old axes, from which the new ones are taken. */
    int64_t left = 1;
    int64_t stride = 0;
    int old = view->rank;
    for (int axis = rank - 1; axis >= 0; axis--) {
        while (left % shape[axis]) {
            if (view->shape[--old] == 1)
                continue;
            if (left == 1)
                stride = view->strides[old];
            else if (view->strides[old] != left * stride)
                return false;
            left *= view->shape[old];
        }
        strides[axis] = stride;
        stride *= shape[axis];
        left /= shape[axis];
    }
    view->rank = rank;
    memcpy(view->shape, shape, (size_t)rank * sizeof shape[0]);
    memcpy(view->strides, strides, (size_t)rank * sizeof strides[0]);
    return true;
}

void hansa_view_clear_spare_bits(const tensor_view *view) {
    unsigned used = (unsigned)((uint64_t)view->count * view->element_bits % 8);
    if (used && view_is_flat(view))
        view_first_byte(view)[view->nbytes - 1] &= (uint8_t)((1U << used) - 1);
}

view_text hansa_view_text(const tensor_view *view) {
    view_text result;
    enum { LONGEST_AXIS = sizeof ", -9223372036854775808, ...]" };
    size_t used = (size_t)snprintf(result.text, sizeof result.text, "%s[", view->type->name);
    int axis = 0;
    for (; axis < view->rank && used + LONGEST_AXIS <= sizeof result.text; axis++)
        used += (size_t)snprintf(result.text + used, LONGEST_AXIS, "%s%" PRId64, axis ? ", " : "",
                                 view->shape[axis]);
    snprintf(result.text + used, sizeof result.text - used, "%s]", axis < view->rank ? ", ..." : "");
    return result;
}

hansa_status hansa_tensor_check(const hansa_tensor *tensor) {
    hansa_tensor ours;
    tensor_view view;
    TRY(import_tensor(tensor, &ours));
    return import_view(ours.device == HANSA_DEVICE_CUDA ? HANSA_DEVICE_CUDA : HANSA_DEVICE_CPU, &ours, &view);
}

hansa_status hansa_tensor_nbytes(const hansa_tensor *tensor, size_t *nbytes) {
    REQUIRE_POINTER(nbytes);
    tensor_view view;
    TRY(hansa_view_import_shape(tensor, &view));
    *nbytes = view.nbytes;
    return HANSA_OK;
}
