/* Archives of one tensor. */
#include "archive/stream.h"

#include "copy/strided.h"
#include "copy/views.h"
#include "core/error.h"

#include <hansa/archive.h>

#include <errno.h>
#include <string.h>

/* Where the elements lie if they have no gaps and start on a byte, else NULL. */
static uint8_t *dense_bytes(const tensor_view *view) {
    return view_is_flat(view) ? view_first_byte(view) : NULL;
}

static int gather_at(void *user, uint64_t offset, void *out, size_t size) {
    hansa_gather(user, offset, out, size);
    return 0;
}

hansa_status hansa_compress_tensor(hansa_context *context, const hansa_tensor *tensor, void *out,
                                   size_t capacity, size_t *out_size, const hansa_compress_options *options) {
    REQUIRE_POINTER(out);
    REQUIRE_POINTER(out_size);
    hansa_compress_options settings;
    tensor_view view;
    TRY(hansa_import_compress_options(options, &settings));
    TRY(hansa_view_import(tensor, &view));
    uint8_t *bytes = dense_bytes(&view);
    if (hansa_view_overlaps(&view, out, capacity))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the tensor");

    hansa_source source = bytes ? hansa_memory_source(bytes, view.nbytes)
                                : (hansa_source){.read_at = gather_at, .user = &view, .size = view.nbytes};
    source_reader reader = {.source = &source};
    hansa_sink sink = memory_sink(out, capacity);
    typed_range range = {0, view.nbytes, view.type->code};
    archive_plan plan = {.ranges = &range, .range_count = 1, .tensor = &view};
    TRY(hansa_archive_write(context, &reader, &plan, &sink, &settings));
    *out_size = sink.size;
    return HANSA_OK;
}

static hansa_status check_same_kind(const hansa_tensor *held, const tensor_view *out) {
    if (!held)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "the archive holds a file, not one tensor");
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

static int scatter_next(void *user, const void *data, size_t size) {
    scatter_target *target = user;
    if (size > target->view->nbytes - target->offset)
        return ENOSPC;
    hansa_scatter(target->view, target->offset, data, size);
    target->offset += size;
    return 0;
}

static hansa_status check_writable(const tensor_view *view, const void *archive, size_t size) {
    TRY(hansa_view_check_writable(view));
    if (hansa_view_overlaps(view, archive, size))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output overlaps the archive");
    return HANSA_OK;
}

hansa_status hansa_decompress_tensor(hansa_context *context, const void *archive, size_t size,
                                     const hansa_tensor *out, const hansa_decompress_options *options) {
    if (size)
        REQUIRE_POINTER(archive);
    hansa_decompress_options settings;
    tensor_view view;
    TRY(hansa_import_decompress_options(options, &settings));
    TRY(hansa_view_import(out, &view));
    uint8_t *bytes = dense_bytes(&view);
    TRY(check_writable(&view, archive, size));

    hansa_source source = hansa_memory_source(archive, size);
    hansa_archive *opened = NULL;
    TRY(hansa_archive_open(&source, &opened));
    hansa_status status = check_same_kind(hansa_archive_tensor(opened), &view);
    hansa_archive_close(opened);
    TRY(status);

    scatter_target target = {.view = &view};
    hansa_sink sink =
        bytes ? memory_sink(bytes, view.nbytes) : (hansa_sink){.write = scatter_next, .user = &target};
    source_reader reader = {.source = &source};
    return hansa_archive_restore(context, &reader, &sink, &settings, NULL);
}
