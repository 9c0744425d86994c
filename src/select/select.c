#include "copy/elementwise.h"
#include "copy/views.h"
#include "core/error.h"
#include "select/kernels.h"

#include <hansa/select.h>

#include <stdlib.h>

typedef struct select_job {
    const select_kernels *kernels;
    select_span span;
    uint8_t patterns[2][SCALAR_PATTERN_SIZE];
} select_job;

/* The inputs are the mask, and then the sources that are not scalars. */
static void run_span(const void *argument, uint8_t *out, const uint8_t *const *inputs, size_t count,
                     bool streams) {
    const select_job *job = argument;
    select_span span = job->span;
    span.mask = *inputs++;
    for (int i = 0; i < 2; i++)
        span.sources[i] = span.is_scalar[i] ? job->patterns[i] : *inputs++;
    job->kernels->select(&span, out, count, streams);
}

static bool is_one_of_widths(const tensor_view *view, unsigned widest) {
    unsigned bits = view->element_bits;
    return bits >= 8 && bits <= 8 * widest && !(bits & (bits - 1));
}

static hansa_status check_source(const tensor_view *source, const char *name, const tensor_view *out) {
    if (!is_one_of_widths(source, 8))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "%s is %s%s, but values must have 1, 2, 4 or 8 bytes", name,
                    source->element_bits < 8 ? "packed " : "", source->type->name);
    if (source->type != out->type || source->element_bits != out->element_bits)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is %s and out is %s%s, but they must have the same type", name, source->type->name,
                    out->element_bits < 8 ? "packed " : "", out->type->name);
    if (source->count != 1 && !hansa_views_have_one_shape(source, out))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%s is %s, but must be a scalar or have the shape of the result, %s", name,
                    hansa_view_text(source).text, hansa_view_text(out).text);
    return HANSA_OK;
}

static hansa_status check_mask_type(const tensor_view *mask) {
    dtype_kind kind = mask->type->kind;
    if ((kind != KIND_BOOL && kind != KIND_SIGNED && kind != KIND_UNSIGNED) || mask->type->bits < 8 ||
        !is_one_of_widths(mask, 4))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the mask is %s, and must be bool or integers of 1, 2 or 4 bytes", mask->type->name);
    return HANSA_OK;
}

/* Gives the mask out's shape. */
static hansa_status fit_mask(hansa_context *context, tensor_view *mask, const tensor_view *out, void **copy) {
    if (hansa_view_count_rows(mask) != hansa_view_count_rows(out) ||
        view_row_length(mask) < view_row_length(out))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the mask is %s and the values are %s, but the mask needs as many rows, at least as long",
                    hansa_view_text(mask).text, hansa_view_text(out).text);
    if (!out->count)
        return HANSA_OK;
    if (mask->rank)
        mask->shape[mask->rank - 1] = view_row_length(out);
    mask->count = out->count;
    mask->nbytes = (size_t)out->count * (mask->element_bits / 8);
    return hansa_view_force_shape(context, mask, out, copy);
}

hansa_status hansa_select(hansa_context *context, const hansa_tensor *src0, const hansa_tensor *src1,
                          const hansa_tensor *mask, const hansa_tensor *out) {
    tensor_view sources[2];
    tensor_view mask_view;
    tensor_view out_view;
    TRY(hansa_view_import_named(src0, "src0", &sources[0]));
    TRY(hansa_view_import_named(src1, "src1", &sources[1]));
    TRY(hansa_view_import_named(mask, "mask", &mask_view));
    TRY(hansa_view_import_named(out, "out", &out_view));
    TRY(check_source(&sources[0], "src0", &out_view));
    TRY(check_source(&sources[1], "src1", &out_view));
    TRY(check_mask_type(&mask_view));
    void *mask_copy = NULL;
    TRY(fit_mask(context, &mask_view, &out_view, &mask_copy));

    size_t width = out_view.element_bits / 8;
    select_job job = {.kernels = select_kernels_for(hansa_isa_level()),
                      .span = {.width = width, .mask_width = mask_view.element_bits / 8}};
    elementwise operation = {run_span, &job, &out_view, {&mask_view}};
    for (int i = 0, inputs = 1; i < 2; i++) {
        job.span.is_scalar[i] = sources[i].count == 1;
        if (!job.span.is_scalar[i])
            operation.inputs[inputs++] = &sources[i];
        for (size_t at = 0; at < SCALAR_PATTERN_SIZE && job.span.is_scalar[i]; at += width)
            memcpy(job.patterns[i] + at, view_first_byte(&sources[i]), width);
    }
    hansa_status status = hansa_elementwise_run(context, &operation);
    free(mask_copy);
    return status;
}
