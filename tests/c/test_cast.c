/* Holds every route against the reference. The reference itself is held against outside figures in Python. */
#include "views.h"

#include "cast/route.h"
#include "core/bytes.h"
#include "core/view.h"
#include "simd/fence.h"

#include <fenv.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

enum { ROOM = 40 << 20, MOST_TYPES = 48, SAMPLES = 1 << 16 };

static guarded memories[2];
static uint8_t *expected;
static hansa_dtype types[MOST_TYPES];
static size_t type_count;

static cast_pair pair_of(hansa_dtype from, size_t from_bits, hansa_dtype to, size_t to_bits, bool saturates) {
    cast_pair pair = {.from_bits = (unsigned)from_bits, .to_bits = (unsigned)to_bits, .saturates = saturates};
    assert_true(hansa_number_encoding(hansa_dtype_info(from), &pair.from));
    assert_true(hansa_number_encoding(hansa_dtype_info(to), &pair.to));
    return pair;
}

/* Runs of equal bits, which make ties and their neighbours, at an exponent near some type's limits. */
static uint64_t awkward_code(const number_encoding *format) {
    uint64_t code = random_bits();
    uint64_t low = low_bits((unsigned)random_below(format->bits));
    code = (random_below(2) ? code | low : code & ~low) + random_below(3) - 1;
    if (!is_float(format) || format->bits <= 16) {
        code = (code & low_bits(format->bits)) >> random_below(format->bits);
        return random_below(2) ? code : -code;
    }
    size_t span = (size_t[]){30, 70, 160, (size_t)format->bias}[random_below(4)];
    uint64_t top = 2 * (uint64_t)format->bias + 1;
    uint64_t field =
        random_below(20) ? (uint64_t)format->bias - span + random_below(2 * span + 1) : random_below(2) * top;
    return (code & ~(top << format->mantissa_bits)) | (field & top) << format->mantissa_bits;
}

/* Every code in turn, for a type of 16 bits or fewer. Of the others the last quarter is mostly zeros, because
 * one large value or NaN takes its neighbours off some steps' usual path. */
static void fill_inputs(uint8_t *in, const cast_pair *pair, size_t count) {
    size_t size = pair->from_bits / pair->from.parts / 8;
    if (!size)
        random_fill(in, divide_up(count * pair->from_bits, 8));
    size_t values = count * pair->from.parts;
    for (size_t i = 0; size && i < values; i++)
        store_le(in + i * size,
                 pair->from_bits <= 16                                ? i
                 : random_below(16) < (i < values / 4 * 3 ? 15U : 1U) ? awkward_code(&pair->from)
                                                                      : 0,
                 size);
}

static hansa_tensor flat_tensor(void *data, hansa_dtype type, unsigned bits, const int64_t *count) {
    return (hansa_tensor){sizeof(hansa_tensor),
                          data,
                          divide_up((uint64_t)*count * bits, 8),
                          0,
                          type,
                          1,
                          count,
                          NULL,
                          HANSA_DEVICE_CPU,
                          bits == 8 ? HANSA_TENSOR_UNPACKED : 0};
}

static void check_flat(hansa_dtype from, hansa_dtype to, const cast_pair *pair, uint8_t *out, uint8_t *in,
                       int64_t count) {
    hansa_tensor src = flat_tensor(in, from, pair->from_bits, &count);
    hansa_tensor dst = flat_tensor(out, to, pair->to_bits, &count);
    hansa_cast_reference(pair, expected, in, (size_t)count);
    assert_ok(
        hansa_cast(NULL, &src, &dst, &(hansa_cast_options){sizeof(hansa_cast_options), pair->saturates, 0}));
    if (memcmp(out, expected, dst.size) == 0)
        return;
    size_t at = 0;
    while (out[at] == expected[at])
        at++;
    fail_msg("%s to %s%s differs at element %zu of %ld", hansa_dtype_name(from), hansa_dtype_name(to),
             pair->saturates ? ", saturating," : "", at * 8 / pair->to_bits, count);
}

/* Mode 1 saturates, and modes 2 and 3 hold sub-byte values one to a byte. */
static size_t held_bits(hansa_dtype type, int mode) {
    return max_u64((uint64_t)hansa_dtype_bits(type), mode >= 2 ? 8 : 1);
}

static void every_pair(void **state) {
    (void)state;
    for (size_t i = 0; i < type_count; i++)
        for (int mode = 0; mode < 4; mode++) {
            size_t from_bits = held_bits(types[i], mode);
            int64_t count = from_bits <= 8 ? 2048 : from_bits == 16 ? SAMPLES : SAMPLES / 2;
            uint8_t *in = guarded_place(memories[0], (size_t)count * from_bits / 8, 0);
            cast_pair pair = pair_of(types[i], from_bits, types[i], from_bits, false);
            fill_inputs(in, &pair, (size_t)count);
            for (size_t j = 0; j < type_count; j++) {
                if (i == j ||
                    (mode >= 2 && hansa_dtype_bits(types[i]) >= 8 && hansa_dtype_bits(types[j]) >= 8))
                    continue;
                pair = pair_of(types[i], from_bits, types[j], held_bits(types[j], mode), mode % 2);
                check_flat(types[i], types[j], &pair,
                           guarded_place(memories[1], (size_t)count * pair.to_bits / 8, 0), in, count);
            }
        }
}

static cast_pair random_pair(hansa_dtype *from, hansa_dtype *to) {
    size_t first = random_below(type_count);
    *from = types[first];
    *to = types[(first + 1 + random_below(type_count - 1)) % type_count];
    return pair_of(*from, held_bits(*from, (int)random_below(3)), *to, held_bits(*to, (int)random_below(3)),
                   random_below(2));
}

static void check_placed(hansa_dtype from, hansa_dtype to, const cast_pair *pair, size_t count,
                         unsigned placement) {
    size_t in_size = divide_up(count * pair->from_bits, 8);
    uint8_t *in = guarded_place(memories[0], in_size, placement);
    uint8_t *out = guarded_place(memories[count < SAMPLES && !random_below(4) ? 0 : 1],
                                 divide_up(count * pair->to_bits, 8), placement);
    random_fill(in, in_size);
    check_flat(from, to, pair, out, in, (int64_t)count);
}

static void any_length_alignment_and_overlap(void **state) {
    (void)state;
    for (int i = 0; i < 40000; i++) {
        hansa_dtype from;
        hansa_dtype to;
        cast_pair pair = random_pair(&from, &to);
        check_placed(from, to, &pair, 1 + random_below(i % 8 ? 140 : 1400),
                     (unsigned)random_below(i % 2 ? 2 : PLACEMENTS));
    }
}

static void outputs_that_are_streamed_or_shared_among_threads(void **state) {
    (void)state;
    static const hansa_dtype pairs[][2] = {
        {HANSA_BFLOAT16, HANSA_FLOAT32},  {HANSA_FLOAT4_E2M1FN, HANSA_FLOAT32},
        {HANSA_INT8, HANSA_COMPLEX128},   {HANSA_FLOAT6_E2M3FN, HANSA_FLOAT64},
        {HANSA_FLOAT16, HANSA_HIFLOAT8},  {HANSA_FLOAT16, HANSA_FLOAT4_E2M1FN},
        {HANSA_INT4, HANSA_FLOAT6_E3M2FN}};
    assert_ok(hansa_set_num_threads(NULL, 3));
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        cast_pair pair =
            pair_of(pairs[i][0], held_bits(pairs[i][0], 0), pairs[i][1], held_bits(pairs[i][1], 0), false);
        check_placed(pairs[i][0], pairs[i][1], &pair, (64 << 20) / pair.to_bits + 3, 17);
    }
}

/* Which of these a call gets depends on its size and on the CPU. */
static void every_way_to_use_memory(void **state) {
    (void)state;
    enum { COUNT = 64 * 9 + 8 };
    for (unsigned i = 0; i < 8000; i++) {
        hansa_dtype from;
        hansa_dtype to;
        cast_pair pair = random_pair(&from, &to);
        cast_route route;
        if (!hansa_cast_route(&route, &pair, hansa_isa_level()))
            continue;
        route.has_long_input = i & 1;
        route.avoids_streams = i & 2;
        size_t size = COUNT * pair.to_bits / 8;
        uint8_t *in = guarded_place(memories[0], COUNT * pair.from_bits / 8, 0);
        uint8_t *out = guarded_place(memories[1], round_up(size, CACHE_LINE), 0);
        random_fill(in, COUNT * pair.from_bits / 8);
        hansa_cast_reference(&pair, expected, in, COUNT);
        hansa_cast_span(&route, out, (const uint8_t *[]){in}, COUNT, i & 4);
        stream_fence();
        assert_memory_equal(out, expected, size);
    }
}

static void any_strides(void **state) {
    (void)state;
    for (int i = 0; i < 4000; i++) {
        hansa_dtype from;
        hansa_dtype to;
        cast_pair pair = random_pair(&from, &to);
        int64_t shape[HANSA_MAX_RANK];
        int rank = random_shape(shape, 3, i % 64 ? 2000 : 300000);
        test_view src = random_view(from, pair.from_bits == 8, rank, shape, (view_style)random_below(3));
        test_view dst = random_view(to, pair.to_bits == 8, rank, shape, (view_style)random_below(2));
        if (src.tensor.size > ROOM || dst.tensor.size > ROOM)
            continue;
        src.tensor.data = guarded_place(memories[0], src.tensor.size, (unsigned)i % 2);
        dst.tensor.data = guarded_place(memories[!!random_below(4)], dst.tensor.size, (unsigned)i % 2);
        random_fill(src.tensor.data, src.tensor.size);
        random_fill(dst.tensor.data, dst.tensor.size);
        memcpy(expected, dst.tensor.data, dst.tensor.size);
        tensor_view view;
        assert_ok(hansa_view_import(tensor_of(&dst), &view));
        if (view_is_flat(&view))
            expected[dst.tensor.size - 1] = 0;
        for (int64_t number = 0; number < src.count; number++) {
            element value = {{0}};
            hansa_cast_reference(&pair, value.bytes, get_element(&src, src.tensor.data, number).bytes, 1);
            set_element(&dst, expected, number, value);
        }
        assert_ok(hansa_cast(NULL, tensor_of(&src), tensor_of(&dst),
                             &(hansa_cast_options){sizeof(hansa_cast_options), pair.saturates, 0}));
        assert_true(memcmp(expected, dst.tensor.data, dst.tensor.size) == 0);
    }
}

static void the_callers_float_environment_plays_no_part(void **state) {
    fenv_t usual;
    fegetenv(&usual);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
#ifdef __SSE__
    enum { FLUSH_TO_ZERO = 0x8040, TRAP_MASKS = 0x1F80 };
    unsigned mode = (_mm_getcsr() | FLUSH_TO_ZERO) & ~(unsigned)TRAP_MASKS;
    _mm_setcsr(mode);
#endif
    any_length_alignment_and_overlap(state);
    bool is_unchanged = fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT);
#ifdef __SSE__
    is_unchanged = is_unchanged && _mm_getcsr() == mode;
#endif
    fesetenv(&usual);
    assert_true(is_unchanged);
}

static void a_refused_cast_writes_nothing(void **state) {
    (void)state;
    float in[3] = {1, 2, 3};
    uint8_t out[2] = {7, 0xFF};
    const hansa_dtype f32 = HANSA_FLOAT32;
    assert_fails(hansa_cast_buffer(NULL, in, 12, f32, out, 1, HANSA_INT4, 3, NULL),
                 HANSA_ERROR_BUFFER_TOO_SMALL, "dst has 1 bytes, but int4[3] needs 2");
    assert_fails(hansa_cast_buffer(NULL, in, 11, f32, out, 2, HANSA_INT4, 3, NULL),
                 HANSA_ERROR_INVALID_ARGUMENT, "src has 11");
    assert_fails(hansa_cast_buffer(NULL, in, 12, f32, out, 2, HANSA_INT4, -1, NULL),
                 HANSA_ERROR_INVALID_ARGUMENT, "negative");
    assert_fails(hansa_cast_buffer(NULL, NULL, 12, f32, out, 2, HANSA_INT4, 3, NULL),
                 HANSA_ERROR_INVALID_ARGUMENT, "NULL");
    assert_fails(hansa_cast_buffer(NULL, in, 12, f32, out, 2, HANSA_HIFLOAT4, 0, NULL),
                 HANSA_ERROR_UNSUPPORTED, "block format");
    assert_fails(hansa_cast_buffer(NULL, in, 12, f32, out, 2, HANSA_INT4, 3,
                                   &(hansa_cast_options){sizeof(hansa_cast_options), false, 1}),
                 HANSA_ERROR_UNSUPPORTED, "rounding");
    assert_ok(hansa_cast_buffer(NULL, NULL, 0, f32, NULL, 0, HANSA_INT4, 0, NULL));
    assert_memory_equal(out, ((uint8_t[]){7, 0xFF}), 2);
    assert_ok(hansa_cast_buffer(NULL, in, 12, f32, out, 2, HANSA_INT4, 3, NULL));
    assert_memory_equal(out, ((uint8_t[]){0x21, 0x03}), 2);
}

int main(void) {
    for (int code = 0; code < 512; code++)
        if (hansa_dtype_is_numeric((hansa_dtype)code))
            types[type_count++] = (hansa_dtype)code;
    memories[0] = guarded_create(ROOM);
    memories[1] = guarded_create(ROOM);
    expected = must_allocate(ROOM);
    const struct CMUnitTest tests[] = {SEEDED_TEST(every_pair),
                                       SEEDED_TEST(any_length_alignment_and_overlap),
                                       SEEDED_TEST(outputs_that_are_streamed_or_shared_among_threads),
                                       SEEDED_TEST(every_way_to_use_memory),
                                       SEEDED_TEST(any_strides),
                                       SEEDED_TEST(the_callers_float_environment_plays_no_part),
                                       SEEDED_TEST(a_refused_cast_writes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
