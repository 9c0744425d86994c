/* One request to read a tensor, or a part of it, into a caller's tensor. */
#ifndef HANSA_MODEL_SLICE_H
#define HANSA_MODEL_SLICE_H

#include "copy/axes.h"
#include "model/model.h"

typedef struct slice_plan {
    tensor_view stored, out; /* only their types, and out's memory, count */
    /* In bits: TO from out's data, and FROM from the entry's start. FROM rises as the elements are counted,
     * unless it `is_tangled`. */
    index_space space;
    int64_t count;
    bool is_bytes; /* one run on both sides, so the elements are single bytes */
    /* Its elements may repeat or interleave, as an expanded tensor's do, or are varints. It is then one
     * piece. */
    bool is_tangled;
    size_t expanded_size; /* of all that an entry's varints stand for; or 0 */
    size_t swapped_size;  /* of each big-endian number; or 0 */
} slice_plan;

/* A view with no memory, and with the strides of the stored elements. Blocks are rows of bytes. */
hansa_status hansa_view_entry(const hansa_model *model, const hansa_model_entry *entry, tensor_view *view);

hansa_status hansa_slice_plan(const hansa_model *model, const hansa_model_entry *entry,
                              const hansa_range *ranges, int32_t range_count, const hansa_tensor *out,
                              const hansa_cast_options *options, slice_plan *plan);

/* The bit of the entry at which an element starts. */
int64_t hansa_slice_place(const slice_plan *plan, int64_t number);

/* How many elements start before a bit of the entry, in a slice that is not tangled. */
int64_t hansa_slice_count_before(const slice_plan *plan, int64_t bit);

/* A byte of the entry, at or just before an element's first, at which some element starts. */
static inline int64_t slice_origin(const slice_plan *plan, int64_t number) {
    int64_t byte = hansa_slice_place(plan, number) / 8;
    return plan->stored.element_bits < 8 ? byte - byte % plan->stored.element_bits : byte;
}

/* Casts the elements from `first` up to `end` into the output. `bytes` starts at the origin of the first, and
 * may be changed. */
hansa_status hansa_slice_deliver(hansa_context *context, const slice_plan *plan, int64_t first, int64_t end,
                                 uint8_t *bytes, size_t size, const hansa_cast_options *options);

#endif
