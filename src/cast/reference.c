#include "cast/reference.h"

#include "core/bytes.h"

typedef enum number_class { NUMBER_FINITE, NUMBER_INFINITE, NUMBER_NAN } number_class;

/* significand * 2^exponent. A NaN's significand is its payload, from the top bit down. */
typedef struct number {
    number_class kind;
    bool is_negative;
    int exponent;
    uint64_t significand;
} number;

/* HiFloat8's bits 6..0 are a prefix that says how many bits the exponent has, then the exponent as a sign and
 * a magnitude without its leading 1, then the mantissa. This is by that number of bits. */
static const struct {
    uint8_t prefix;
    uint8_t mantissa_bits;
} hifloat8_fields[] = {{0x08, 3}, {0x10, 3}, {0x20, 3}, {0x40, 2}, {0x60, 1}};

/* Codes 1 to 7 are the powers of two above this one. */
enum { HIFLOAT8_BELOW_LEAST = -23, HIFLOAT8_MOST_EXPONENT = 15, E8M0_NAN = 0xFF };

static number decode_hifloat8(unsigned code) {
    unsigned magnitude = code & 0x7F;
    number value = {.is_negative = code > HIFLOAT8_NAN};
    if (code == HIFLOAT8_NAN || magnitude == HIFLOAT8_INFINITY) {
        value.kind = magnitude ? NUMBER_INFINITE : NUMBER_NAN;
    } else if (magnitude < hifloat8_fields[0].prefix) {
        value.significand = magnitude != 0;
        value.exponent = HIFLOAT8_BELOW_LEAST + (int)magnitude;
    } else {
        unsigned size = 4;
        while (magnitude < hifloat8_fields[size].prefix)
            size--;
        unsigned mantissa_bits = hifloat8_fields[size].mantissa_bits;
        unsigned field = (magnitude - hifloat8_fields[size].prefix) >> mantissa_bits;
        unsigned leading = (1U << size) / 2;
        int exponent = field & leading ? -(int)field : (int)(field | leading);
        value.significand = 1U << mantissa_bits | (magnitude & low_bits(mantissa_bits));
        value.exponent = exponent - (int)mantissa_bits;
    }
    return value;
}

static number decode_float(const number_encoding *encoding, uint64_t code) {
    unsigned mantissa_bits = encoding->mantissa_bits;
    uint64_t magnitude = code & low_bits(encoding->bits - 1U);
    uint64_t mantissa = code & low_bits(mantissa_bits);
    number value = {.is_negative = code != magnitude};
    if (encoding->style == STYLE_FNUZ && value.is_negative && !magnitude)
        return (number){.kind = NUMBER_NAN};
    if (magnitude > largest_code(encoding)) {
        value.kind = mantissa ? NUMBER_NAN : NUMBER_INFINITE;
        value.significand = encoding->bits > 8 ? mantissa << (64 - mantissa_bits) : 0;
        return value;
    }
    int field = (int)(magnitude >> mantissa_bits);
    value.significand = field ? mantissa | 1ULL << mantissa_bits : mantissa;
    value.exponent = (field ? field : 1) - encoding->bias - (int)mantissa_bits;
    return value;
}

static number decode(const number_encoding *encoding, uint64_t code) {
    code &= low_bits(encoding->bits);
    switch (encoding->style) {
    case STYLE_BOOL:
        return (number){.significand = code != 0};
    case STYLE_SIGNED:
    case STYLE_UNSIGNED:
        if (code > highest_integer(encoding))
            return (number){.is_negative = true, .significand = -code & low_bits(encoding->bits)};
        return (number){.significand = code};
    case STYLE_E8M0:
        return code == E8M0_NAN ? (number){.kind = NUMBER_NAN}
                                : (number){.significand = 1, .exponent = (int)code - encoding->bias};
    case STYLE_HIFLOAT8:
        return decode_hifloat8((unsigned)code);
    default:
        return decode_float(encoding, code);
    }
}

static bool is_zero(number value) {
    return value.kind == NUMBER_FINITE && !value.significand;
}

/* floor(log2) of a magnitude that is finite and not zero. */
static int binade_of(number value) {
    return value.exponent + 63 - __builtin_clzll(value.significand);
}

typedef enum rounding { TOWARDS_ZERO, TIES_TO_EVEN, TIES_AWAY } rounding;

/* The magnitude in units of 2^unit. The result must fit. */
static uint64_t count_units(number value, int unit, rounding rule) {
    int dropped = unit - value.exponent;
    if (dropped <= 0)
        return value.significand << -dropped;
    if (dropped > 64)
        return 0;
    uint64_t units = value.significand >> 1 >> (dropped - 1);
    uint64_t rest = value.significand & low_bits((unsigned)dropped);
    uint64_t half = 1ULL << (dropped - 1);
    bool is_up = rest > half || (rest == half && (rule == TIES_AWAY || units % 2));
    return units + (rule != TOWARDS_ZERO && is_up);
}

static uint64_t clamp_to(const number_encoding *encoding, bool is_negative, uint64_t magnitude) {
    return is_negative ? -min_u64(magnitude, -(uint64_t)lowest_integer(encoding))
                       : min_u64(magnitude, highest_integer(encoding));
}

static uint64_t encode_integer(const number_encoding *encoding, number value, bool saturates,
                               bool was_float) {
    static const number_encoding int32 = {.style = STYLE_SIGNED, .bits = 32};
    if (value.kind == NUMBER_NAN || is_zero(value))
        return 0;
    bool is_huge = value.kind == NUMBER_INFINITE || binade_of(value) >= 64;
    uint64_t magnitude = is_huge ? UINT64_MAX : count_units(value, 0, TOWARDS_ZERO);
    if (saturates || was_float)
        return clamp_to(saturates || encoding->bits >= 32 ? encoding : &int32, value.is_negative, magnitude);
    return value.is_negative ? -magnitude : magnitude;
}

static uint64_t encode_float(const number_encoding *encoding, number value, bool saturates) {
    int mantissa_bits = encoding->mantissa_bits;
    uint64_t sign = (uint64_t)value.is_negative << (encoding->bits - 1);
    if (value.kind == NUMBER_NAN) {
        uint64_t payload = encoding->bits > 8 ? value.significand >> (64 - mantissa_bits) : 0;
        return encoding->style == STYLE_FINITE ? 0 : nan_code(encoding) | payload | sign;
    }
    uint64_t code = value.kind == NUMBER_INFINITE ? UINT64_MAX : 0;
    if (value.kind == NUMBER_FINITE && value.significand) {
        /* Codes count steps upwards from zero, so a carry out of the mantissa needs no care. */
        int least = 1 - encoding->bias;
        int binade = binade_of(value) > least ? binade_of(value) : least;
        code = ((uint64_t)(binade - least) << mantissa_bits) +
               count_units(value, binade - mantissa_bits, TIES_TO_EVEN);
    }
    code = min_u64(code, largest_code(encoding) + !(saturates || encoding->style == STYLE_FINITE));
    return encoding->style == STYLE_FNUZ && !code ? 0 : code | sign;
}

static unsigned hifloat8_mantissa_bits(int binade) {
    unsigned size = bit_length((uint32_t)(binade < 0 ? -binade : binade));
    return size < COUNT_OF(hifloat8_fields) ? hifloat8_fields[size].mantissa_bits : 0;
}

static uint64_t encode_hifloat8(number value, bool saturates) {
    if (value.kind == NUMBER_NAN)
        return HIFLOAT8_NAN;
    if (is_zero(value) || (value.kind == NUMBER_FINITE && binade_of(value) < HIFLOAT8_BELOW_LEAST))
        return 0;
    uint64_t sign = value.is_negative ? 0x80 : 0;
    uint64_t overflow = sign | (saturates ? HIFLOAT8_LARGEST : HIFLOAT8_INFINITY);
    if (value.kind == NUMBER_INFINITE)
        return overflow;
    int unit = binade_of(value) - (int)hifloat8_mantissa_bits(binade_of(value));
    number rounded = {.significand = count_units(value, unit, TIES_AWAY), .exponent = unit};
    int binade = binade_of(rounded);
    if (binade > HIFLOAT8_MOST_EXPONENT)
        return overflow;
    if (binade < -HIFLOAT8_MOST_EXPONENT)
        return sign | max_u64((uint64_t)(binade - HIFLOAT8_BELOW_LEAST), 1);
    unsigned magnitude = (unsigned)(binade < 0 ? -binade : binade);
    unsigned size = bit_length(magnitude);
    unsigned mantissa_bits = hifloat8_fields[size].mantissa_bits;
    unsigned field = binade < 0 ? magnitude : magnitude - (1U << size) / 2;
    uint64_t mantissa =
        count_units(rounded, binade - (int)mantissa_bits, TOWARDS_ZERO) & low_bits(mantissa_bits);
    uint64_t code = hifloat8_fields[size].prefix | field << mantissa_bits | mantissa;
    return code == HIFLOAT8_INFINITY ? overflow : sign | code;
}

static uint64_t encode_e8m0(const number_encoding *encoding, number value, bool saturates) {
    if (value.kind == NUMBER_NAN)
        return E8M0_NAN;
    if (value.is_negative || is_zero(value))
        return saturates ? 0 : E8M0_NAN;
    uint64_t code = E8M0_NAN;
    if (value.kind == NUMBER_FINITE) {
        int field = binade_of(value) + encoding->bias;
        bool is_power_of_two = !(value.significand & (value.significand - 1));
        /* The lowest binade rounds up, as it does in ml_dtypes. */
        code = field <= 0 ? field == 0 && !is_power_of_two
                          : (uint64_t)field + count_units(value, binade_of(value), TIES_AWAY) - 1;
    }
    return min_u64(code, E8M0_NAN - (saturates ? 1U : 0U));
}

uint64_t hansa_cast_code(const number_encoding *from, const number_encoding *to, bool saturates,
                         uint64_t code) {
    number value = decode(from, code);
    /* The one case in which a NaN is not made quiet. */
    if (from->real_type == HANSA_BFLOAT16 && to->real_type == HANSA_FLOAT32 && value.kind == NUMBER_NAN)
        return code << 16;
    switch (to->style) {
    case STYLE_BOOL:
        return !is_zero(value);
    case STYLE_SIGNED:
    case STYLE_UNSIGNED:
        return encode_integer(to, value, saturates, is_float(from)) & low_bits(to->bits);
    case STYLE_E8M0:
        return encode_e8m0(to, value, saturates);
    case STYLE_HIFLOAT8:
        return encode_hifloat8(value, saturates);
    default:
        return encode_float(to, value, saturates);
    }
}

static uint64_t load_code(const uint8_t *in, size_t number_of_code, unsigned bits) {
    size_t first = number_of_code * bits;
    if (bits >= 8)
        return WITH_CONSTANT_WIDTH(bits / 8, load_le, in + first / 8);
    unsigned word = first % 8 + bits > 8 ? (unsigned)load_le(in + first / 8, 2) : in[first / 8];
    return word >> first % 8;
}

void hansa_cast_reference(const cast_pair *pair, uint8_t *out, const uint8_t *in, size_t count) {
    const number_encoding *from = &pair->from;
    const number_encoding *to = &pair->to;
    unsigned from_bits = pair->from_bits / from->parts;
    unsigned to_bits = pair->to_bits / to->parts;
    uint64_t waiting = 0;
    unsigned waiting_bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t parts[2] = {0, 0};
        for (size_t part = 0; part < from->parts; part++)
            parts[part] =
                hansa_cast_code(from, to, pair->saturates, load_code(in, i * from->parts + part, from_bits));
        if (to->style == STYLE_BOOL)
            parts[0] |= parts[1];
        if (to_bits >= 8) {
            out = WITH_CONSTANT_WIDTH(to_bits / 8, store_le, out, parts[0]);
            if (to->parts == 2)
                out = WITH_CONSTANT_WIDTH(to_bits / 8, store_le, out, parts[1]);
            continue;
        }
        waiting |= parts[0] << waiting_bits;
        for (waiting_bits += to_bits; waiting_bits >= 8; waiting_bits -= 8, waiting >>= 8)
            *out++ = (uint8_t)waiting;
    }
    if (waiting_bits)
        *out = (uint8_t)waiting;
}
