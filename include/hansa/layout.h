/* Converting between CANN's storage formats. See docs/layouts.md. */
#ifndef HANSA_LAYOUT_H
#define HANSA_LAYOUT_H

#include <hansa/context.h>
#include <hansa/format.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* The tiled format's own value can carry both. Where it does, an option must be 0 or agree with it. */
typedef struct hansa_layout_options {
    size_t struct_size;
    int64_t c0;     /* the block length; by default 32 for 1-byte types and 16 for wider ones */
    int64_t groups; /* of a convolution, for FRACTAL_Z and its 3-D forms; by default 1 */
} hansa_layout_options;

/* clang-format off */
#define HANSA_LAYOUT_OPTIONS_INIT {sizeof(hansa_layout_options), 0, 0}
/* clang-format on */

/* The shape that `plain`, which is in the plain format `plain_format`, has in `format`. Looks only at its
 * type and shape. A tiled shape does not tell the plain one, so there is no inverse. */
HANSA_API hansa_status hansa_format_shape(const hansa_tensor *plain, hansa_format plain_format,
                                          hansa_format format, const hansa_layout_options *options,
                                          int32_t *rank, int64_t shape[HANSA_MAX_RANK]);

/* At least one format is plain, and the other tensor has the shape that hansa_format_shape() gives. Bits are
 * moved unchanged; padding is written as zeros, and ignored when read. Spare bits are treated as by
 * hansa_cast(). The tensors may share memory, and `src` is then read as it was before the call. A call that
 * fails has written nothing. */
HANSA_API hansa_status hansa_to_format(hansa_context *context, const hansa_tensor *src,
                                       hansa_format src_format, const hansa_tensor *dst,
                                       hansa_format dst_format, const hansa_layout_options *options);

HANSA_END_DECLS

#endif
