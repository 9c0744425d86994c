#include "hans/layout.h"

#include "core/error.h"

#include <hansa/dtype_set.h>

#include <inttypes.h>
#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_INVALID_ARGUMENT, __VA_ARGS__)

static hansa_status import_options(const hansa_hans_options *theirs, hansa_hans_options *ours) {
    TRY(hansa_import_struct(ours, sizeof *ours, theirs, SIZE_THROUGH(hansa_hans_options, reserved),
                            "the options struct"));
    if (ours->reserved[0] || ours->reserved[1])
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the options struct sets a reserved field");
    if (ours->max_cores < 0 || ours->max_cores > HANSA_HANS_MAX_CORES)
        return INVALID("max_cores is %d, and must be 1 to %d", ours->max_cores, HANSA_HANS_MAX_CORES);
    if (!ours->max_cores)
        ours->max_cores = HANSA_HANS_DEFAULT_CORES;
    return HANSA_OK;
}

static hansa_status count_cores(int64_t count, const hansa_hans_options *options, size_t *cores) {
    if (count < LEAST_CORE_VALUES)
        return INVALID("HANS needs at least %d values, not %" PRId64, LEAST_CORE_VALUES, count);
    if (count > INT32_MAX)
        return FAIL(HANSA_ERROR_LIMIT, "HANS needs fewer than 2^31 values, not %" PRId64, count);
    if (count % ROW_VALUES)
        return INVALID("HANS needs a multiple of %d values, not %" PRId64, ROW_VALUES, count);
    *cores = min_u64((uint64_t)count / LEAST_CORE_VALUES, (uint64_t)options->max_cores);
    return HANSA_OK;
}

hansa_status hansa_hans_bound(int64_t count, const hansa_hans_options *options, size_t *bound) {
    REQUIRE_POINTER(bound);
    hansa_hans_options settings;
    size_t cores = 0;
    TRY(import_options(options, &settings));
    TRY(count_cores(count, &settings, &cores));
    *bound = hans_bound((size_t)count, cores);
    return HANSA_OK;
}

hansa_status hansa_hans_sizes(int64_t count, hansa_dtype dtype, size_t budget,
                              const hansa_hans_options *options, size_t *mantissa_size, size_t *fixed_size,
                              size_t *var_size) {
    REQUIRE_POINTER(mantissa_size);
    REQUIRE_POINTER(fixed_size);
    REQUIRE_POINTER(var_size);
    hansa_hans_options settings;
    size_t cores = 0;
    TRY(hansa_dtype_set_check(hansa_dtype_group_set(HANSA_GROUP_FLOAT), dtype, "the tensor"));
    TRY(import_options(options, &settings));
    TRY(count_cores(count, &settings, &cores));
    size_t width = (size_t)hansa_dtype_bits(dtype) / 8;
    size_t bound = hans_bound((size_t)count, cores);
    size_t least =
        !budget || settings.reshuff ? bound : HANS_HEADER_SIZE + cores * (TAIL_SIZE + TILE_RESERVE);
    *mantissa_size = (size_t)count * (width - 1);
    *fixed_size = max_u64(budget - budget % width, round_up(least, width));
    *var_size = round_up(max_u64((uint64_t)count, bound - min_u64(bound, *fixed_size)), width);
    return HANSA_OK;
}

static hansa_status import_view(hansa_device device, const hansa_tensor *tensor, const char *name,
                                hansa_dtype_set types, tensor_view *view) {
    TRY(hansa_view_import_on(device, tensor, name, view));
    return hansa_dtype_set_check(types, view->type->code, name);
}

static hansa_status import_buffers(hansa_device device, const hansa_tensor *const tensors[4],
                                   const char *tensor_name, hans_job *job) {
    static const char *const names[] = {"pdf", "mantissa", "fixed", "var"};
    hans_buffer *buffers[] = {&job->pdf, &job->mantissa, &job->fixed, &job->var};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        hansa_dtype dtype = i ? job->tensor.type->code : HANSA_INT32;
        hansa_dtype_set types;
        tensor_view view;
        TRY(hansa_dtype_set_of(&dtype, 1, &types));
        TRY(import_view(device, tensors[i], names[i], types, &view));
        if (!hansa_view_is_dense(&view))
            return INVALID("%s must be contiguous", names[i]);
        *buffers[i] = (hans_buffer){view_first_byte(&view), view.nbytes};
        if (hansa_view_overlaps(&job->tensor, buffers[i]->data, buffers[i]->size))
            return INVALID("%s overlaps %s", names[i], tensor_name);
        for (size_t other = 0; other < i; other++)
            if (hansa_view_overlaps(&view, buffers[other]->data, buffers[other]->size))
                return INVALID("%s overlaps %s", names[i], names[other]);
    }
    return HANSA_OK;
}

hansa_status hansa_hans_prepare(hansa_device device, const hansa_tensor *tensor, const char *tensor_name,
                                const hansa_tensor *pdf, const hansa_tensor *mantissa,
                                const hansa_tensor *fixed, const hansa_tensor *var,
                                const hansa_hans_options *options, hans_job *job) {
    *job = (hans_job){.kernels = hans_kernels_for(hansa_isa_level())};
    TRY(import_options(options, &job->options));
    TRY(import_view(device, tensor, tensor_name, hansa_dtype_group_set(HANSA_GROUP_FLOAT), &job->tensor));
    TRY(count_cores(job->tensor.count, &job->options, &job->cores));
    job->values = hansa_view_is_dense(&job->tensor) ? view_first_byte(&job->tensor) : NULL;
    job->form = (value_form){job->tensor.element_bits / 8, outgrows_cache(job->tensor.nbytes), false};
    job->rows = (size_t)job->tensor.count / ROW_VALUES;
    TRY(import_buffers(device, (const hansa_tensor *[]){pdf, mantissa, fixed, var}, tensor_name, job));

    size_t mantissa_size = job->tensor.nbytes - (size_t)job->tensor.count;
    if (job->pdf.size != 256 * sizeof(int32_t))
        return INVALID("pdf has %zu counts, and must have 256", job->pdf.size / sizeof(int32_t));
    if (job->mantissa.size != mantissa_size)
        return INVALID("mantissa has %zu bytes, and must have exactly %zu", job->mantissa.size,
                       mantissa_size);
    if (job->fixed.size < HANS_HEADER_SIZE)
        return INVALID("fixed has %zu bytes, and needs %d for its header", job->fixed.size, HANS_HEADER_SIZE);
    return HANSA_OK;
}

hansa_status hansa_hans_check_room(const hans_job *job) {
    size_t bound = hans_bound(job->rows * ROW_VALUES, job->cores);
    if (job->options.reshuff && job->fixed.size < bound)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "with reshuff, fixed must reach the bound of %zu bytes, and has %zu", bound,
                    job->fixed.size);
    if (job->fixed.size + job->var.size < bound)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "fixed and var together must reach the bound of %zu bytes, and have %zu and %zu", bound,
                    job->fixed.size, job->var.size);
    return HANSA_OK;
}

hansa_status hansa_hans_refuse_spill(const hans_job *job, size_t spilled_rows) {
    return FAIL(HANSA_ERROR_BUFFER_TOO_SMALL, "var is too small: it has %zu bytes, and %zu spill from fixed",
                job->var.size, spilled_rows * ROW_VALUES);
}

hansa_status hansa_hans_refuse_stream(size_t core) {
    return FAIL(
        HANSA_ERROR_CORRUPT,
        "the stream of core %zu is damaged, or reshuff or the size of fixed is not as it was for encoding",
        core);
}

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

hansa_status hansa_hans_rank_bytes(const hans_job *job, uint8_t top_bytes[256]) {
    uint64_t keys[256];
    for (size_t byte = 0; byte < 256; byte++) {
        int32_t count = (int32_t)load_le(job->pdf.data + 4 * byte, 4);
        if (count < 0)
            return INVALID("pdf[%zu] is %d, and a count cannot be negative", byte, count);
        keys[byte] = (uint64_t)(INT32_MAX - count) << 8 | byte;
    }
    qsort(keys, 256, sizeof keys[0], compare_keys);
    for (size_t rank = 0; rank < 256; rank++)
        top_bytes[rank] = (uint8_t)keys[rank];
    return HANSA_OK;
}
