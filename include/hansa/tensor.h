/* A view of the caller's memory as a tensor. */
#ifndef HANSA_TENSOR_H
#define HANSA_TENSOR_H

#include <hansa/dtype.h>

HANSA_BEGIN_DECLS

/* Callers size their arrays by this, so it never changes. */
#define HANSA_MAX_RANK 32

/* Each value of a sub-byte type has a byte to itself, as in ml_dtypes. Without this flag the values are
 * packed, lowest bits first. It has no effect on wider types. */
#define HANSA_TENSOR_UNPACKED 1U

/* Only the calls of cuda.h take tensors on a GPU. */
typedef enum hansa_device { HANSA_DEVICE_CPU = 0, HANSA_DEVICE_CUDA = 1 } hansa_device;

/* Element (i, j, ...) is element number offset + i * strides[0] + j * strides[1] + ... of the buffer.
 * Every call checks that all elements lie inside the buffer. */
typedef struct hansa_tensor {
    size_t struct_size;
    void *data;     /* the start of the buffer; written only where the tensor is an output */
    size_t size;    /* the buffer's length in bytes */
    int64_t offset; /* where element (0, 0, ...) is */
    hansa_dtype dtype;
    int32_t rank;           /* 0 to HANSA_MAX_RANK */
    const int64_t *shape;   /* `rank` lengths */
    const int64_t *strides; /* `rank` steps, which may be negative or zero; NULL for row-major order */
    hansa_device device;
    uint32_t flags; /* HANSA_TENSOR_* */
} hansa_tensor;

/* clang-format off */
#define HANSA_TENSOR_INIT {sizeof(hansa_tensor), NULL, 0, 0, HANSA_FLOAT32, 0, NULL, NULL, HANSA_DEVICE_CPU, 0}
/* clang-format on */

/* Succeeds if the view is well formed and lies inside its buffer. */
HANSA_API hansa_status hansa_tensor_check(const hansa_tensor *tensor);

/* Bytes that the elements take when laid out with no gaps. Looks only at type, shape and flags. */
HANSA_API hansa_status hansa_tensor_nbytes(const hansa_tensor *tensor, size_t *nbytes);

/* A name, in UTF-8, which needs no closing NUL and may hold others. */
typedef struct hansa_text {
    const char *data;
    size_t size;
} hansa_text;

HANSA_END_DECLS

#endif
