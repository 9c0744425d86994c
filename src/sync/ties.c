#include "sync/ties.h"

#include "copy/views.h"
#include "core/error.h"

#include <stdlib.h>

static int compare_places(const void *first, const void *second) {
    const named_view *a = *(const named_view *const *)first;
    const named_view *b = *(const named_view *const *)second;
    int order = compare_u64((uintptr_t)a->start, (uintptr_t)b->start);
    order = order ? order : compare_u64(a->span, b->span);
    return order ? order : compare_u64((uintptr_t)a, (uintptr_t)b);
}

static bool are_tied(const tensor_view *a, const tensor_view *b) {
    return a->count && a->type == b->type && hansa_views_have_one_shape(a, b) && hansa_views_coincide(a, b);
}

hansa_status hansa_named_views_import(const hansa_text *names, const hansa_tensor *const *tensors,
                                      size_t count, named_views *list) {
    *list = (named_views){count, NULL, NULL};
    if (count > MOST_SYNC_TENSORS)
        return FAIL(HANSA_ERROR_LIMIT, "there are more than %d tensors", MOST_SYNC_TENSORS);
    if (!count)
        return HANSA_OK;
    REQUIRE_POINTER(names);
    REQUIRE_POINTER(tensors);
    list->views = malloc(count * sizeof *list->views);
    list->by_place = malloc(count * sizeof(named_view *));
    if (!list->views || !list->by_place)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < count; i++) {
        named_view *each = list->by_place[i] = &list->views[i];
        TRY(hansa_sync_import(names[i], tensors[i], &each->view));
        each->name = names[i];
        each->start = NULL;
        each->span = each->view.count ? hansa_view_span(&each->view, &each->start) : 0;
    }
    qsort(list->by_place, count, sizeof(named_view *), compare_places);
    for (size_t i = 0; i < count; i++)
        list->by_place[i]->is_tied_to_previous =
            i && are_tied(&list->by_place[i - 1]->view, &list->by_place[i]->view);
    return HANSA_OK;
}

void hansa_named_views_free(named_views *list) {
    free(list->views);
    free(list->by_place);
}

static uint64_t stride_in_bytes(const tensor_view *view, int axis) {
    return view->shape[axis] > 1 ? (uint64_t)llabs(view->strides[axis]) * (view->element_bits / 8) : 0;
}

/* Modulo `pitch`, all the view's bytes lie within so many from its start. */
static uint64_t extent_within(const tensor_view *view, uint64_t pitch) {
    uint64_t extent = view->element_bits / 8;
    for (int axis = 0; axis < view->rank; axis++)
        if (stride_in_bytes(view, axis) % pitch)
            extent += stride_in_bytes(view, axis) * (uint64_t)(view->shape[axis] - 1);
    return extent;
}

/* Slices of one weight are apart if they take different parts of its rows, at any of its strides. `second`
 * starts no earlier than `first`. */
static bool interleave(const named_view *first, const named_view *second) {
    for (int axis = 0; axis < first->view.rank; axis++) {
        uint64_t pitch = stride_in_bytes(&first->view, axis);
        if (!pitch)
            continue;
        uint64_t distance = ((uintptr_t)second->start - (uintptr_t)first->start) % pitch;
        if (extent_within(&first->view, pitch) <= distance &&
            distance + extent_within(&second->view, pitch) <= pitch)
            return true;
    }
    return false;
}

hansa_status hansa_named_views_check_apart(const named_views *list) {
    for (size_t i = 0; i < list->count; i++) {
        const named_view *first = list->by_place[i];
        if (first->is_tied_to_previous)
            continue;
        if (hansa_view_check_writable(&first->view) != HANSA_OK)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "tensor '%s': %s", PRINTABLE(first->name),
                        hansa_last_error());
        for (size_t j = i + 1; j < list->count; j++) {
            const named_view *second = list->by_place[j];
            if ((uintptr_t)second->start - (uintptr_t)first->start >= first->span)
                break;
            if (!second->is_tied_to_previous && !interleave(first, second))
                return FAIL(
                    HANSA_ERROR_INVALID_ARGUMENT,
                    "tensors '%s' and '%s' share memory, but are neither tied nor separate slices of one "
                    "weight; leave one out, at the sender too",
                    PRINTABLE(first->name), PRINTABLE(second->name));
        }
    }
    return HANSA_OK;
}
