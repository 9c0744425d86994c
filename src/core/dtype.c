#include "core/dtype.h"

#include "core/bytes.h"
#include "core/error.h"

#include <hansa/cann.h>

#include <inttypes.h>
#include <strings.h>

enum { STRING_HEAD_BITS = 8 * sizeof(hansa_string_head) };

static const dtype_info types[] = {
    {HANSA_FLOAT32, KIND_FLOAT, 32, 8, "float32", "DT_FLOAT", "F32", "fp32"},
    {HANSA_FLOAT16, KIND_FLOAT, 16, 5, "float16", "DT_FLOAT16", "F16", "fp16"},
    {HANSA_INT8, KIND_SIGNED, 8, 0, "int8", "DT_INT8", "I8", NULL},
    {HANSA_INT32, KIND_SIGNED, 32, 0, "int32", "DT_INT32", "I32", NULL},
    {HANSA_UINT8, KIND_UNSIGNED, 8, 0, "uint8", "DT_UINT8", "U8", NULL},
    {HANSA_INT16, KIND_SIGNED, 16, 0, "int16", "DT_INT16", "I16", NULL},
    {HANSA_UINT16, KIND_UNSIGNED, 16, 0, "uint16", "DT_UINT16", "U16", NULL},
    {HANSA_UINT32, KIND_UNSIGNED, 32, 0, "uint32", "DT_UINT32", "U32", NULL},
    {HANSA_INT64, KIND_SIGNED, 64, 0, "int64", "DT_INT64", "I64", NULL},
    {HANSA_UINT64, KIND_UNSIGNED, 64, 0, "uint64", "DT_UINT64", "U64", NULL},
    {HANSA_FLOAT64, KIND_FLOAT, 64, 11, "float64", "DT_DOUBLE", "F64", "fp64"},
    {HANSA_BOOL, KIND_BOOL, 8, 0, "bool", "DT_BOOL", "BOOL", NULL},
    {HANSA_STRING, KIND_OPAQUE, 0, 0, "string", "DT_STRING", NULL, NULL},
    {HANSA_DUAL_SUB_INT8, KIND_SIGNED, 8, 0, "dual_sub_int8", "DT_DUAL_SUB_INT8", NULL, NULL},
    {HANSA_DUAL_SUB_UINT8, KIND_UNSIGNED, 8, 0, "dual_sub_uint8", "DT_DUAL_SUB_UINT8", NULL, NULL},
    {HANSA_COMPLEX64, KIND_COMPLEX, 64, 8, "complex64", "DT_COMPLEX64", "C64", NULL},
    {HANSA_COMPLEX128, KIND_COMPLEX, 128, 11, "complex128", "DT_COMPLEX128", NULL, NULL},
    {HANSA_QINT8, KIND_SIGNED, 8, 0, "qint8", "DT_QINT8", NULL, NULL},
    {HANSA_QINT16, KIND_SIGNED, 16, 0, "qint16", "DT_QINT16", NULL, NULL},
    {HANSA_QINT32, KIND_SIGNED, 32, 0, "qint32", "DT_QINT32", NULL, NULL},
    {HANSA_QUINT8, KIND_UNSIGNED, 8, 0, "quint8", "DT_QUINT8", NULL, NULL},
    {HANSA_QUINT16, KIND_UNSIGNED, 16, 0, "quint16", "DT_QUINT16", NULL, NULL},
    {HANSA_RESOURCE, KIND_OPAQUE, 64, 0, "resource", "DT_RESOURCE", NULL, NULL},
    {HANSA_STRING_REF, KIND_OPAQUE, 0, 0, "string_ref", "DT_STRING_REF", NULL, NULL},
    {HANSA_DUAL, KIND_OPAQUE, 40, 0, "dual", "DT_DUAL", NULL, NULL},
    {HANSA_VARIANT, KIND_OPAQUE, 64, 0, "variant", "DT_VARIANT", NULL, NULL},
    {HANSA_BFLOAT16, KIND_FLOAT, 16, 8, "bfloat16", "DT_BF16", "BF16", NULL},
    {HANSA_UNDEFINED, KIND_OPAQUE, 0, 0, "undefined", "DT_UNDEFINED", NULL, NULL},
    {HANSA_INT4, KIND_SIGNED, 4, 0, "int4", "DT_INT4", NULL, NULL},
    {HANSA_UINT1, KIND_UNSIGNED, 1, 0, "uint1", "DT_UINT1", NULL, NULL},
    {HANSA_INT2, KIND_SIGNED, 2, 0, "int2", "DT_INT2", NULL, NULL},
    {HANSA_UINT2, KIND_UNSIGNED, 2, 0, "uint2", "DT_UINT2", NULL, NULL},
    {HANSA_COMPLEX32, KIND_COMPLEX, 32, 5, "complex32", "DT_COMPLEX32", NULL, NULL},
    {HANSA_HIFLOAT8, KIND_FLOAT, 8, 0, "hifloat8", "DT_HIFLOAT8", NULL, "hif8"},
    {HANSA_FLOAT8_E5M2, KIND_FLOAT, 8, 5, "float8_e5m2", "DT_FLOAT8_E5M2", "F8_E5M2", "e5m2"},
    {HANSA_FLOAT8_E4M3FN, KIND_FLOAT, 8, 4, "float8_e4m3fn", "DT_FLOAT8_E4M3FN", "F8_E4M3", "e4m3fn"},
    {HANSA_FLOAT8_E8M0FNU, KIND_FLOAT, 8, 8, "float8_e8m0fnu", "DT_FLOAT8_E8M0", "F8_E8M0", "e8m0"},
    {HANSA_FLOAT6_E3M2FN, KIND_FLOAT, 6, 3, "float6_e3m2fn", "DT_FLOAT6_E3M2", "F6_E3M2", "e3m2"},
    {HANSA_FLOAT6_E2M3FN, KIND_FLOAT, 6, 2, "float6_e2m3fn", "DT_FLOAT6_E2M3", "F6_E2M3", "e2m3"},
    {HANSA_FLOAT4_E2M1FN, KIND_FLOAT, 4, 2, "float4_e2m1fn", "DT_FLOAT4_E2M1", "F4", "e2m1"},
    {HANSA_FLOAT4_E1M2, KIND_FLOAT, 4, 1, "float4_e1m2", "DT_FLOAT4_E1M2", NULL, "e1m2"},
    {HANSA_HIFLOAT4, KIND_FLOAT, 4, 0, "hifloat4", "DT_HIFLOAT4", NULL, "hif4"},
    {HANSA_FLOAT8_E4M3FNUZ, KIND_FLOAT, 8, 4, "float8_e4m3fnuz", NULL, "F8_E4M3FNUZ", "e4m3fnuz"},
    {HANSA_FLOAT8_E5M2FNUZ, KIND_FLOAT, 8, 5, "float8_e5m2fnuz", NULL, "F8_E5M2FNUZ", "e5m2fnuz"},
    {HANSA_FLOAT8_E4M3B11FNUZ, KIND_FLOAT, 8, 4, "float8_e4m3b11fnuz", NULL, NULL, NULL},
    {HANSA_FLOAT8_E4M3, KIND_FLOAT, 8, 4, "float8_e4m3", NULL, NULL, NULL},
    {HANSA_FLOAT8_E3M4, KIND_FLOAT, 8, 3, "float8_e3m4", NULL, NULL, NULL},
    {HANSA_UINT4, KIND_UNSIGNED, 4, 0, "uint4", NULL, NULL, NULL},
    {HANSA_INT1, KIND_SIGNED, 1, 0, "int1", NULL, NULL, NULL},
};

const dtype_info *hansa_dtype_info(hansa_dtype dtype) {
    /* The table is in the order of CANN's numbers, which skip 5. */
    size_t usual = (size_t)dtype - (dtype > HANSA_UINT8);
    if (usual < COUNT_OF(types) && types[usual].code == dtype)
        return &types[usual];
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == dtype)
            return &types[i];
    return NULL;
}

const dtype_info *hansa_dtype_from_safetensors(const char *name) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].safetensors_name && strcmp(types[i].safetensors_name, name) == 0)
            return &types[i];
    return NULL;
}

const char *hansa_dtype_name(hansa_dtype dtype) {
    const dtype_info *info = hansa_dtype_info(dtype);
    return info ? info->name : NULL;
}

const char *hansa_dtype_safetensors_name(hansa_dtype dtype) {
    const dtype_info *info = hansa_dtype_info(dtype);
    return info ? info->safetensors_name : NULL;
}

int hansa_dtype_bits(hansa_dtype dtype) {
    const dtype_info *info = hansa_dtype_info(dtype);
    return info ? info->bits : 0;
}

const char *hansa_dtype_cann_name(hansa_dtype dtype) {
    const dtype_info *info = hansa_dtype_info(dtype);
    return info && info->cann_name ? info->cann_name + strlen("DT_") : NULL;
}

const char *hansa_dtype_serial_name(hansa_dtype dtype) {
    if (!hansa_dtype_cann_name(dtype))
        return "UNDEFINED";
    return dtype == HANSA_BFLOAT16 ? "DT_BFLOAT16" : hansa_dtype_info(dtype)->cann_name;
}

int hansa_dtype_size_code(hansa_dtype dtype) {
    int bits = hansa_dtype_cann_name(dtype) ? hansa_dtype_bits(dtype) : 0;
    return !bits ? -1 : bits < 8 ? HANSA_SIZE_CODE_BITS + bits : bits / 8;
}

static bool is_spelt(const char *spelling, const char *name) {
    return spelling && strcasecmp(spelling, name) == 0;
}

hansa_status hansa_dtype_from_name(const char *name, hansa_dtype *dtype) {
    REQUIRE_POINTER(name);
    REQUIRE_POINTER(dtype);
    const char *bare = strncasecmp(name, "DT_", 3) == 0 ? name + 3 : name;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const dtype_info *type = &types[i];
        if (is_spelt(type->name, bare) || (type->code == HANSA_FLOAT16 && is_spelt("half", name)) ||
            is_spelt(hansa_dtype_cann_name(type->code), bare) || is_spelt(type->safetensors_name, name) ||
            is_spelt(type->short_name, name)) {
            *dtype = type->code;
            return HANSA_OK;
        }
    }
    return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                "no type is called '%s'; types have names such as float32, bfloat16 or float8_e4m3fn",
                hansa_printable(name).text);
}

hansa_status hansa_dtype_nbytes(hansa_dtype dtype, int64_t count, int64_t *nbytes) {
    REQUIRE_POINTER(nbytes);
    const dtype_info *info = hansa_dtype_info(dtype);
    if (!info)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "no type has the number %d", (int)dtype);
    if (dtype == HANSA_UNDEFINED)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the type 'undefined' has no size");
    if (count < 0)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the element count %" PRId64 " is negative", count);
    int bits = info->bits ? info->bits : STRING_HEAD_BITS;
    /* As in CANN, a sub-byte type overflows when its count of bits does. */
    int64_t units = 0;
    if (__builtin_mul_overflow(count, bits < 8 ? bits : bits / 8, &units))
        return FAIL(HANSA_ERROR_LIMIT, "the size of %" PRId64 " elements of %s overflows", count, info->name);
    *nbytes = bits < 8 ? (int64_t)divide_up((uint64_t)units, 8) : units;
    return HANSA_OK;
}
