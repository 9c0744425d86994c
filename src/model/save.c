/* Shows tensors in memory as the safetensors file that they would make, so that no copy of it need exist. */
#include "copy/strided.h"
#include "core/error.h"
#include "model/compression.h"
#include "model/header.h"

#include <hansa/cast.h>

#include <stdlib.h>

/* Packs whole groups of eight values, which end on a byte, and takes the bytes wanted from them. */
static hansa_status gather_packing(const tensor_view *view, uint64_t offset, uint8_t *out, size_t size) {
    enum { PIECE = 4096 };
    uint8_t values[PIECE];
    uint8_t packed[PIECE];
    unsigned bits = view->type->bits;
    for (size_t done = 0, part = 0; done < size; done += part) {
        uint64_t first = (offset + done) / bits * 8;
        size_t skipped = (offset + done) % bits;
        int64_t count = (int64_t)min_u64(PIECE, (uint64_t)view->count - first);
        hansa_gather(view, first, values, (size_t)count);
        hansa_tensor from = {
            sizeof from,          values, PIECE, 0, view->type->code, 1, &count, NULL, HANSA_DEVICE_CPU,
            HANSA_TENSOR_UNPACKED};
        hansa_tensor to = {sizeof to, packed,           PIECE, 0, view->type->code, 1, &count,
                           NULL,      HANSA_DEVICE_CPU, 0};
        TRY(hansa_cast(NULL, &from, &to, NULL));
        part = min_u64((size_t)count * bits / 8 - skipped, size - done);
        memcpy(out + done, packed + skipped, part);
    }
    return HANSA_OK;
}

/* The first tensor that ends after this byte of the data. */
static const placed_tensor *find_tensor(const file_plan *plan, uint64_t offset) {
    size_t low = 0;
    for (size_t high = plan->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (plan->tensors[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return &plan->tensors[low];
}

static hansa_status read_planned(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    const file_plan *plan = source->user;
    size_t done = offset < plan->header.size ? min_u64(size, plan->header.size - offset) : 0;
    if (done)
        memcpy(out, plan->header.data + offset, done);
    for (size_t part = 0; done < size; done += part) {
        uint64_t at = offset + done - plan->header.size;
        const placed_tensor *placed = find_tensor(plan, at);
        part = min_u64(placed->end - at, size - done);
        tensor_view view;
        TRY(hansa_view_import(placed->tensor, &view));
        if (!view_is_unpacked(&view))
            hansa_gather(&view, at - placed->start, out + done, part);
        else
            TRY(gather_packing(&view, at - placed->start, out + done, part));
    }
    return HANSA_OK;
}

static hansa_status write_plain(const hansa_source *source, hansa_sink *sink) {
    buffer room = {0};
    hansa_status status = HANSA_OK;
    for (uint64_t done = 0; done < source->size && status == HANSA_OK;) {
        const uint8_t *data = NULL;
        size_t size = min_u64(CHUNK_SIZE, source->size - done);
        status = hansa_source_view(source, done, size, &room, &data);
        if (status == HANSA_OK)
            status = hansa_sink_write(sink, data, size);
        done += size;
    }
    hansa_buffer_free(&room);
    return status;
}

static hansa_status write_archive(hansa_context *context, const hansa_source *source, hansa_sink *sink,
                                  const hansa_compress_options *options) {
    const file_plan *plan = source->user;
    memory_span *spans = calloc(plan->count + 1, sizeof *spans);
    if (!spans)
        return FAIL_MEMORY("the list of tensors");
    tensor_view view;
    for (size_t i = 0; i < plan->count; i++)
        if (hansa_view_import(plan->tensors[i].tensor, &view) == HANSA_OK)
            spans[i] = hansa_span_of_view(&view);
    hansa_status status = hansa_compress_file(
        context, source, (file_setting){.saved = hansa_memory_set(spans, plan->count)}, sink, options);
    free(spans);
    return status;
}

static hansa_status save(hansa_context *context, const hansa_model_content *given, hansa_sink *sink,
                         const hansa_compress_options *options, bool compresses) {
    REQUIRE_POINTER(given);
    REQUIRE_POINTER(sink);
    hansa_model_content content;
    TRY(hansa_import_struct(&content, sizeof content, given,
                            SIZE_THROUGH(hansa_model_content, metadata_count), "the content"));
    if (content.tensor_count) {
        REQUIRE_POINTER(content.names);
        REQUIRE_POINTER(content.tensors);
    }
    if (content.metadata_count) {
        REQUIRE_POINTER(content.metadata_keys);
        REQUIRE_POINTER(content.metadata_values);
    }
    file_plan plan;
    hansa_status status = hansa_plan_file(&content, true, &plan);
    hansa_source source = {.read_at = read_planned, .user = &plan, .size = plan.size};
    if (status == HANSA_OK)
        status = compresses ? write_archive(context, &source, sink, options) : write_plain(&source, sink);
    hansa_file_plan_free(&plan);
    return status;
}

hansa_status hansa_model_save(hansa_context *context, const hansa_model_content *content, hansa_sink *sink,
                              const hansa_compress_options *options) {
    return save(context, content, sink, options, true);
}

hansa_status hansa_model_save_plain(hansa_context *context, const hansa_model_content *content,
                                    hansa_sink *sink) {
    return save(context, content, sink, NULL, false);
}
