/* How each numeric type holds its values. */
#ifndef HANSA_CAST_ENCODING_H
#define HANSA_CAST_ENCODING_H

#include "core/dtype.h"

typedef enum number_style {
    STYLE_BOOL,
    STYLE_SIGNED,
    STYLE_UNSIGNED,
    STYLE_IEEE,    /* the top exponent is for infinity and NaN */
    STYLE_ONE_NAN, /* the top magnitude is NaN, and there is no infinity */
    STYLE_FINITE,
    STYLE_FNUZ, /* NaN takes the place of -0, and there is no infinity */
    STYLE_E8M0,
    STYLE_HIFLOAT8
} number_style;

/* Of a real number, or of each part of a complex one. */
typedef struct number_encoding {
    number_style style;
    uint8_t bits;
    uint8_t parts;
    uint8_t mantissa_bits;
    int16_t bias;
    hansa_dtype real_type;
} number_encoding;

/* False if the type holds no numbers of its own. */
bool hansa_number_encoding(const dtype_info *type, number_encoding *encoding);

enum { HIFLOAT8_LARGEST = 0x6E, HIFLOAT8_INFINITY = 0x6F, HIFLOAT8_NAN = 0x80 };

static inline bool is_float(const number_encoding *encoding) {
    return encoding->style >= STYLE_IEEE;
}

static inline uint64_t low_bits(unsigned count) {
    return count < 64 ? (1ULL << count) - 1 : UINT64_MAX;
}

/* These are for floats with a sign, an exponent and a mantissa. Overflow gives the code after the largest,
 * unless the style is STYLE_FINITE. */
static inline uint64_t largest_code(const number_encoding *encoding) {
    uint64_t top = low_bits(encoding->bits - 1U);
    return encoding->style == STYLE_IEEE ? top - (1ULL << encoding->mantissa_bits)
                                         : top - (encoding->style == STYLE_ONE_NAN);
}

/* With no sign and no payload. */
static inline uint64_t nan_code(const number_encoding *encoding) {
    uint64_t quiet = encoding->style == STYLE_IEEE ? 1ULL << (encoding->mantissa_bits - 1) : 0;
    return encoding->style == STYLE_FINITE ? 0 : largest_code(encoding) + 1 + quiet;
}

/* An integer type's range. */
static inline uint64_t highest_integer(const number_encoding *encoding) {
    return low_bits(encoding->bits - (encoding->style == STYLE_SIGNED ? 1U : 0U));
}

static inline int64_t lowest_integer(const number_encoding *encoding) {
    return encoding->style == STYLE_SIGNED ? -(int64_t)highest_integer(encoding) - 1 : 0;
}

#endif
