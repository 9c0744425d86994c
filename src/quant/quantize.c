/* The public calls and their checks. */
#include "quant/quant.h"

#include "cast/cast.h"
#include "copy/views.h"
#include "core/bytes.h"
#include "core/error.h"

#include <stdlib.h>

hansa_status hansa_quantize_view(hansa_context *context, const quant_scheme *quant, const tensor_view *view,
                                 float tensor_scale, uint8_t *elements, uint8_t *scales) {
    quantize_job job = {.quant = quant, .tensor_scale = tensor_scale, .elements = elements, .scales = scales};
    job.streams = outgrows_cache((uint64_t)view->count / 8 * quant->type->bits) &&
                  (uintptr_t)elements % STREAM_ALIGNMENT == 0;
    TRY(hansa_value_reader_open(view, &job.reader));
    return (has_float_scales(quant) ? hansa_quantize_tiles : hansa_quantize_blocks)(context, &job);
}

typedef struct operands {
    quant_scheme quant;
    tensor_view values, elements, scales;
    tensor_view usual_scales;
} operands;

static hansa_status import_operands(const hansa_scheme *scheme, const hansa_tensor *values, const char *name,
                                    const hansa_tensor *elements, const hansa_tensor *scales, operands *all) {
    TRY(hansa_scheme_import(scheme, &all->quant));
    TRY(hansa_view_import_named(values, name, &all->values));
    TRY(hansa_view_import_named(elements, "elements", &all->elements));
    TRY(hansa_view_import_named(scales, "scales", &all->scales));
    if (all->elements.type != all->quant.type || !hansa_views_have_one_shape(&all->values, &all->elements))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the elements are %s, but must be %s in the shape of %s",
                    hansa_view_text(&all->elements).text, all->quant.type->name,
                    hansa_view_text(&all->values).text);
    TRY(hansa_scales_shape(&all->quant, all->values.rank, all->values.shape, &all->usual_scales));
    if (hansa_views_overlap(&all->values, &all->elements) || hansa_views_overlap(&all->values, &all->scales))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s overlaps the elements or the scales", name);
    return HANSA_OK;
}

static hansa_status check_scales(const operands *all, bool type_suits) {
    bool one_each = all->scales.count == 1 && all->usual_scales.count == 1;
    if (type_suits && (one_each || hansa_views_have_one_shape(&all->scales, &all->usual_scales)))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the scales are %s, but must be %s",
                hansa_view_text(&all->scales).text, hansa_view_text(&all->usual_scales).text);
}

hansa_status hansa_quantize(hansa_context *context, const hansa_scheme *scheme, const hansa_tensor *src,
                            const hansa_tensor *elements, const hansa_tensor *scales, float *global_scale) {
    operands all;
    TRY(import_operands(scheme, src, "src", elements, scales, &all));
    TRY(check_scales(&all, all.scales.type == all.usual_scales.type));
    if (!view_is_flat(&all.elements) || view_is_unpacked(&all.elements) || !view_is_flat(&all.scales) ||
        hansa_views_overlap(&all.elements, &all.scales))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the elements and scales must be packed, apart and without gaps");
    bool is_nvfp4 = all.quant.scaling == HANSA_SCALING_NVFP4;
    if (is_nvfp4)
        REQUIRE_POINTER(global_scale);
    uint32_t maximum = 0;
    if (needs_tensor_maximum(&all.quant) || !all.values.count)
        TRY(hansa_find_maximum(context, &all.values, &maximum));
    float tensor_scale = hansa_tensor_scale(&all.quant, maximum);
    if (global_scale)
        *global_scale = is_nvfp4 ? tensor_scale : 1;
    if (all.values.count)
        return hansa_quantize_view(context, &all.quant, &all.values, tensor_scale,
                                   view_first_byte(&all.elements), view_first_byte(&all.scales));
    for (size_t at = 0; at < all.scales.nbytes; at += sizeof(float))
        store_le(view_first_byte(&all.scales) + at, bits_of_float(1), sizeof(float));
    return HANSA_OK;
}

hansa_status hansa_dequantize(hansa_context *context, const hansa_scheme *scheme,
                              const hansa_tensor *elements, const hansa_tensor *scales, float global_scale,
                              const hansa_tensor *dst) {
    operands all;
    TRY(import_operands(scheme, dst, "dst", elements, scales, &all));
    if (all.quant.scaling == HANSA_SCALING_MX && all.scales.type->code == HANSA_UINT8)
        all.scales.type = all.usual_scales.type;
    bool is_usual = all.scales.type == all.usual_scales.type;
    TRY(check_scales(&all,
                     is_usual || (has_float_scales(&all.quant) && all.scales.type->kind == KIND_FLOAT)));
    if (all.values.type->kind != KIND_FLOAT || all.values.type->bits < 8)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the result must be a float of 8 bits or more, not %s",
                    all.values.type->name);
    TRY(hansa_view_check_writable(&all.values));
    if (!all.values.count)
        return HANSA_OK;
    uint8_t *copy = NULL;
    hansa_status status = HANSA_OK;
    if (!is_usual || !view_is_flat(&all.scales)) {
        if (!(copy = malloc(all.usual_scales.nbytes)))
            return FAIL_MEMORY("the scales");
        tensor_view dense = hansa_view_dense_like(&all.usual_scales, copy);
        status = hansa_cast_views(context, &dense, &all.scales, NULL);
    }
    if (status == HANSA_OK)
        status = hansa_dequantize_view(context, &all.quant, &all.elements,
                                       copy ? copy : view_first_byte(&all.scales),
                                       (global_factor){global_scale, false}, &all.values);
    free(copy);
    return status;
}
