/* Casts on a GPU give the bytes of the reference. */
#include "device.h"

#include "cast/cast.h"

static const hansa_dtype wide_types[] = {HANSA_BFLOAT16, HANSA_FLOAT16, HANSA_FLOAT32};
static const hansa_dtype narrow_types[] = {
    HANSA_HIFLOAT8,        HANSA_FLOAT4_E2M1FN,      HANSA_FLOAT8_E4M3FN, HANSA_FLOAT8_E5M2,
    HANSA_FLOAT8_E8M0FNU,  HANSA_FLOAT8_E4M3,        HANSA_FLOAT8_E3M4,   HANSA_FLOAT8_E4M3FNUZ,
    HANSA_FLOAT8_E5M2FNUZ, HANSA_FLOAT8_E4M3B11FNUZ, HANSA_FLOAT4_E1M2};

typedef struct trial {
    hansa_dtype from, to;
    uint32_t flags;
    bool saturates;
    int64_t count;
    size_t skews[2];
} trial;

static size_t size_of(const trial *run, hansa_dtype dtype) {
    size_t size = 0;
    hansa_tensor tensor = {sizeof tensor, .dtype = dtype, .rank = 1, .shape = &run->count,
                           .flags = run->flags};
    assert_ok(hansa_tensor_nbytes(&tensor, &size));
    return size;
}

static hansa_tensor tensor_of(const trial *run, hansa_dtype dtype, uint8_t *data) {
    return (hansa_tensor){sizeof(hansa_tensor), data, size_of(run, dtype), 0,         dtype, 1,
                          &run->count,          NULL, HANSA_DEVICE_CUDA,   run->flags};
}

/* Casts between two places on the device, and returns what the reference makes of the input. */
static bytes cast(const trial *run, bytes input, uint8_t *in, uint8_t *out) {
    hansa_cast_options options = {sizeof options, .saturate = run->saturates};
    hansa_tensor src = tensor_of(run, run->from, in);
    hansa_tensor dst = tensor_of(run, run->to, out);
    assert_ok(hansa_cuda_cast(&src, &dst, &options, queue.stream));
    tensor_view from;
    tensor_view to;
    cast_pair pair;
    assert_ok(hansa_view_import_shape(&src, &from));
    assert_ok(hansa_view_import_shape(&dst, &to));
    assert_ok(hansa_cast_pair_of(&to, &from, &options, &pair));
    bytes expected = {must_allocate(dst.size), dst.size};
    hansa_cast_reference(&pair, expected.data, input.data, (size_t)run->count);
    return expected;
}

static void check(const trial *run, bytes input) {
    bytes noise = random_bytes(size_of(run, run->to));
    device_bytes in = to_device(input, run->skews[0]);
    device_bytes out = to_device(noise, run->skews[1]);
    bytes expected = cast(run, input, in.data, out.data);
    assert_device_holds(out, expected);
    assert_device_holds(in, input);
    free_device(in);
    free_device(out);
    free(noise.data);
    free(expected.data);
    free(input.data);
}

/* Every code of 16 bits or fewer. For float32, every top half above a low half that is 0, and above one that
 * is not. */
static bytes all_inputs(trial *run) {
    int bits = hansa_dtype_bits(run->from);
    run->count = bits == 32 ? 2 << 16 : bits == 16 ? 1 << 16 : 512;
    bytes input = {must_allocate(size_of(run, run->from)), size_of(run, run->from)};
    size_t width = (size_t)divide_up((uint64_t)bits, 8);
    for (size_t i = 0; i < input.size / width; i++) {
        size_t low = i >> 16 == 0 ? 0 : random_below(2) ? 1U << random_below(16) : 0xFFFF;
        store_le(input.data + i * width, bits == 32 ? i << 16 | low : i, width);
    }
    return input;
}

static void every_pair_on_every_input(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(COUNT_OF(narrow_types) * COUNT_OF(wide_types) * 4); i++) {
        hansa_dtype wide = wide_types[i / 4 % COUNT_OF(wide_types)];
        hansa_dtype narrow = narrow_types[i / 4 / COUNT_OF(wide_types)];
        trial run = {i & 1 ? wide : narrow, i & 1 ? narrow : wide, .saturates = i & 2};
        check(&run, all_inputs(&run));
    }
}

static trial any_trial(size_t most_count) {
    hansa_dtype wide = wide_types[random_below(COUNT_OF(wide_types))];
    hansa_dtype narrow = narrow_types[random_below(2)];
    bool narrows = random_below(2);
    return (trial){narrows ? wide : narrow, narrows ? narrow : wide,
                   random_below(4) ? 0 : HANSA_TENSOR_UNPACKED, .count = (int64_t)random_below(most_count)};
}

static void any_count_packing_and_alignment(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(500); i++) {
        trial run = any_trial(i % 8 ? 40 : 150000);
        for (size_t side = 0; side < 2; side++)
            run.skews[side] = random_below(3) ? 0 : random_below(17);
        check(&run, random_bytes(size_of(&run, run.from)));
    }
}

static void the_output_may_lie_on_the_input(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(20); i++) {
        trial run = any_trial(60000);
        bytes input = random_bytes(4 * (size_t)run.count);
        device_bytes both = to_device(input, 0);
        bytes expected = cast(&run, input, both.data, both.data);
        memcpy(input.data, expected.data, expected.size);
        assert_device_holds(both, input);
        free_device(both);
        free(input.data);
        free(expected.data);
    }
}

static void other_operands_are_refused(void **state) {
    (void)state;
    bytes host = random_bytes(64);
    device_bytes memory = to_device(host, 0);
    trial run = {.count = 8};
    hansa_tensor src = tensor_of(&run, HANSA_FLOAT32, memory.data);
    hansa_tensor dst = tensor_of(&run, HANSA_BFLOAT16, memory.data + 32);
    assert_ok(hansa_tensor_check(&src));
    assert_fails(hansa_cuda_cast(&src, &dst, NULL, NULL), HANSA_ERROR_UNSUPPORTED, "cast it on the CPU");
    dst.dtype = HANSA_FLOAT8_E5M2;
    assert_fails(hansa_cast(NULL, &src, &dst, NULL), HANSA_ERROR_UNSUPPORTED, "on a GPU, not on the CPU");
    dst.strides = &(int64_t){2};
    assert_fails(hansa_cuda_cast(&src, &dst, NULL, NULL), HANSA_ERROR_UNSUPPORTED, "dst must be contiguous");
    dst = tensor_of(&run, HANSA_FLOAT8_E5M2, host.data);
    assert_fails(hansa_cuda_cast(&src, &dst, NULL, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "dst: its memory is not");
    dst.device = HANSA_DEVICE_CPU;
    assert_fails(hansa_cuda_cast(&src, &dst, NULL, NULL), HANSA_ERROR_UNSUPPORTED,
                 "on the CPU, not on a GPU");
    assert_device_holds(memory, host);
    free_device(memory);
    free(host.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(every_pair_on_every_input), SEEDED_TEST(any_count_packing_and_alignment),
        SEEDED_TEST(the_output_may_lie_on_the_input), SEEDED_TEST(other_operands_are_refused)};
    return find_gpu() ? cmocka_run_group_tests(tests, NULL, NULL) != 0 : NO_GPU;
}
