#include "copy/strided.h"

#include "copy/planner.h"
#include "copy/tiling.h"

/* `side` says whether the view is TO or FROM. The other side is the run, of which `bytes` holds a part. */
static void transfer(const tensor_view *view, int side, uint64_t offset, uint8_t *bytes, size_t size) {
    int run = side == TO ? FROM : TO;
    int64_t bits = view->element_bits;
    tensor_view dense = hansa_view_dense_like(view, bytes);
    index_space whole;
    hansa_space_from_views(
        &whole, (const tensor_view *[]){side == TO ? view : &dense, side == TO ? &dense : view}, 2);
    hansa_space_merge(&whole);

    int64_t start = (int64_t)offset * 8;
    int64_t end = (int64_t)min_u64((offset + size) * 8, (uint64_t)(view->count * bits));
    for (int64_t at = start; at < end;) {
        int64_t skipped = at % bits;
        int64_t piece = (int64_t)min_u64((uint64_t)(bits - skipped), (uint64_t)(end - at));
        int64_t first = at / bits;
        copy_job job;
        job.to = side == TO ? view->data : bytes;
        job.from = side == TO ? bytes : view->data;
        job.to_bits = job.from_bits = piece;
        hansa_space_copy(&job.space, &whole);
        job.space.starts[side] += skipped;
        job.space.starts[run] += skipped - start;
        at += piece * hansa_first_box(job.space.axes, whole.rank, first,
                                      piece < bits ? first + 1 : end / bits, job.space.starts);
        hansa_copy_run_here(&job);
    }
}

void hansa_gather(const tensor_view *view, uint64_t offset, uint8_t *out, size_t size) {
    if (!size)
        return;
    out[size - 1] = 0;
    transfer(view, FROM, offset, out, size);
}

void hansa_scatter(const tensor_view *view, uint64_t offset, const uint8_t *data, size_t size) {
    if (size)
        transfer(view, TO, offset, (uint8_t *)data, size);
}
