#include "copy/views.h"

#include "copy/planner.h"
#include "core/bytes.h"
#include "core/error.h"

#include <assert.h>
#include <stdlib.h>

hansa_status hansa_view_check_writable(const tensor_view *view) {
    if (!view->count)
        return HANSA_OK;
    index_space space;
    hansa_space_from_views(&space, &view, 1);
    if (hansa_space_may_revisit(&space))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the output cannot hold the values: its strides may make it overlap itself");
    return HANSA_OK;
}

void hansa_copy_apart(hansa_context *context, const tensor_view *to, const tensor_view *from) {
    assert(hansa_views_have_one_shape(to, from));
    assert(!hansa_views_overlap(to, from));
    if (!to->count)
        return;
    copy_job job;
    job.to = to->data;
    job.from = from->data;
    job.to_bits = to->element_bits;
    job.from_bits = from->element_bits;
    hansa_space_from_views(&job.space, (const tensor_view *[]){to, from}, 2);
    hansa_copy_run(context, &job);
}

static hansa_status make_dense(hansa_context *context, tensor_view *view, void **memory) {
    *memory = malloc(view->nbytes);
    if (!*memory)
        return FAIL_MEMORY("a temporary copy of an input");
    tensor_view copy = hansa_view_dense_like(view, *memory);
    hansa_copy_apart(context, &copy, view);
    *view = copy;
    return HANSA_OK;
}

hansa_status hansa_view_force_shape(hansa_context *context, tensor_view *view, const tensor_view *model,
                                    void **memory) {
    assert(view->count == model->count);
    *memory = NULL;
    if (!view->count || hansa_views_have_one_shape(view, model) ||
        hansa_view_reshape(view, model->rank, model->shape))
        return HANSA_OK;
    TRY(make_dense(context, view, memory));
    hansa_view_reshape(view, model->rank, model->shape);
    return HANSA_OK;
}

/* The copy starts at an element that starts on a byte. */
static hansa_status copy_span(tensor_view *view, const uint8_t *start, size_t size, void **memory) {
    size_t skipped = (size_t)(start - view->data);
    size_t lead = view->element_bits < 8 ? skipped % view->element_bits : 0;
    uint8_t *copy = *memory = malloc(lead + size);
    if (!copy)
        return FAIL_MEMORY("a temporary copy of an input");
    memcpy(copy + lead, start, size);
    view->offset -= (int64_t)((skipped - lead) * 8 / view->element_bits);
    view->data = copy;
    view->size = lead + size;
    return HANSA_OK;
}

hansa_status hansa_view_detach(hansa_context *context, tensor_view *view, const tensor_view *written,
                               void **memory) {
    *memory = NULL;
    if (!hansa_views_overlap(view, written))
        return HANSA_OK;
    /* What is broadcast is copied once, and so is what repeats in any other way. */
    tensor_view distinct = *view;
    for (int number = 0; number < view->rank; number++)
        if (!view->strides[number]) {
            distinct.count /= view->shape[number];
            distinct.shape[number] = 1;
        }
    distinct.nbytes = (size_t)divide_up((uint64_t)distinct.count * view->element_bits, 8);
    const uint8_t *start = NULL;
    size_t span = hansa_view_span(view, &start);
    if (span < distinct.nbytes)
        return copy_span(view, start, span, memory);
    TRY(make_dense(context, &distinct, memory));
    for (int number = 0; number < view->rank; number++)
        if (view->strides[number])
            view->strides[number] = distinct.strides[number];
    view->data = distinct.data;
    view->size = distinct.size;
    view->offset = 0;
    return HANSA_OK;
}

hansa_status hansa_copy_views(hansa_context *context, const tensor_view *to, const tensor_view *from) {
    assert(hansa_views_have_one_shape(to, from));
    if (hansa_views_coincide(to, from))
        return HANSA_OK;
    if (to->element_bits >= 8 && from->element_bits >= 8 && hansa_view_is_dense(to) &&
        hansa_view_is_dense(from) && hansa_views_overlap(to, from)) {
        memmove(view_first_byte(to), view_first_byte(from), to->nbytes);
        return HANSA_OK;
    }
    tensor_view source = *from;
    void *memory = NULL;
    TRY(hansa_view_detach(context, &source, to, &memory));
    hansa_copy_apart(context, to, &source);
    free(memory);
    return HANSA_OK;
}
