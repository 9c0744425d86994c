/* Choosing between two sources by a mask: CANN's Select, once called SelectWithBytesMask. See docs/copy.md.
 */
#ifndef HANSA_SELECT_H
#define HANSA_SELECT_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* Where the mask is zero, `out` gets src0's element, and elsewhere src1's. That is the reverse of NumPy's
 * where().
 *
 * The sources have out's type, of 1 to 8 bytes. Each has out's shape, or else one element, which stands for
 * all. The mask is bool or an integer type of 1, 2 or 4 bytes. It has a row, along its last axis, for each of
 * out's; its rows may be longer, and the rest of each plays no part. `out` may share memory with any input,
 * which is then read as it was before the call. A call that fails has written nothing. */
HANSA_API hansa_status hansa_select(hansa_context *context, const hansa_tensor *src0,
                                    const hansa_tensor *src1, const hansa_tensor *mask,
                                    const hansa_tensor *out);

/* What an NPU's tiling needs to know of the operands. A shape with exactly one element is a scalar. */
typedef struct hansa_select_operands {
    size_t struct_size;
    const int64_t *src0_shape;
    const int64_t *src1_shape;
    const int64_t *mask_shape;
    bool reuse_mask; /* the NPU may use the mask as scratch space, as it does by default in CANN */
    int32_t src0_rank;
    int32_t src1_rank;
    int32_t mask_rank;
    int32_t value_size; /* 2 or 4 */
    int32_t mask_size;  /* of one element: 1, 2 or 4 */
} hansa_select_operands;

/* clang-format off */
#define HANSA_SELECT_OPERANDS_INIT {sizeof(hansa_select_operands), NULL, NULL, NULL, false, 0, 0, 0, 0, 0}
/* clang-format on */

/* The smallest temporary buffer with which an NPU can run Select, and the largest that helps it.
 * hansa_select() needs none. It is an error if no source is a scalar, the mask is one, an element size is not
 * allowed, the tensor has 2^31 elements or more, or the larger size passes 32 bits. */
HANSA_API hansa_status hansa_select_tmp_size(const hansa_select_operands *operands, uint32_t *min_size,
                                             uint32_t *max_size);
HANSA_API hansa_status hansa_select_min_tmp_size(const hansa_select_operands *operands, uint32_t *size);
HANSA_API hansa_status hansa_select_max_tmp_size(const hansa_select_operands *operands, uint32_t *size);

/* HANSA_OK if an NPU takes these operands; HANSA_ERROR_UNSUPPORTED, with the rule that they break, if it does
 * not. The addresses' alignment is not checked. */
HANSA_API hansa_status hansa_select_check_device(const hansa_select_operands *operands);

HANSA_END_DECLS

#endif
