/* Element types. */
#ifndef HANSA_DTYPE_H
#define HANSA_DTYPE_H

#include <hansa/status.h>

HANSA_BEGIN_DECLS

/* The numbers are CANN's. Types that CANN lacks count from 256. Archives store them, so none ever changes. */
typedef enum hansa_dtype {
    HANSA_FLOAT32 = 0,
    HANSA_FLOAT16 = 1,
    HANSA_INT8 = 2,
    HANSA_INT32 = 3,
    HANSA_UINT8 = 4,
    HANSA_INT16 = 6,
    HANSA_UINT16 = 7,
    HANSA_UINT32 = 8,
    HANSA_INT64 = 9,
    HANSA_UINT64 = 10,
    HANSA_FLOAT64 = 11,
    HANSA_BOOL = 12,
    HANSA_STRING = 13,
    HANSA_DUAL_SUB_INT8 = 14,
    HANSA_DUAL_SUB_UINT8 = 15,
    HANSA_COMPLEX64 = 16,
    HANSA_COMPLEX128 = 17,
    HANSA_QINT8 = 18,
    HANSA_QINT16 = 19,
    HANSA_QINT32 = 20,
    HANSA_QUINT8 = 21,
    HANSA_QUINT16 = 22,
    HANSA_RESOURCE = 23,
    HANSA_STRING_REF = 24,
    HANSA_DUAL = 25,
    HANSA_VARIANT = 26,
    HANSA_BFLOAT16 = 27,
    HANSA_UNDEFINED = 28,
    HANSA_INT4 = 29,
    HANSA_UINT1 = 30,
    HANSA_INT2 = 31,
    HANSA_UINT2 = 32,
    HANSA_COMPLEX32 = 33,
    HANSA_HIFLOAT8 = 34,
    HANSA_FLOAT8_E5M2 = 35,
    HANSA_FLOAT8_E4M3FN = 36,
    HANSA_FLOAT8_E8M0FNU = 37,
    HANSA_FLOAT6_E3M2FN = 38,
    HANSA_FLOAT6_E2M3FN = 39,
    HANSA_FLOAT4_E2M1FN = 40,
    HANSA_FLOAT4_E1M2 = 41,
    HANSA_HIFLOAT4 = 42,
    HANSA_FLOAT8_E4M3FNUZ = 256,
    HANSA_FLOAT8_E5M2FNUZ = 257,
    HANSA_FLOAT8_E4M3B11FNUZ = 258,
    HANSA_FLOAT8_E4M3 = 259,
    HANSA_FLOAT8_E3M4 = 260,
    HANSA_UINT4 = 261,
    HANSA_INT1 = 262
} hansa_dtype;

/* The name that NumPy or ml_dtypes uses, else CANN's in lower case. NULL for a number that is no type. */
HANSA_API const char *hansa_dtype_name(hansa_dtype dtype);

/* As in a safetensors header ("BF16"). NULL if that format lacks the type. */
HANSA_API const char *hansa_dtype_safetensors_name(hansa_dtype dtype);

/* Finds a type by that name, or by CANN's ("DT_BF16"), safetensors' ("F8_E4M3") or a short one ("fp16"),
 * in any case. */
HANSA_API hansa_status hansa_dtype_from_name(const char *name, hansa_dtype *dtype);

/* Bits per element. 0 for the string types, HANSA_UNDEFINED and a number that is no type. */
HANSA_API int hansa_dtype_bits(hansa_dtype dtype);

/* Bytes that `count` elements take, with sub-byte types packed and a string counted as its 16-byte head. */
HANSA_API hansa_status hansa_dtype_nbytes(hansa_dtype dtype, int64_t count, int64_t *nbytes);

HANSA_END_DECLS

#endif
