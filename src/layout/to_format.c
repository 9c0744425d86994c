#include "copy/views.h"
#include "core/error.h"
#include "layout/plain.h"
#include "layout/tiled.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct conversion {
    bool is_tiled;
    tiled_layout layout;
    tensor_view
        other; /* the plain tensor with the other format's shape; its strides hold only if that is plain */
} conversion;

static hansa_status check_has_layout(hansa_format format) {
    hansa_format_kind kind = hansa_format_get_kind(format);
    if (kind == HANSA_FORMAT_KIND_NONE)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no format has the number %" PRIu32,
                    hansa_format_primary(format));
    if (kind == HANSA_FORMAT_KIND_MARKER)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "the format %s is only a marker in CANN, and has no layout to convert to or from",
                    hansa_format_name(format));
    if (kind == HANSA_FORMAT_KIND_NAME_ONLY)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the format %s has no published layout",
                    hansa_format_name(format));
    return HANSA_OK;
}

static bool is_plain(hansa_format format) {
    return hansa_format_get_kind(format) == HANSA_FORMAT_KIND_PLAIN;
}

static hansa_status plan_conversion(const tensor_view *plain, hansa_format plain_format, hansa_format format,
                                    const hansa_layout_options *options, conversion *plan) {
    hansa_layout_options settings;
    TRY(hansa_import_struct(&settings, sizeof settings, options, SIZE_THROUGH(hansa_layout_options, groups),
                            "the options"));
    TRY(check_has_layout(plain_format));
    TRY(check_has_layout(format));
    if (!is_plain(plain_format) && !is_plain(format))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "%s and %s are both tiled; convert to a plain format first, and then from that",
                    hansa_format_name(plain_format), hansa_format_name(format));
    if (!is_plain(plain_format))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is tiled, and its shape does not tell the plain one",
                    hansa_format_name(plain_format));
    TRY(hansa_plain_check_rank(plain, plain_format));
    plan->other = *plain;
    plan->is_tiled = !is_plain(format);
    if (!plan->is_tiled && (settings.c0 || (settings.groups && settings.groups != 1)))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s and %s are both plain, and have no %s",
                    hansa_format_name(plain_format), hansa_format_name(format),
                    settings.c0 ? "c0" : "groups");
    if (!plan->is_tiled)
        return hansa_plain_reorder(&plan->other, plain_format, format);
    TRY(hansa_tiled_layout(plain, plain_format, format, &settings, &plan->layout));
    plan->other.rank = plan->layout.rank;
    memcpy(plan->other.shape, plan->layout.shape, sizeof plan->other.shape);
    return HANSA_OK;
}

hansa_status hansa_format_shape(const hansa_tensor *plain, hansa_format plain_format, hansa_format format,
                                const hansa_layout_options *options, int32_t *rank,
                                int64_t shape[HANSA_MAX_RANK]) {
    REQUIRE_POINTER(rank);
    REQUIRE_POINTER(shape);
    tensor_view view;
    conversion plan;
    TRY(hansa_view_import_shape(plain, &view));
    TRY(plan_conversion(&view, plain_format, format, options, &plan));
    *rank = plan.other.rank;
    memcpy(shape, plan.other.shape, (size_t)*rank * sizeof shape[0]);
    return HANSA_OK;
}

/* The plain tensor is views[plain], and views[1] is the source. */
static hansa_status check_pair(const tensor_view views[2], const hansa_format formats[2], int plain,
                               const hansa_layout_options *options, conversion *plan) {
    const tensor_view *other = &views[!plain];
    if (views[0].type != views[1].type)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "dst is %s and src is %s, but they must have the same type",
                    views[0].type->name, views[1].type->name);
    TRY(plan_conversion(&views[plain], formats[plain], formats[!plain], options, plan));
    if (hansa_views_have_one_shape(other, &plan->other))
        return hansa_view_check_writable(&views[0]);
    char with_c0[48] = "";
    if (plan->is_tiled)
        snprintf(with_c0, sizeof with_c0, " with c0 = %" PRId64, plan->layout.c0);
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s in %s is %s in %s%s, but %s has the shape of %s",
                hansa_view_text(&views[plain]).text, hansa_format_name(formats[plain]),
                hansa_view_text(&plan->other).text, hansa_format_name(formats[!plain]), with_c0,
                plain ? "dst" : "src", hansa_view_text(other).text);
}

hansa_status hansa_to_format(hansa_context *context, const hansa_tensor *src, hansa_format src_format,
                             const hansa_tensor *dst, hansa_format dst_format,
                             const hansa_layout_options *options) {
    tensor_view views[2];
    const hansa_format formats[2] = {dst_format, src_format};
    int plain = is_plain(src_format) || !is_plain(dst_format);
    conversion plan;
    TRY(hansa_view_import_named(src, "src", &views[1]));
    TRY(hansa_view_import_named(dst, "dst", &views[0]));
    TRY(check_pair(views, formats, plain, options, &plan));
    if (!views[0].count)
        return HANSA_OK;

    void *memory = NULL;
    TRY(hansa_view_detach(context, &views[1], &views[0], &memory));
    /* A detached source has other strides. */
    if (memory)
        plan_conversion(&views[plain], formats[plain], formats[!plain], options, &plan);
    if (!plan.is_tiled)
        hansa_copy_apart(context, &views[0], &plan.other);
    else
        (plain ? hansa_tile : hansa_untile)(context, &plan.layout, &views[!plain], &views[plain]);
    hansa_view_clear_spare_bits(&views[0]);
    free(memory);
    return HANSA_OK;
}
