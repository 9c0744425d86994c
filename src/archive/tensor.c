/* Archives of one tensor. */
#include "archive/stream.h"

#include "archive/aliasing.h"
#include "archive/base_list.h"
#include "archive/update.h"
#include "copy/strided.h"
#include "copy/views.h"
#include "core/error.h"
#include "gpu/operand.h"
#include "io/gpu_source.h"

#include <hansa/cuda.h>

#include <string.h>

static uint64_t nameless_key(const tensor_view *view) {
    return hansa_base_key_of_view((hansa_text){"", 0}, view);
}

static hansa_status match_in(const hansa_base *base, const tensor_view *view, base_match *match) {
    return hansa_base_resolve(base, nameless_key(view), match);
}

static hansa_status refuse_unmatched(const hansa_base *base, const tensor_view *view) {
    const tensor_view *only = hansa_base_only_view(base);
    const char *packing = only && only->type == view->type && only->element_bits != view->element_bits
                              ? ", packed otherwise"
                              : "";
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the tensor is %s, but the base is %s%s",
                hansa_view_text(view).text, only ? hansa_view_text(only).text : "not", packing);
}

hansa_status hansa_compress_tensor(hansa_context *context, const hansa_tensor *tensor, void *out,
                                   size_t capacity, size_t *out_size, const hansa_compress_options *options) {
    REQUIRE_POINTER(out);
    REQUIRE_POINTER(out_size);
    hansa_compress_options settings;
    tensor_view view;
    TRY(hansa_import_compress_options(options, &settings));
    TRY(hansa_view_import(tensor, &view));
    if (hansa_view_overlaps(&view, out, capacity))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the tensor");

    hansa_source source = hansa_view_source(&view);
    source_reader reader = {.source = &source};
    hansa_sink sink = memory_sink(out, capacity);
    typed_range range = {
        .size = view.nbytes, .dtype = view.type->code, .row_length = row_length_of(view.rank, view.shape)};
    TRY(match_in(settings.base, &view, &range.base));
    if (settings.base && !range.base.count)
        return refuse_unmatched(settings.base, &view);
    if (match_meets(range.base, hansa_span_of_view(&view)))
        range.base = (base_match){0};
    archive_plan plan = {
        .ranges = &range, .range_count = 1, .tensor = &view, .base = range.base.count ? settings.base : NULL};
    TRY(hansa_archive_write(context, &reader, &plan, &sink, &settings));
    *out_size = sink.size;
    return HANSA_OK;
}

static hansa_status check_same_kind(const hansa_tensor *held, const tensor_view *out) {
    if (!held)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "the archive holds a file, not one tensor; decompress or open it as a file");
    tensor_view view;
    TRY(hansa_view_import_shape(held, &view));
    if (view.type != out->type || !hansa_views_have_one_shape(&view, out))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the archive holds %s, but the output is %s",
                    hansa_view_text(&view).text, hansa_view_text(out).text);
    if (view.element_bits != out->element_bits)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the archive holds its %s values %s, but the output does not", view.type->name,
                    view_is_unpacked(&view) ? "one to a byte" : "packed");
    return HANSA_OK;
}

typedef struct scatter_target {
    const tensor_view *view;
    uint64_t offset;
} scatter_target;

static hansa_status scatter_next(hansa_sink *sink, const uint8_t *data, size_t size) {
    scatter_target *target = sink->user;
    if (size > target->view->nbytes - target->offset)
        return FAIL(HANSA_ERROR_CORRUPT, "the archive holds more bytes than its tensor has");
    hansa_scatter(target->view, target->offset, data, size);
    target->offset += size;
    return HANSA_OK;
}

static hansa_status check_writable(const tensor_view *view, const void *archive, size_t size) {
    TRY(hansa_view_check_writable(view));
    if (hansa_view_overlaps(view, archive, size))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the archive");
    return HANSA_OK;
}

static hansa_status check_fit(const hansa_archive *archive, const hansa_base *base, const tensor_view *out) {
    const hansa_base_info *needed = hansa_archive_needed_base(archive);
    TRY(check_same_kind(hansa_archive_tensor(archive), out));
    base_match match;
    TRY(match_in(base, out, &match));
    return needed && !match.count ? hansa_refuse_base(needed, base, "has another type or shape") : HANSA_OK;
}

static hansa_status find_overlap(const hansa_base *base, const tensor_view *out, bool *in_place) {
    base_match match;
    TRY(match_in(base, out, &match));
    *in_place = match.count == 1 && match.parts->view && hansa_views_coincide(match.parts->view, out);
    if (!*in_place && match_meets(match, hansa_span_of_view(out)))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the base, but is not the base itself");
    return HANSA_OK;
}

static hansa_status restore_tensor(hansa_context *context, const hansa_archive *archive,
                                   const tensor_view *out, const hansa_decompress_options *options) {
    bool in_place = false;
    TRY(check_fit(archive, options->base, out));
    TRY(find_overlap(options->base, out, &in_place));
    if (in_place)
        return hansa_update_in_place(context, archive, nameless_key(out), out, options);
    scatter_target target = {.view = out};
    hansa_sink sink = view_is_flat(out) ? memory_sink(view_first_byte(out), out->nbytes)
                                        : (hansa_sink){.write = scatter_next, .user = &target};
    return hansa_archive_restore(context, &(source_reader){.source = archive->records.source}, &sink, options,
                                 NULL);
}

hansa_status hansa_decompress_tensor(hansa_context *context, const void *archive, size_t size,
                                     const hansa_tensor *out, const hansa_decompress_options *options) {
    if (size)
        REQUIRE_POINTER(archive);
    hansa_decompress_options settings;
    tensor_view view;
    TRY(hansa_import_decompress_options(options, &settings));
    TRY(hansa_view_import(out, &view));
    TRY(check_writable(&view, archive, size));

    hansa_source source = hansa_memory_source(archive, size);
    hansa_archive *opened = NULL;
    TRY(hansa_archive_open(&source, &opened));
    hansa_status status = restore_tensor(context, opened, &view, &settings);
    hansa_archive_close(opened);
    return status;
}

static hansa_status restore_on_gpu(hansa_context *context, hansa_archive *archive, const hansa_base *base,
                                   const tensor_view *out, gpu_queue queue) {
    const uint8_t *stored = hansa_source_on_gpu(archive->records.source, queue.device);
    TRY(check_writable(out, stored, stored ? archive->records.source->size : 0));
    TRY(check_fit(archive, base, out));
    TRY(hansa_archive_set_base(archive, base));
    TRY(hansa_archive_check_other_records(archive));
    return hansa_cuda_archive_read(context, archive, 0, view_first_byte(out), out->nbytes, queue.stream);
}

hansa_status hansa_cuda_decompress_tensor(hansa_context *context, hansa_source *source,
                                          const hansa_base *base, const hansa_tensor *out, void *stream) {
    gpu_queue queue = queue_of(stream);
    tensor_view view;
    hansa_archive *archive = NULL;
    TRY(hansa_gpu_import(&queue, out, "out", &view));
    TRY(hansa_archive_open(source, &archive));
    hansa_status status = restore_on_gpu(context, archive, base, &view, queue);
    hansa_archive_close(archive);
    return status;
}
