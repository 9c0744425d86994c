#include "cast/cast.h"

#include "cast/route.h"
#include "copy/views.h"
#include "core/error.h"
#include "simd/memory_habits.h"

#include <inttypes.h>
#include <stdlib.h>

static hansa_status find_format(const dtype_info *type, number_encoding *encoding) {
    if (hansa_number_encoding(type, encoding))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_UNSUPPORTED, "%s cannot be cast: it is %s", type->name,
                type->code == HANSA_HIFLOAT4 ? "a block format, whose values need their scales"
                                             : "not a numeric type");
}

static hansa_status run(hansa_context *context, const cast_pair *pair, const tensor_view *to,
                        tensor_view *from) {
    cast_route route;
    if (hansa_cast_route(&route, pair, hansa_isa_level())) {
        route.has_long_input = outgrows_cache(from->nbytes) && view_is_flat(from);
        route.avoids_streams =
            outgrows_cache(to->nbytes) && writes_best_through_cache((uint64_t)hansa_get_num_threads(context));
        return hansa_elementwise_run(context, &(elementwise){hansa_cast_span, &route, to, {from}});
    }
    TRY(hansa_view_check_writable(to));
    TRY(hansa_copy_views(context, to, from));
    hansa_view_clear_spare_bits(to);
    return HANSA_OK;
}

hansa_status hansa_cast_pair_of(const tensor_view *to, const tensor_view *from,
                                const hansa_cast_options *options, cast_pair *pair) {
    hansa_cast_options settings;
    TRY(hansa_import_struct(&settings, sizeof settings, options, SIZE_THROUGH(hansa_cast_options, rounding),
                            "the options"));
    if (settings.rounding != HANSA_ROUNDING_DEFAULT)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "no rounding has the number %d", (int)settings.rounding);
    *pair = (cast_pair){
        .from_bits = from->element_bits, .to_bits = to->element_bits, .saturates = settings.saturate};
    TRY(find_format(from->type, &pair->from));
    TRY(find_format(to->type, &pair->to));
    if (to->count != from->count)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the input is %s and the output is %s, but a cast needs equal counts",
                    hansa_view_text(from).text, hansa_view_text(to).text);
    return HANSA_OK;
}

hansa_status hansa_cast_views(hansa_context *context, tensor_view *to, tensor_view *from,
                              const hansa_cast_options *options) {
    cast_pair pair;
    TRY(hansa_cast_pair_of(to, from, options, &pair));
    if (!to->count)
        return HANSA_OK;
    void *copy = NULL;
    if (!hansa_views_have_one_shape(to, from) && !hansa_view_reshape(to, from->rank, from->shape))
        TRY(hansa_view_force_shape(context, from, to, &copy));
    hansa_status status = run(context, &pair, to, from);
    free(copy);
    return status;
}

hansa_status hansa_cast_to_dense(hansa_context *context, tensor_view *view, hansa_dtype dtype,
                                 void **memory) {
    tensor_view dense = *view;
    dense.type = hansa_dtype_info(dtype);
    dense.element_bits = dense.type->bits;
    bool is_too_large = __builtin_mul_overflow((size_t)view->count, dense.element_bits / 8, &dense.nbytes);
    *memory = is_too_large ? NULL : malloc(dense.nbytes);
    if (!*memory)
        return FAIL_MEMORY("a temporary copy of an input");
    tensor_view written = dense = hansa_view_dense_like(&dense, *memory);
    TRY(hansa_cast_views(context, &written, view, NULL));
    *view = dense;
    return HANSA_OK;
}

void hansa_cast_plan_runs(const dtype_info *to, const dtype_info *from, cast_route *route) {
    cast_pair pair = {.from_bits = from->bits, .to_bits = to->bits};
    hansa_number_encoding(from, &pair.from);
    hansa_number_encoding(to, &pair.to);
    hansa_cast_route(route, &pair, hansa_isa_level());
}

void hansa_cast_run(const dtype_info *to, uint8_t *out, const dtype_info *from, const uint8_t *in,
                    size_t count) {
    cast_route route;
    hansa_cast_plan_runs(to, from, &route);
    hansa_cast_span(&route, out, &in, count, false);
}

hansa_status hansa_cast(hansa_context *context, const hansa_tensor *src, const hansa_tensor *dst,
                        const hansa_cast_options *options) {
    tensor_view from;
    tensor_view to;
    TRY(hansa_view_import_named(src, "src", &from));
    TRY(hansa_view_import_named(dst, "dst", &to));
    return hansa_cast_views(context, &to, &from, options);
}

static hansa_status view_buffer(const void *data, size_t size, hansa_dtype dtype, int64_t count,
                                const char *name, hansa_status if_short, tensor_view *view) {
    hansa_tensor tensor = {.struct_size = sizeof tensor, .dtype = dtype, .rank = 1, .shape = &count};
    if (count < 0)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the element count %" PRId64 " is negative", count);
    TRY(hansa_view_import_shape(&tensor, view));
    if (size < view->nbytes)
        return FAIL(if_short, "%s has %zu bytes, but %s needs %zu", name, size, hansa_view_text(view).text,
                    view->nbytes);
    if (count && !data)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is NULL", name);
    view->data = (uint8_t *)data;
    view->size = size;
    return HANSA_OK;
}

hansa_status hansa_cast_buffer(hansa_context *context, const void *src, size_t src_size,
                               hansa_dtype src_dtype, void *dst, size_t dst_capacity, hansa_dtype dst_dtype,
                               int64_t count, const hansa_cast_options *options) {
    tensor_view from;
    tensor_view to;
    TRY(view_buffer(src, src_size, src_dtype, count, "src", HANSA_ERROR_INVALID_ARGUMENT, &from));
    TRY(view_buffer(dst, dst_capacity, dst_dtype, count, "dst", HANSA_ERROR_BUFFER_TOO_SMALL, &to));
    return hansa_cast_views(context, &to, &from, options);
}
