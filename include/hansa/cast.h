/* Converting between numeric types. docs/cast.md has the rules in full.
 *
 * Each element's exact value is rounded once, and subnormals are kept.
 *  - To the same type: the bits are copied, even when saturating.
 *  - To a float: to nearest, with ties to even; to hifloat8 and e8m0, with ties away from zero. Overflow
 *    gives infinity, or else NaN, or else the largest value. NaN stays NaN, or else gives 0.
 *  - A float to an integer: the fraction is dropped, and NaN gives 0. The value is clamped to the type, or
 *    for one under 32 bits to int32, of which it then keeps the low bits.
 *  - An integer to an integer: the low bits are kept.
 *  - To bool: whether it is not zero. A complex number to a real one: the real part.
 *
 * The floating-point environment neither affects the result nor is changed. The output may share memory with
 * the input, which is then read as it was before the call. A call that fails has written nothing.
 */
#ifndef HANSA_CAST_H
#define HANSA_CAST_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

typedef enum hansa_rounding { HANSA_ROUNDING_DEFAULT = 0 } hansa_rounding;

typedef struct hansa_cast_options {
    size_t struct_size;
    bool saturate; /* whatever is out of range, infinity too, gives the nearest finite value */
    hansa_rounding rounding;
} hansa_cast_options;

/* clang-format off */
#define HANSA_CAST_OPTIONS_INIT {sizeof(hansa_cast_options), false, HANSA_ROUNDING_DEFAULT}
/* clang-format on */

/* Whether it is bool, an integer, a float or a complex type. Any two such types can be cast. */
HANSA_API bool hansa_dtype_is_numeric(hansa_dtype dtype);

/* The tensors have equal counts, and elements correspond in row-major order. If `dst` is packed, has no gaps
 * and starts on a byte, the spare bits of its last byte become 0. */
HANSA_API hansa_status hansa_cast(hansa_context *context, const hansa_tensor *src, const hansa_tensor *dst,
                                  const hansa_cast_options *options);

/* The same for `count` elements at the start of two buffers, with sub-byte types packed. */
HANSA_API hansa_status hansa_cast_buffer(hansa_context *context, const void *src, size_t src_size,
                                         hansa_dtype src_dtype, void *dst, size_t dst_capacity,
                                         hansa_dtype dst_dtype, int64_t count,
                                         const hansa_cast_options *options);

HANSA_END_DECLS

#endif
