/* Reading whole tensors into a GPU's memory. */
#include "archive/gpu_read.h"

#include "core/error.h"
#include "gpu/operand.h"
#include "model/slice.h"

#include <hansa/cuda.h>

#include <stdlib.h>

static hansa_status plan_range(gpu_queue *queue, const hansa_model *model, const hansa_model_entry *entry,
                               const hansa_tensor *out, gpu_range *range) {
    tensor_view stored;
    tensor_view view;
    /* Blocks are read as the bytes that they are. */
    TRY(entry->blocks ? HANSA_OK : hansa_entry_check_plain(entry));
    TRY(hansa_view_entry(model, entry, &stored));
    TRY(hansa_gpu_import(queue, out, "out", &view));
    if (view.type != stored.type || view.element_bits != stored.element_bits || view.count != stored.count)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is to be read, and out is %s; a read into a GPU does not cast",
                    hansa_view_text(&stored).text, hansa_view_text(&view).text);
    *range = (gpu_range){entry->offset, entry->size, view_first_byte(&view), entry->name};
    return HANSA_OK;
}

static hansa_status read_many(hansa_context *context, const hansa_model *model,
                              const hansa_model_entry *const *entries, const hansa_tensor *const *outs,
                              gpu_range *ranges, size_t count, void *stream) {
    gpu_queue queue = queue_of(stream);
    for (size_t i = 0; i < count; i++) {
        const hansa_model_entry *entry = entries[i];
        REQUIRE_POINTER(entry);
        TRY(hansa_blame_tensor(plan_range(&queue, model, entry, outs[i], &ranges[i]), entry->name));
    }
    /* Only empty tensors leave the device unknown. */
    if (queue.device < 0)
        return HANSA_OK;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const hansa_model *holder = holder_of(model, entries[first]);
        while (end < count && holder_of(model, entries[end]) == holder)
            end++;
        TRY(hansa_gpu_read(context, queue,
                           &(gpu_read){holder->stored, holder->archive, ranges + first, end - first, 0}));
    }
    return HANSA_OK;
}

hansa_status hansa_cuda_model_read_many(hansa_context *context, const hansa_model *model,
                                        const hansa_model_entry *const *entries,
                                        const hansa_tensor *const *outs, size_t count, void *stream) {
    REQUIRE_POINTER(model);
    if (!count)
        return HANSA_OK;
    REQUIRE_POINTER(entries);
    REQUIRE_POINTER(outs);
    gpu_range *ranges = calloc(count, sizeof *ranges);
    if (!ranges)
        return FAIL_MEMORY("the list of tensors");
    hansa_status status = read_many(context, model, entries, outs, ranges, count, stream);
    free(ranges);
    return status;
}
