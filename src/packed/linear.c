/* The checks of hansa_linear(), and the copies that make its operands dense. */
#include "packed/product.h"

#include "cast/cast.h"
#include "copy/views.h"
#include "core/error.h"

#include <stdlib.h>

typedef struct linear_call {
    tensor_view x, bias, dst;
    bool has_bias;
    void *x_copy, *bias_copy, *dst_copy;
} linear_call;

static hansa_status import_floats(const hansa_tensor *tensor, const char *name, tensor_view *view) {
    TRY(hansa_view_import_named(tensor, name, view));
    if (view->type->code != HANSA_BFLOAT16 && view->type->code != HANSA_FLOAT32)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "%s is %s, and must be bfloat16 or float32", name,
                    view->type->name);
    return HANSA_OK;
}

static hansa_status check_shapes(const linear_call *call, const tensor_view *weight) {
    if (weight->rank != 2)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the weight is %s, and must be a matrix",
                    hansa_view_text(weight).text);
    if (!call->x.rank || view_row_length(&call->x) != weight->shape[1])
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "x is %s and the weight is %s, but their last axes must be equal",
                    hansa_view_text(&call->x).text, hansa_view_text(weight).text);
    if (call->has_bias && (call->bias.rank != 1 || call->bias.shape[0] != weight->shape[0]))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the bias is %s, and must have one value for each row of %s",
                    hansa_view_text(&call->bias).text, hansa_view_text(weight).text);
    tensor_view wanted = call->x;
    wanted.type = call->dst.type;
    wanted.shape[wanted.rank - 1] = weight->shape[0];
    if (!hansa_views_have_one_shape(&call->dst, &wanted))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output is %s, and must be %s",
                    hansa_view_text(&call->dst).text, hansa_view_text(&wanted).text);
    return hansa_view_check_writable(&call->dst);
}

static float_rows rows_of(const tensor_view *dense) {
    size_t width = dense->element_bits / 8;
    size_t columns = (size_t)view_row_length(dense);
    return (float_rows){view_first_byte(dense), width, columns * width, (size_t)hansa_view_count_rows(dense),
                        columns};
}

static hansa_status compute(hansa_context *context, linear_call *call, const hansa_packed *weight) {
    if (call->has_bias)
        TRY(hansa_cast_to_dense(context, &call->bias, HANSA_FLOAT32, &call->bias_copy));
    if (call->x.count && (!hansa_view_is_dense(&call->x) || hansa_views_overlap(&call->x, &call->dst)))
        TRY(hansa_cast_to_dense(context, &call->x, call->x.type->code, &call->x_copy));
    tensor_view result = call->dst;
    if (!hansa_view_is_dense(&result)) {
        call->dst_copy = malloc(result.nbytes);
        if (!call->dst_copy)
            return FAIL_MEMORY("a temporary output");
        result = hansa_view_dense_like(&result, call->dst_copy);
    }
    TRY(hansa_packed_product(context, weight, rows_of(&call->x), call->bias_copy, rows_of(&result)));
    if (call->dst_copy)
        hansa_copy_apart(context, &call->dst, &result);
    return HANSA_OK;
}

hansa_status hansa_linear(hansa_context *context, const hansa_tensor *x, const hansa_packed *weight,
                          const hansa_tensor *bias, const hansa_tensor *dst) {
    REQUIRE_POINTER(weight);
    linear_call call;
    call.has_bias = bias != NULL;
    call.x_copy = call.bias_copy = call.dst_copy = NULL;
    TRY(import_floats(x, "x", &call.x));
    TRY(import_floats(dst, "the output", &call.dst));
    if (bias)
        TRY(import_floats(bias, "the bias", &call.bias));
    TRY(check_shapes(&call, &weight->original));
    hansa_status status = call.dst.count ? compute(context, &call, weight) : HANSA_OK;
    free(call.x_copy);
    free(call.bias_copy);
    free(call.dst_copy);
    return status;
}
