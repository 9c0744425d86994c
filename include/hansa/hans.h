/* HANS: the buffers of Ascend's HansEncode and HansDecode, byte for byte. See docs/hans.md.
 *
 * The tensor is float16, bfloat16 or float32, with any strides. Its count N is a multiple of 64, at least
 * 32,768 and under 2^31. The four buffers must have no gaps, and no two operands may overlap. An invalid
 * argument is refused before anything is written. After any other failure, the outputs hold nothing of use.
 */
#ifndef HANSA_HANS_H
#define HANSA_HANS_H

#include <hansa/context.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* Every chip has at least the default, and the header has room for the limit. */
#define HANSA_HANS_DEFAULT_CORES 40
#define HANSA_HANS_MAX_CORES 56

typedef struct hansa_hans_options {
    size_t struct_size;
    int32_t max_cores;   /* the chip's vector cores, which shape the output; nothing to do with our threads */
    bool statistic;      /* count the top bytes into `pdf`, rather than read it */
    bool reshuff;        /* the cores' streams follow each other, rather than lie in equal slots */
    uint8_t reserved[2]; /* zero */
    size_t sample_rows;  /* if not 0, `statistic` counts only so many rows of 64 values, spread evenly */
} hansa_hans_options;

/* clang-format off */
#define HANSA_HANS_OPTIONS_INIT {sizeof(hansa_hans_options), 0, false, false, {0, 0}, 0}
/* clang-format on */

/* Encoding needs the sizes of `fixed` and `var` to add up to this; with reshuff, `fixed` alone must reach it.
 */
HANSA_API hansa_status hansa_hans_bound(int64_t count, const hansa_hans_options *options, size_t *bound);

/* Sizes that work for any values, each a whole number of elements. `budget` is the size wanted for `fixed`,
 * or 0 for the bound. It is raised where it would leave a core less than 8,704 bytes, which Ascend's decoder
 * can mishandle, and with reshuff to the bound. */
HANSA_API hansa_status hansa_hans_sizes(int64_t count, hansa_dtype dtype, size_t budget,
                                        const hansa_hans_options *options, size_t *mantissa_size,
                                        size_t *fixed_size, size_t *var_size);

/* `pdf` is 256 int32. The other three buffers have the input's type: `mantissa` takes exactly all but the top
 * byte of each value, `fixed` is 512 bytes or more, and `var` takes the top bytes that do not fit in `fixed`.
 * If it cannot, the result is HANSA_ERROR_BUFFER_TOO_SMALL. Bytes of `fixed` and `var` that are not needed
 * keep their values. */
HANSA_API hansa_status hansa_hans_encode(hansa_context *context, const hansa_tensor *input,
                                         const hansa_tensor *pdf, const hansa_tensor *mantissa,
                                         const hansa_tensor *fixed, const hansa_tensor *var,
                                         const hansa_hans_options *options);

/* Of the options only reshuff counts. It must be as it was for encoding, and so must `pdf` and, without
 * reshuff, the size of `fixed`. The format has no checksum: damage can give wrong values, but never an access
 * out of bounds. */
HANSA_API hansa_status hansa_hans_decode(hansa_context *context, const hansa_tensor *mantissa,
                                         const hansa_tensor *fixed, const hansa_tensor *var,
                                         const hansa_tensor *pdf, const hansa_tensor *out,
                                         const hansa_hans_options *options);

HANSA_END_DECLS

#endif
