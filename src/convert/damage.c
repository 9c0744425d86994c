#include "convert/damage.h"

#include "cast/reference.h"
#include "core/bytes.h"
#include "core/error.h"
#include "quant/scheme.h"

#include <hansa/cast.h>

#include <math.h>

enum { PIECE = 4096 };

typedef struct type_limit {
    double largest;
    double reach; /* a value rounds to that up to this multiple of it */
} type_limit;

static hansa_dtype plain_type(const tensor_view *view) {
    return view->type->code == HANSA_HIFLOAT4 ? HANSA_FLOAT4_E1M2 : view->type->code;
}

static type_limit limit_of(hansa_dtype dtype) {
    number_encoding encoding;
    hansa_number_encoding(hansa_dtype_info(dtype), &encoding);
    if (encoding.bits == 64)
        return (type_limit){INFINITY, 1};
    if (encoding.style == STYLE_E8M0 || encoding.style == STYLE_HIFLOAT8)
        return encoding.style == STYLE_E8M0 ? (type_limit){0x1p127, 1.5 - 0x1p-52}
                                            : (type_limit){32768, 1.25 - 0x1p-52};
    uint64_t code = largest_code(&encoding);
    double largest = hansa_code_value(&encoding, code);
    double half_step = (largest - hansa_code_value(&encoding, code - 1)) / 2;
    /* A tie goes to the even code. */
    return (type_limit){largest, 1 + half_step / largest + (code % 2 ? -0x1p-51 : 0x1p-51)};
}

static hansa_status widen(hansa_context *context, const tensor_view *view, size_t first, size_t count,
                          double *out) {
    size_t start = first / 8 * view->element_bits;
    return hansa_cast_buffer(context, view->data + start, view->nbytes - start, plain_type(view), out,
                             count * sizeof *out, HANSA_FLOAT64, (int64_t)count, NULL);
}

/* Returns a value that is lost, or NULL. */
static const double *add_piece(const double *values, const double *codes, const double *decoded, size_t count,
                               type_limit limit, hansa_conversion *sum) {
    hansa_conversion own = *sum;
    for (size_t i = 0; i < count; i++) {
        double value = fabs(values[i]);
        double error = fabs(values[i] - decoded[i]);
        if (!(error < INFINITY)) {
            if (value < INFINITY)
                return &values[i];
            continue;
        }
        own.count++;
        own.signal += value * value;
        own.noise += error * error;
        own.largest_error = error > own.largest_error ? error : own.largest_error;
        own.overflowed += (value > fabs(decoded[i]) * limit.reach) & (fabs(codes[i]) == limit.largest);
        own.underflowed += (decoded[i] == 0) & (value != 0);
    }
    *sum = own;
    return NULL;
}

hansa_status hansa_add_damage(hansa_context *context, const tensor_view *values, const tensor_view *codes,
                              const tensor_view *decoded, buffer *room, hansa_conversion *sum) {
    TRY(hansa_buffer_reserve(room, sizeof(double[3][PIECE])));
    double(*wide)[PIECE] = (double(*)[PIECE])room->data;
    type_limit limit = limit_of(plain_type(codes));
    for (size_t first = 0, count = 0; first < (size_t)values->count; first += count) {
        count = min_u64(PIECE, (size_t)values->count - first);
        TRY(widen(context, values, first, count, wide[0]));
        TRY(widen(context, codes, first, count, wide[1]));
        if (decoded)
            TRY(widen(context, decoded, first, count, wide[2]));
        const double *lost = add_piece(wide[0], wide[1], wide[decoded ? 2 : 1], count, limit, sum);
        if (lost)
            return FAIL(HANSA_ERROR_NOT_FINITE, "the value %g would become %s in %s%s", *lost,
                        isnan(wide[decoded ? 2 : 1][lost - wide[0]]) ? "NaN" : "infinity", codes->type->name,
                        decoded ? ", since its block holds one that is not finite or is too large" : "");
    }
    return HANSA_OK;
}
