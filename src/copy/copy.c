#include "copy/views.h"
#include "core/error.h"

#include <hansa/copy.h>

hansa_status hansa_copy(hansa_context *context, const hansa_tensor *dst, const hansa_tensor *src) {
    tensor_view to;
    tensor_view from;
    TRY(hansa_view_import_named(dst, "dst", &to));
    TRY(hansa_view_import_named(src, "src", &from));
    if (to.type != from.type || !hansa_views_have_one_shape(&to, &from))
        return FAIL(
            HANSA_ERROR_INVALID_ARGUMENT, "dst is %s and src is %s, but a copy needs the same %s in both",
            hansa_view_text(&to).text, hansa_view_text(&from).text, to.type != from.type ? "type" : "shape");
    return hansa_copy_views(context, &to, &from);
}
