/* Bfloat16 weights in three quarters of their memory, and products straight from them. The packed form exists
 * only in memory. docs/packed.md describes it, and bounds the error of a product.
 *
 * Rows run along the last axis. Packed weights never change, so any number of threads may read them at once.
 */
#ifndef HANSA_PACKED_H
#define HANSA_PACKED_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

typedef struct hansa_packed hansa_packed;

/* `weight` is bfloat16, with any shape and strides. What would not shrink is kept at its plain size. */
HANSA_API hansa_status hansa_pack(hansa_context *context, const hansa_tensor *weight, hansa_packed **packed);

/* Accepts NULL. */
HANSA_API void hansa_packed_destroy(hansa_packed *packed);

/* The bytes that hold the values. They are never more than the plain weight's. */
HANSA_API size_t hansa_packed_nbytes(const hansa_packed *packed);

/* Gives back every bit. `dst` is bfloat16, with the weight's shape and any strides. */
HANSA_API hansa_status hansa_unpack(hansa_context *context, const hansa_packed *packed,
                                    const hansa_tensor *dst);

/* Gives the rows that `indexes` names, as an embedding does. They are int32 or int64, from 0. `dst` is
 * bfloat16, and has their shape followed by the length of a row. Nothing is written if an index is out of
 * range. */
HANSA_API hansa_status hansa_unpack_rows(hansa_context *context, const hansa_packed *packed,
                                         const hansa_tensor *indexes, const hansa_tensor *dst);

/* dst = x * transposed weight + bias, summed in float32 and rounded once to the type of `dst`.
 *
 * For a weight of shape [n, k], `x` is [..., k], `dst` is [..., n], and `bias` is [n] or NULL. Each is
 * bfloat16 or float32, with any strides, and `dst` may overlap the others. The result is the same for every
 * thread count and floating-point environment. Its last bits depend on the CPU and on the number of rows in
 * `x`. */
HANSA_API hansa_status hansa_linear(hansa_context *context, const hansa_tensor *x, const hansa_packed *weight,
                                    const hansa_tensor *bias, const hansa_tensor *dst);

HANSA_END_DECLS

#endif
