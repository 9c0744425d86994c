#include "cast/encoding.h"

#include <hansa/cast.h>

static void describe_float(const dtype_info *type, number_encoding *encoding) {
    encoding->style = STYLE_IEEE;
    encoding->mantissa_bits = (uint8_t)(encoding->bits - 1 - type->exponent_bits);
    encoding->bias = (int16_t)((1 << type->exponent_bits) / 2 - 1);
    switch (type->code) {
    case HANSA_HIFLOAT8:
        encoding->style = STYLE_HIFLOAT8;
        break;
    case HANSA_FLOAT8_E8M0FNU:
        encoding->style = STYLE_E8M0;
        break;
    case HANSA_FLOAT8_E4M3FN:
        encoding->style = STYLE_ONE_NAN;
        break;
    case HANSA_FLOAT8_E4M3FNUZ:
    case HANSA_FLOAT8_E5M2FNUZ:
    case HANSA_FLOAT8_E4M3B11FNUZ:
        encoding->style = STYLE_FNUZ;
        encoding->bias = (int16_t)(type->code == HANSA_FLOAT8_E4M3B11FNUZ ? 11 : encoding->bias + 1);
        break;
    default:
        if (encoding->bits < 8)
            encoding->style = STYLE_FINITE;
        if (type->code == HANSA_FLOAT4_E1M2)
            encoding->bias = 1;
    }
}

bool hansa_number_encoding(const dtype_info *type, number_encoding *encoding) {
    /* The first is a block format, and the others are halves of a pair. */
    if (type->kind == KIND_OPAQUE || type->code == HANSA_HIFLOAT4 || type->code == HANSA_DUAL_SUB_INT8 ||
        type->code == HANSA_DUAL_SUB_UINT8)
        return false;
    *encoding = (number_encoding){.bits = type->bits, .parts = 1, .real_type = type->code};
    if (type->kind == KIND_COMPLEX) {
        encoding->bits /= 2;
        encoding->parts = 2;
        encoding->real_type = encoding->bits == 16   ? HANSA_FLOAT16
                              : encoding->bits == 32 ? HANSA_FLOAT32
                                                     : HANSA_FLOAT64;
    }
    if (type->kind == KIND_FLOAT || type->kind == KIND_COMPLEX)
        describe_float(type, encoding);
    else
        encoding->style = type->kind == KIND_BOOL     ? STYLE_BOOL
                          : type->kind == KIND_SIGNED ? STYLE_SIGNED
                                                      : STYLE_UNSIGNED;
    return true;
}

bool hansa_dtype_is_numeric(hansa_dtype dtype) {
    const dtype_info *type = hansa_dtype_info(dtype);
    return type && hansa_number_encoding(type, &(number_encoding){0});
}
