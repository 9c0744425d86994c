/* The scaled formats touch nothing outside their buffers, and are the same on every ISA. The Python tests
 * check their values. */
#include "support.h"

#include "core/dtype.h"
#include "hash/hash.h"
#include "quant/kernels.h"

enum { TWIN_COUNT = 3072 };

static hansa_tensor place(guarded memory, hansa_dtype dtype, int32_t rank, const int64_t *shape,
                          unsigned placement) {
    hansa_tensor tensor = {.struct_size = sizeof tensor, .dtype = dtype, .rank = rank, .shape = shape};
    assert_ok(hansa_tensor_nbytes(&tensor, &tensor.size));
    tensor.data = guarded_place(memory, tensor.size, placement);
    return tensor;
}

static void check_round_trip(const hansa_scheme *scheme, const guarded memory[4], const int64_t shape[2]) {
    static const hansa_dtype sources[] = {HANSA_FLOAT32, HANSA_BFLOAT16, HANSA_FLOAT16};
    unsigned placement = (unsigned)random_below(random_below(2) ? 2 : PLACEMENTS);
    hansa_tensor values = place(memory[0], sources[random_below(3)], 2, shape, placement);
    fill_weights(values.data, values.size, values.dtype);
    hansa_dtype scale_type = HANSA_UNDEFINED;
    int32_t rank = 0;
    int64_t scale_shape[HANSA_MAX_RANK];
    assert_ok(hansa_scheme_scales(scheme, &values, &scale_type, &rank, scale_shape));
    hansa_tensor elements = place(memory[1], scheme->dtype, 2, shape, placement);
    hansa_tensor scales = place(memory[2], scale_type, rank, scale_shape, placement);
    hansa_tensor decoded = place(memory[3], HANSA_FLOAT32, 2, shape, placement);
    float global = 0;
    assert_ok(hansa_quantize(NULL, scheme, &values, &elements, &scales, &global));
    assert_ok(hansa_dequantize(NULL, scheme, &elements, &scales, global, &decoded));

    size_t count = (size_t)(shape[0] * shape[1]);
    float *pair = must_allocate(2 * decoded.size);
    assert_ok(hansa_cast_buffer(NULL, values.data, values.size, values.dtype, pair, decoded.size,
                                HANSA_FLOAT32, (int64_t)count, NULL));
    memcpy(pair + count, decoded.data, decoded.size);
    double signal = 0;
    double noise = 0;
    for (size_t i = 0; i < count; i++) {
        signal += pair[i] * pair[i];
        noise += (pair[i] - pair[count + i]) * (pair[i] - pair[count + i]);
    }
    assert_true(noise <= signal / 15);
    free(pair);
}

static void every_scheme_stays_within_its_buffers(void **state) {
    (void)state;
    static const char *const names[] = {"mxfp8", "mxfp6", "mxfp4", "nvfp4", "hifloat4", "e4m3fn", "hifloat8"};
    guarded memory[4];
    for (size_t i = 0; i < 4; i++)
        memory[i] = guarded_create(140 * 320 * 4 + 128);
    for (size_t turn = 0; turn < 700; turn++) {
        hansa_scheme scheme = HANSA_SCHEME_INIT;
        assert_ok(hansa_scheme_from_name(names[turn % 7], &scheme));
        bool any_length = scheme.scaling == HANSA_SCALING_TENSOR;
        if (any_length)
            scheme.scaling = (hansa_scaling)(HANSA_SCALING_TENSOR + random_below(3));
        size_t rows = turn % 5 ? 1 + random_below(turn % 3 ? 4 : 140) : 32;
        check_round_trip(&scheme, memory,
                         (int64_t[]){(int64_t)rows, (int64_t)(any_length ? 1 + random_below(320)
                                                                         : 64 + 64 * random_below(5))});
    }
    for (size_t i = 0; i < 4; i++)
        guarded_destroy(memory[i]);
}

static void a_nan_has_the_same_bits_on_every_cpu(void **state) {
    (void)state;
    /* Rows of 0, -1, infinity and a negative NaN, with the scales 0, infinity and a negative NaN. */
    uint8_t codes[3][4] = {{0, 0xBC, 0x7C, 0xFE}, {0, 0xBC, 0x7C, 0xFE}, {0, 0xBC, 0x7C, 0xFE}};
    uint32_t factors[3] = {0, 0x7F800000, 0xFFC00001};
    uint16_t expected[3][4] = {
        {0, 0x8000, 0x7FC0, 0xFFC0}, {0x7FC0, 0xFF80, 0x7F80, 0xFFC0}, {0x7FC0, 0x7FC0, 0x7FC0, 0xFFC0}};
    uint16_t decoded[3][4];
    hansa_tensor elements = {sizeof elements,           codes, sizeof codes, 0, HANSA_FLOAT8_E5M2, 2,
                             .shape = (int64_t[]){3, 4}};
    hansa_tensor scales = {
        sizeof scales, factors, sizeof factors, 0, HANSA_FLOAT32, 2, .shape = (int64_t[]){3, 1}};
    hansa_tensor out = {sizeof out, decoded, sizeof decoded, 0, HANSA_BFLOAT16, 2, .shape = elements.shape};
    hansa_scheme scheme = {sizeof scheme, HANSA_SCALING_CHANNEL, .dtype = HANSA_FLOAT8_E5M2};
    assert_ok(hansa_dequantize(NULL, &scheme, &elements, &scales, 1, &out));
    assert_memory_equal(decoded, expected, sizeof expected);
}

static uint64_t quantized_hash(const quant_kernels *kernels, wide_values in, hansa_dtype dtype,
                               const float *factors) {
    static uint32_t out[5][TWIN_COUNT];
    number_encoding to;
    hansa_number_encoding(hansa_dtype_info(dtype), &to);
    memset(out, 0, sizeof out);
    kernels->raise_maxima(in, 96, (uint8_t *)out[0]);
    if (to.bits == 8)
        kernels->encode_divided(in, 0, 96, (const uint8_t *)factors, &to, (uint8_t *)out[1]);
    size_t block = dtype == HANSA_HIFLOAT8                          ? HIFLOAT4_BLOCK
                   : dtype == HANSA_FLOAT4_E2M1FN && factors[0] < 1 ? NVFP4_BLOCK
                                                                    : MX_BLOCK;
    kernels->block_maxima(in, block, out[2]);
    if (block == HIFLOAT4_BLOCK)
        kernels->encode_hifloat4(in, factors, (uint8_t *)out[3], (uint8_t *)out[4]);
    else
        kernels->encode_multiplied(in, block, factors, &to, (uint8_t *)out[4]);
    return hash_bytes(out, sizeof out, 0);
}

static void kernels_match_their_twins(void **state) {
    (void)state;
    static const hansa_dtype sources[] = {
        [WIDE_F32] = HANSA_FLOAT32, [WIDE_BF16] = HANSA_BFLOAT16, [WIDE_F16] = HANSA_FLOAT16};
    static const hansa_dtype targets[] = {HANSA_FLOAT8_E4M3FN, HANSA_FLOAT8_E5M2,   HANSA_HIFLOAT8,
                                          HANSA_FLOAT6_E2M3FN, HANSA_FLOAT6_E3M2FN, HANSA_FLOAT4_E1M2,
                                          HANSA_FLOAT4_E2M1FN};
    static uint8_t values[4 * TWIN_COUNT];
    float factors[TWIN_COUNT / NVFP4_BLOCK];
    if (hansa_isa_level() == ISA_SCALAR)
        skip();
    for (size_t turn = 0; turn < 210; turn++) {
        wide_values in = {values, TWIN_COUNT, (wide_float)(turn % WIDE_FLOATS)};
        hansa_dtype target = targets[turn % COUNT_OF(targets)];
        fill_weights(values, sizeof values, sources[in.type]);
        /* As HiFloat4's reciprocals are: bfloat16 values. */
        for (size_t i = 0; i < COUNT_OF(factors); i++)
            factors[i] = float_of_bits((uint32_t)(0x3B00 + random_below(0x900)) << 16);
        assert_true(quantized_hash(quant_kernels_for(ISA_SCALAR), in, target, factors) ==
                    quantized_hash(quant_kernels_for(hansa_isa_level()), in, target, factors));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(every_scheme_stays_within_its_buffers),
                                       SEEDED_TEST(a_nan_has_the_same_bits_on_every_cpu),
                                       SEEDED_TEST(kernels_match_their_twins)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
