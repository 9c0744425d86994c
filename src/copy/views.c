#include "copy/views.h"

#include "copy/planner.h"
#include "core/bytes.h"
#include "core/error.h"

#include <stdlib.h>

void hansa_copy_apart(hansa_context *context, const tensor_view *to, const tensor_view *from) {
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

hansa_status hansa_view_detach(hansa_context *context, tensor_view *view, const tensor_view *written,
                               void **memory) {
    *memory = NULL;
    if (!hansa_views_overlap(view, written))
        return HANSA_OK;
    /* What is broadcast is copied once. */
    tensor_view distinct = *view;
    for (int number = 0; number < view->rank; number++)
        if (!view->strides[number]) {
            distinct.count /= view->shape[number];
            distinct.shape[number] = 1;
        }
    distinct.nbytes = (size_t)divide_up((uint64_t)distinct.count * view->element_bits, 8);
    *memory = malloc(distinct.nbytes);
    if (!*memory)
        return FAIL_MEMORY("a copy of an input that overlaps the output");
    tensor_view copy = hansa_view_dense_like(&distinct, *memory);
    hansa_copy_apart(context, &copy, &distinct);
    for (int number = 0; number < view->rank; number++)
        if (view->strides[number])
            view->strides[number] = copy.strides[number];
    view->data = copy.data;
    view->size = copy.size;
    view->offset = 0;
    return HANSA_OK;
}

hansa_status hansa_copy_views(hansa_context *context, const tensor_view *to, const tensor_view *from) {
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
