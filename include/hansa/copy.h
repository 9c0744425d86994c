/* Copies between strided views. See docs/copy.md.
 *
 * Bits are moved unchanged, and elements outside the destination view keep their values. The two views may
 * share memory: the result is then that of copying through a temporary, which may have to be allocated. Where
 * the destination overlaps itself, the last index in row-major order wins. A call that fails has written
 * nothing.
 */
#ifndef HANSA_COPY_H
#define HANSA_COPY_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* The tensors have one type and one shape. A stride of 0 in `src` broadcasts. Mind the order: as in memcpy(),
 * and unlike hansa_cast(), the destination is first. */
HANSA_API hansa_status hansa_copy(hansa_context *context, const hansa_tensor *dst, const hansa_tensor *src);

#define HANSA_VIEW_COPY_MAX_RANK 8

/* CANN's ViewCopy. `dst` and `src` are buffers of one type, of which only the row-major order matters. The
 * other six operands describe a view of each, and are all int32 or all int64: sizes and strides of one
 * length, 1 to 8, and offsets of one element. The sizes are equal, and nothing is negative. */
HANSA_API hansa_status hansa_view_copy(hansa_context *context, const hansa_tensor *dst,
                                       const hansa_tensor *dst_size, const hansa_tensor *dst_stride,
                                       const hansa_tensor *dst_offset, const hansa_tensor *src,
                                       const hansa_tensor *src_size, const hansa_tensor *src_stride,
                                       const hansa_tensor *src_offset);

HANSA_END_DECLS

#endif
