#include "quant/kernels.h"

#include "core/bytes.h"

#include <math.h>

static number_encoding format_of(hansa_dtype dtype) {
    number_encoding quant;
    hansa_number_encoding(hansa_dtype_info(dtype), &quant);
    return quant;
}

static float value_at(const wide_values *in, size_t i) {
    uint32_t bits = (uint32_t)load_le(in->data + i * wide_size(in->type), wide_size(in->type));
    if (in->type != WIDE_F16)
        return float_of_bits(in->type == WIDE_F32 ? bits : bits << 16);
    number_encoding half = format_of(HANSA_FLOAT16);
    return hansa_code_value(&half, bits);
}

static uint32_t magnitude_at(const wide_values *in, size_t i) {
    return bits_of_float(value_at(in, i)) & INT32_MAX;
}

static uint32_t maximum_of(const wide_values *in, size_t first, size_t count) {
    uint32_t most = 0;
    for (size_t i = first; i < first + count; i++)
        most = (uint32_t)max_u64(most, magnitude_at(in, i));
    return most;
}

/* Codes come in order. */
static void put_code(uint8_t *out, size_t i, unsigned bits, uint64_t code) {
    size_t shift = i * bits % 8;
    uint8_t *byte = out + i * bits / 8;
    byte[0] = (uint8_t)((shift ? byte[0] : 0) | code << shift);
    if (shift + bits > 8)
        byte[1] = (uint8_t)(code >> (8 - shift));
}

static void raise_maxima(const wide_values *in, size_t group, bool fetches, uint8_t *maxima) {
    (void)fetches;
    for (size_t i = 0; i < in->count; i++) {
        uint8_t *maximum = maxima + i / group * 4;
        if (magnitude_at(in, i) < F32_INFINITY)
            store_le(maximum, max_u64(load_le(maximum, 4), magnitude_at(in, i)), 4);
    }
}

static void encode_divided(const wide_values *in, const group_divisors *by, const code_results *out) {
    number_encoding single = format_of(HANSA_FLOAT32);
    for (size_t i = 0; i < in->count; i++) {
        float quotient =
            value_at(in, i) / float_of_bits((uint32_t)load_le(by->scales + i / by->group * 4, 4));
        out->data[i] = (uint8_t)hansa_cast_code(&single, out->codes, true, bits_of_float(quotient));
    }
}

static void block_maxima(const wide_values *in, size_t block, uint32_t *maxima) {
    for (size_t i = 0; i < in->count / block; i++)
        maxima[i] = maximum_of(in, i * block, block);
}

static void encode_multiplied(const wide_values *in, size_t block, const float *factors,
                              const code_results *out) {
    number_encoding single = format_of(HANSA_FLOAT32);
    for (size_t i = 0; i < in->count; i++)
        put_code(
            out->data, i, out->codes->bits,
            hansa_cast_code(&single, out->codes, true, bits_of_float(value_at(in, i) * factors[i / block])));
}

/* The products are exact in float64. */
static void encode_hifloat4(const wide_values *in, const float *factors, uint8_t *scales,
                            const code_results *out) {
    for (size_t first = 0; first < in->count; first += 4) {
        uint8_t *bytes = scales + first / HIFLOAT4_BLOCK * HIFLOAT4_SCALE_BYTES;
        size_t four = first % HIFLOAT4_BLOCK / 4;
        if (!four)
            memset(bytes + 1, 0, HIFLOAT4_SCALE_BYTES - 1);
        double factor = factors[first / HIFLOAT4_BLOCK] / 8;
        if (float_of_bits(maximum_of(in, first - first % 8, 8)) * factor >= 4) {
            bytes[1] |= (uint8_t)(0x80 >> four / 2);
            factor /= 2;
        }
        if (float_of_bits(maximum_of(in, first, 4)) * factor >= 2) {
            bytes[2 + four / 8] |= (uint8_t)(0x80 >> four % 8);
            factor /= 2;
        }
        for (size_t i = first; i < first + 4; i++) {
            double value = value_at(in, i);
            double steps = 4 * fabs(value) * factor + 0.5;
            put_code(out->data, i, 4, (steps < 7 ? (unsigned)steps : 7) | (value < 0 ? 8 : 0));
        }
    }
}

static bool decode(const coded_values *in, const wide_results *out) {
    number_encoding single = format_of(HANSA_FLOAT32);
    number_encoding to = format_of(out->type == WIDE_F16 ? HANSA_FLOAT16 : HANSA_BFLOAT16);
    unsigned bits = in->map->codes.bits;
    for (size_t i = 0; i < in->count; i++) {
        size_t shift = i * bits % 8;
        float value = in->map->values[load_le(in->codes + i * bits / 8, shift + bits > 8 ? 2 : 1) >> shift &
                                      low_bits(bits)];
        if (!isfinite(value))
            return false;
        uint32_t product =
            bits_of_float(value * float_of_bits((uint32_t)load_le(in->factors + i / in->group * 4, 4)));
        store_le(out->data + i * wide_size(out->type),
                 out->type == WIDE_F32 ? product : hansa_cast_code(&single, &to, false, product),
                 wide_size(out->type));
    }
    return true;
}

const measure_kernels hansa_measure_kernels_scalar = {raise_maxima, block_maxima};
const divide_kernels hansa_divide_kernels_scalar = {MEASURED_BATCH, encode_divided};
const multiply_kernels hansa_multiply_kernels_scalar = {encode_multiplied, encode_hifloat4};
const decode_kernels hansa_decode_kernels_scalar = {MEASURED_BATCH, decode, NULL};
