/* Steps that are plain loops, which the compiler vectorises for each ISA. */
#include "cast/memory_simd.h"

#include <assert.h>

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Works on STEP_MULTIPLE values. */
typedef void group_body(uint8_t *out, const uint8_t *in, const step_settings *settings);

ALWAYS_INLINE void run_groups(uint8_t *out, const uint8_t *in, size_t count, const step_settings *given,
                              size_t in_width, size_t out_width, group_body *body) {
    assert(count % STEP_MULTIPLE == 0);
    assert(!given->mode.streams || (uintptr_t)out % VEC_STREAM_ALIGNMENT == 0);
    const step_settings settings = *given;
    size_t in_size = STEP_MULTIPLE * in_width;
    size_t out_size = STEP_MULTIPLE * out_width;
    bool streams = settings.mode.streams;
    _Alignas(CACHE_LINE) uint8_t results[STEP_MULTIPLE * 16];
    for (; count; count -= STEP_MULTIPLE, in += in_size, out += out_size) {
        fetch_input(in, in_size, settings.mode);
        fetch_output(out, out_size, settings.mode);
        body(streams ? results : out, in, &settings);
        for (size_t at = 0; at < out_size && streams; at += VEC_BYTES)
            vec_stream(out + at, vec_load(results + at));
    }
}

#define GROUP_STEP(name, in_width, out_width)                                                                \
    static void name(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {         \
        run_groups(out, in, count, settings, in_width, out_width, name##_group);                             \
    }

/* A group_body that turns each `x` of type FROM into the expression's value. */
#define MAP_GROUP(name, FROM, TO, expression)                                                                \
    ALWAYS_INLINE void name##_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {        \
        (void)settings;                                                                                      \
        INDEPENDENT                                                                                          \
        for (size_t i = 0; i < STEP_MULTIPLE; i++) {                                                         \
            FROM x;                                                                                          \
            memcpy(&x, in + i * sizeof x, sizeof x);                                                         \
            TO y = (TO)(expression);                                                                         \
            memcpy(out + i * sizeof y, &y, sizeof y);                                                        \
        }                                                                                                    \
    }

#define MAP(name, FROM, TO, expression)                                                                      \
    MAP_GROUP(name, FROM, TO, expression) GROUP_STEP(name, sizeof(FROM), sizeof(TO))

#define INTEGER_STEPS(name, TYPE)                                                                            \
    MAP(name##_clamp, TYPE, TYPE,                                                                            \
        x<(TYPE)settings->lowest ? (TYPE)settings->lowest : x>(TYPE) settings->highest                       \
            ? (TYPE)settings->highest                                                                        \
            : x)                                                                                             \
    MAP(name##_to_f32, TYPE, float, x)                                                                       \
    MAP(name##_to_f64, TYPE, double, x)

/* clang-format off */
INTEGER_STEPS(u8, uint8_t)   INTEGER_STEPS(i8, int8_t)
INTEGER_STEPS(u16, uint16_t) INTEGER_STEPS(i16, int16_t)
INTEGER_STEPS(u32, uint32_t) INTEGER_STEPS(i32, int32_t)
INTEGER_STEPS(u64, uint64_t) INTEGER_STEPS(i64, int64_t)

MAP(u8_to_16, uint8_t, uint16_t, x)   MAP(i8_to_16, int8_t, int16_t, x)
MAP(u8_to_32, uint8_t, uint32_t, x)   MAP(i8_to_32, int8_t, int32_t, x)
MAP(u8_to_64, uint8_t, uint64_t, x)   MAP(i8_to_64, int8_t, int64_t, x)
MAP(u16_to_32, uint16_t, uint32_t, x) MAP(i16_to_32, int16_t, int32_t, x)
MAP(u16_to_64, uint16_t, uint64_t, x) MAP(i16_to_64, int16_t, int64_t, x)
MAP(u32_to_64, uint32_t, uint64_t, x) MAP(i32_to_64, int32_t, int64_t, x)
MAP(u16_to_8, uint16_t, uint8_t, x)   MAP(u32_to_8, uint32_t, uint8_t, x)   MAP(u64_to_8, uint64_t, uint8_t, x)
MAP(u32_to_16, uint32_t, uint16_t, x) MAP(u64_to_16, uint64_t, uint16_t, x) MAP(u64_to_32, uint64_t, uint32_t, x)

MAP(u8_to_bool, uint8_t, uint8_t, x != 0)
MAP(u16_to_bool, uint16_t, uint8_t, x != 0) MAP(f16_to_bool, uint16_t, uint8_t, (uint16_t)(x << 1) != 0)
MAP(u32_to_bool, uint32_t, uint8_t, x != 0) MAP(f32_to_bool, uint32_t, uint8_t, x << 1 != 0)
MAP(u64_to_bool, uint64_t, uint8_t, x != 0) MAP(f64_to_bool, uint64_t, uint8_t, x << 1 != 0)
    /* clang-format on */

    ALWAYS_INLINE uint64_t jam(uint64_t bits, unsigned dropped) {
    return (bits | ((bits & low_bits(dropped)) + low_bits(dropped))) & ~low_bits(dropped);
}

ALWAYS_INLINE double f64_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An integer of more than 53 bits loses 11. */
MAP(jam_u64, uint64_t, uint64_t, x >> 53 ? jam(x, 11) : x)
MAP(jam_i64, uint64_t, uint64_t, (x + (1ULL << 53)) >> 54 ? jam(x, 11) : x)
/* 16 bits remain, which float32 holds exactly down to half of the least bfloat16. */
MAP(jam_f64_to_f32, uint64_t, float, f64_from_bits(jam(x, 53 - 16)))

#define TIDY(name, TYPE, SIGNED, MANTISSA_BITS)                                                              \
    ALWAYS_INLINE TYPE name##_value(TYPE x, bool saturates) {                                                \
        SIGNED magnitude = (SIGNED)(x & (TYPE)-1 >> 1);                                                      \
        SIGNED infinity = (SIGNED)((TYPE)-1 >> 1 >> (MANTISSA_BITS) << (MANTISSA_BITS));                     \
        TYPE quiet = magnitude > infinity ? (TYPE)1 << ((MANTISSA_BITS)-1) : 0;                              \
        return (TYPE)((x | quiet) - (magnitude == (saturates ? infinity : -1)));                             \
    }                                                                                                        \
    MAP(name, TYPE, TYPE, name##_value(x, settings->mode.saturates))

TIDY(tidy_f16, uint16_t, int16_t, 10)
TIDY(tidy_f32, uint32_t, int32_t, 23)
TIDY(tidy_f64, uint64_t, int64_t, 52)

MAP(f32_to_f64, float, double, x)
MAP(f64_to_f32, double, float, x)

/* NaN gives `low`. */
ALWAYS_INLINE double clamp_f64(double x, double low, double high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

ALWAYS_INLINE uint32_t truncate_to_u32(float x) {
    float positive = x > 0 ? x : 0;
    float below = positive < 0x1.fffffep31F ? positive : 0x1.fffffep31F;
    return (uint32_t)below | (positive > below ? UINT32_MAX : 0);
}

MAP(f32_to_u32, float, uint32_t, truncate_to_u32(x))
MAP_GROUP(any_to_i32, double, int32_t,
          clamp_f64(x == x ? x : 0, settings->float_range[0], settings->float_range[1]))
MAP(f64_to_u32, double, uint32_t, clamp_f64(x, settings->float_range[0], settings->float_range[1]))

ALWAYS_INLINE void f64_to_i32_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    vec doubts = vec_zero();
    for (size_t at = 0; at < 4 * (size_t)STEP_MULTIPLE; at += VEC_BYTES) {
        vec integers = vec_truncate_roughly_f64(vec_load(in + 2 * at), vec_load(in + 2 * at + VEC_BYTES));
        doubts = vec_or(doubts, vec_equal(integers, vec_splat_u32(1U << 31), 4));
        vec_store(out + at, integers);
    }
    if (__builtin_expect(vec_any_top_bit(doubts), 0))
        any_to_i32_group(out, untracked(in), settings);
}

GROUP_STEP(f64_to_i32, 8, 4)

/* In integers, because not every ISA has these conversions. */
ALWAYS_INLINE uint64_t truncate_to_64_bits(uint64_t bits, bool is_signed) {
    enum { TOP_EXPONENT = 1023 + 63 };
    int64_t magnitude = (int64_t)(bits & INT64_MAX);
    uint64_t negative = (int64_t)bits < 0 ? UINT64_MAX : 0;
    uint64_t dropped = TOP_EXPONENT - ((uint64_t)magnitude >> 52);
    uint64_t whole = (bits << 11 | 1ULL << 63) >> dropped % 64;
    whole = magnitude < 1023LL << 52 ? 0 : whole;
    bool overflows = magnitude >= (int64_t)(TOP_EXPONENT + !is_signed) << 52;
    uint64_t value = is_signed ? (overflows ? INT64_MAX ^ negative : (whole ^ negative) - negative)
                               : (overflows ? UINT64_MAX : whole) & ~negative;
    return magnitude > 0x7FFLL << 52 ? 0 : value;
}

MAP_GROUP(any_to_u64, uint64_t, uint64_t, truncate_to_64_bits(x, false))
MAP_GROUP(any_to_i64, uint64_t, uint64_t, truncate_to_64_bits(x, true))

/* For a magnitude under 2^51: after this addition, the mantissa's low bits are the integer. */
ALWAYS_INLINE uint64_t truncate_small(double x) {
    double sum = __builtin_trunc(x) + 0x1.8p52;
    return load_le(&sum, sizeof sum) - 0x4338000000000000;
}

MAP_GROUP(small_to_u64, double, uint64_t, truncate_small(x) & (x > 0 ? UINT64_MAX : 0))
MAP_GROUP(small_to_i64, double, uint64_t, truncate_small(x))

ALWAYS_INLINE bool are_small(const uint8_t *in) {
    uint64_t carries = 0;
    for (size_t i = 0; i < STEP_MULTIPLE; i++)
        carries |= (load_le(in + 8 * i, 8) & INT64_MAX) + ((2048ULL - 1023 - 51) << 52);
    return !(carries >> 63);
}

ALWAYS_INLINE void f64_to_u64_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    if (are_small(in))
        small_to_u64_group(out, in, settings);
    else
        any_to_u64_group(out, in, settings);
}

ALWAYS_INLINE void f64_to_i64_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    if (are_small(in))
        small_to_i64_group(out, in, settings);
    else
        any_to_i64_group(out, in, settings);
}

GROUP_STEP(f64_to_u64, 8, 8)
GROUP_STEP(f64_to_i64, 8, 8)

/* Adding half a binade rounds. The lowest power of two is a subnormal, and only what lies above it goes up.
 */
ALWAYS_INLINE int32_t round_to_e8m0(int32_t bits, int32_t saturates) {
    enum { HALF = 1 << 22, INFINITE = 0xFF << 23 };
    int32_t magnitude = bits & INT32_MAX;
    int32_t code = bits <= HALF ? 0 : (int32_t)(((uint32_t)magnitude + HALF) >> 23);
    code = code < 0xFF - saturates ? code : 0xFF - saturates;
    return code | (bits <= 0 ? 0xFF * (1 - saturates) : 0) | (magnitude > INFINITE ? 0xFF : 0);
}

MAP(f32_to_e8m0, int32_t, uint8_t, round_to_e8m0(x, settings->mode.saturates))
MAP(e8m0_to_f32, uint8_t, uint32_t, (uint32_t)x << 23 | (x == 0 || x == 0xFF ? 1U << 22 : 0))

MAP(complex32_to_bool, uint32_t, uint8_t, (x & 0x7FFF7FFF) != 0)
MAP(complex64_to_bool, uint64_t, uint8_t, (x & 0x7FFFFFFF7FFFFFFF) != 0)

ALWAYS_INLINE void complex128_to_bool_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    uint64_t either[STEP_MULTIPLE];
    for (size_t i = 0; i < STEP_MULTIPLE; i++)
        either[i] = load_le(in + 16 * i, 8) | load_le(in + 16 * i + 8, 8);
    f64_to_bool_group(out, (const uint8_t *)either, settings);
}

ALWAYS_INLINE void take_real_64_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    (void)settings;
    INDEPENDENT
    for (size_t i = 0; i < STEP_MULTIPLE; i++)
        store_le(out + 8 * i, load_le(in + 16 * i, 8), 8);
}

ALWAYS_INLINE void add_imaginary_64_group(uint8_t *out, const uint8_t *in, const step_settings *settings) {
    (void)settings;
    INDEPENDENT
    for (size_t i = 0; i < STEP_MULTIPLE; i++)
        store_le(store_le(out + 16 * i, load_le(in + 8 * i, 8), 8), 0, 8);
}

GROUP_STEP(complex128_to_bool, 16, 1)
GROUP_STEP(take_real_64, 16, 8)
GROUP_STEP(add_imaginary_64, 8, 16)

ALWAYS_INLINE uint8_t extend_value(uint8_t x, const number_encoding *encoding) {
    uint8_t sign = (uint8_t)((encoding->style == STYLE_SIGNED) << (encoding->bits - 1));
    return (uint8_t)(((x & (uint8_t)low_bits(encoding->bits)) ^ sign) - sign);
}

MAP(extend, uint8_t, uint8_t, extend_value(x, &settings->pair.from))
MAP(cut, uint8_t, uint8_t, x &(uint8_t)low_bits(settings->pair.to.bits))

/* Eight values move between eight bytes and `bits` bytes by halves: in fours, in pairs and singly. */
static const uint64_t lane_starts[] = {0x0101010101010101, 0x0001000100010001, 0x0000000100000001, 1};

ALWAYS_INLINE void unpack_words(uint8_t *out, const uint8_t *in, size_t count, unsigned bits) {
    for (size_t i = 0; i < count / 8; i++) {
        uint64_t word = load_le(in + i * bits, bits < 4 ? bits : 4);
        if (bits > 4)
            word |= load_le(in + i * bits + 4, bits - 4) << 32;
        UNROLLED
        for (unsigned level = 3; level > 0; level--) {
            unsigned half = bits << (level - 1);
            uint64_t low = lane_starts[level] * low_bits(half);
            word = (word & low) | (word >> half & low) << (4U << level);
        }
        store_le(out + 8 * i, word, 8);
    }
}

ALWAYS_INLINE void pack_words(uint8_t *out, const uint8_t *in, size_t count, unsigned bits) {
    for (size_t i = 0; i < count / 8; i++) {
        uint64_t word = load_le(in + 8 * i, 8);
        UNROLLED
        for (unsigned level = 1; level <= 3; level++) {
            unsigned half = bits << (level - 1);
            uint64_t low = lane_starts[level] * low_bits(half);
            word = (word & low) | (word >> (4U << level) & low) << half;
        }
        store_le(out + i * bits, word, bits);
    }
}

#define WITH_CONSTANT_BITS(bits, function, ...)                                                              \
    ((bits) == 1   ? function(__VA_ARGS__, 1)                                                                \
     : (bits) == 2 ? function(__VA_ARGS__, 2)                                                                \
                   : function(__VA_ARGS__, 6))

static void unpack(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    assert(count % STEP_MULTIPLE == 0);
    WITH_CONSTANT_BITS(settings->pair.from.bits, unpack_words, out, in, count);
}

static void pack(uint8_t *out, const uint8_t *in, size_t count, const step_settings *settings) {
    assert(count % STEP_MULTIPLE == 0);
    WITH_CONSTANT_BITS(settings->pair.to.bits, pack_words, out, in, count);
}

#define BY_INTEGER(suffix)                                                                                   \
    {                                                                                                        \
        {u8##suffix, i8##suffix}, {u16##suffix, i16##suffix}, {u32##suffix, i32##suffix}, {                  \
            u64##suffix, i64##suffix                                                                         \
        }                                                                                                    \
    }

const plain_steps ISA_NAME(hansa_cast_plain_steps) = {
    .resize = {{{NULL, u8_to_16, u8_to_32, u8_to_64}, {NULL, i8_to_16, i8_to_32, i8_to_64}},
               {{u16_to_8, NULL, u16_to_32, u16_to_64}, {u16_to_8, NULL, i16_to_32, i16_to_64}},
               {{u32_to_8, u32_to_16, NULL, u32_to_64}, {u32_to_8, u32_to_16, NULL, i32_to_64}},
               {{u64_to_8, u64_to_16, u64_to_32, NULL}, {u64_to_8, u64_to_16, u64_to_32, NULL}}},
    .clamp = BY_INTEGER(_clamp),
    .to_f32 = BY_INTEGER(_to_f32),
    .to_f64 = BY_INTEGER(_to_f64),
    .f32_to_f64 = f32_to_f64,
    .f64_to_f32 = f64_to_f32,
    .f32_to_u32 = f32_to_u32,
    .f64_to_i32 = f64_to_i32,
    .f64_to_u32 = f64_to_u32,
    .f64_to_64_bits = {f64_to_u64, f64_to_i64},
    .jam_integer = {jam_u64, jam_i64},
    .jam_f64_to_f32 = jam_f64_to_f32,
    .tidy_float = {NULL, tidy_f16, tidy_f32, tidy_f64},
    .f32_to_e8m0 = f32_to_e8m0,
    .e8m0_to_f32 = e8m0_to_f32,
    .integer_to_bool = {u8_to_bool, u16_to_bool, u32_to_bool, u64_to_bool},
    .float_to_bool = {NULL, f16_to_bool, f32_to_bool, f64_to_bool},
    .complex_to_bool = {NULL, complex32_to_bool, complex64_to_bool, complex128_to_bool},
    .take_real = {NULL, u32_to_16, u64_to_32, take_real_64},
    .add_imaginary = {NULL, u16_to_32, u32_to_64, add_imaginary_64},
    .unpack = unpack,
    .extend = extend,
    .cut = cut,
    .pack = pack,
};
