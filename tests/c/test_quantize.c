/* The scaled formats touch nothing outside their buffers, and are the same on every ISA. The Python tests
 * check their values. */
#include "support.h"

#include "core/dtype.h"
#include "hash/hash.h"
#include "quant/kernels.h"

#include <fenv.h>
#include <math.h>

enum { TWIN_COUNT = BLOCKS_MULTIPLE };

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

    hansa_tensor direct = place(memory[3], sources[1 + random_below(2)], 2, shape, placement);
    assert_ok(hansa_dequantize(NULL, scheme, &elements, &scales, global, &direct));
    assert_ok(hansa_cast_buffer(NULL, pair + count, decoded.size, HANSA_FLOAT32, pair, direct.size,
                                direct.dtype, (int64_t)count, NULL));
    assert_memory_equal(direct.data, pair, direct.size);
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
        size_t unit = any_length                              ? (turn % 2 ? 1 : 32)
                      : scheme.scaling == HANSA_SCALING_MX    ? MX_BLOCK
                      : scheme.scaling == HANSA_SCALING_NVFP4 ? NVFP4_BLOCK
                                                              : HIFLOAT4_BLOCK;
        check_round_trip(&scheme, memory,
                         (int64_t[]){(int64_t)rows, (int64_t)(unit + unit * random_below(320 / unit))});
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

/* A long tensor has its models scaled beforehand, and a row alone does not. */
static void long_tensors_decode_as_their_rows_do(void **state) {
    (void)state;
    static const char *const names[] = {"mxfp8", "mxfp8_e5m2", "mxfp6", "mxfp6_e3m2",
                                        "mxfp4", "mxfp4_e1m2", "nvfp4"};
    enum { ROWS = 4, COLUMNS = 32 << 10, COUNT = ROWS * COLUMNS };
    guarded memory[4] = {guarded_create(COUNT), guarded_create(COUNT), guarded_create((size_t)2 * COUNT),
                         guarded_create(COUNT)};
    for (size_t turn = 0; turn < 2 * COUNT_OF(names); turn++) {
        hansa_scheme scheme = HANSA_SCHEME_INIT;
        assert_ok(hansa_scheme_from_name(names[turn / 2], &scheme));
        bool is_mx = scheme.scaling == HANSA_SCALING_MX;
        int64_t shape[2] = {ROWS, COLUMNS};
        int64_t scale_shape[2] = {ROWS, COLUMNS / (is_mx ? MX_BLOCK : NVFP4_BLOCK)};
        hansa_tensor elements = place(memory[0], scheme.dtype, 2, shape, 0);
        hansa_tensor scales = place(memory[1], is_mx ? HANSA_UINT8 : HANSA_FLOAT8_E4M3FN, 2, scale_shape, 0);
        hansa_tensor whole = place(memory[2], turn % 2 ? HANSA_FLOAT16 : HANSA_BFLOAT16, 2, shape, 0);
        uint8_t *codes = elements.data;
        uint8_t *scale_bytes = scales.data;
        random_fill(codes, elements.size);
        random_fill(scale_bytes, scales.size);
        /* Only the first row may have codes that are not finite, and the second such scales or extreme ones.
         */
        for (size_t i = COLUMNS; i < elements.size && elements.size == COUNT; i++)
            codes[i] = (codes[i] & 0x7F) < 0x7C ? codes[i] : 0;
        for (size_t i = 0; i < scales.size && is_mx; i++)
            scale_bytes[i] =
                i * ROWS / scales.size == 1 ? scale_bytes[i] : (uint8_t)(27 + scale_bytes[i] % 201);
        assert_ok(hansa_dequantize(NULL, &scheme, &elements, &scales, 0.3F, &whole));
        shape[0] = scale_shape[0] = 1;
        hansa_tensor row = place(memory[3], whole.dtype, 2, shape, 0);
        elements.size /= ROWS;
        scales.size /= ROWS;
        for (size_t i = 0; i < ROWS; i++) {
            elements.data = codes + i * elements.size;
            scales.data = scale_bytes + i * scales.size;
            assert_ok(hansa_dequantize(NULL, &scheme, &elements, &scales, 0.3F, &row));
            assert_memory_equal(row.data, (uint8_t *)whole.data + i * row.size, row.size);
        }
    }
    for (size_t i = 0; i < 4; i++)
        guarded_destroy(memory[i]);
}

static const struct twin_format {
    hansa_dtype dtype;
    size_t block; /* 0 with float32 scales */
} twin_formats[] = {{HANSA_FLOAT8_E4M3FN, 0},
                    {HANSA_FLOAT8_E5M2, 0},
                    {HANSA_HIFLOAT8, 0},
                    {HANSA_FLOAT8_E4M3FN, MX_BLOCK},
                    {HANSA_FLOAT8_E5M2, MX_BLOCK},
                    {HANSA_FLOAT6_E2M3FN, MX_BLOCK},
                    {HANSA_FLOAT6_E3M2FN, MX_BLOCK},
                    {HANSA_FLOAT4_E1M2, MX_BLOCK},
                    {HANSA_FLOAT4_E2M1FN, MX_BLOCK},
                    {HANSA_FLOAT4_E2M1FN, NVFP4_BLOCK},
                    {HANSA_FLOAT4_E1M2, HIFLOAT4_BLOCK}};

typedef struct twin_case {
    wide_float type;
    number_encoding codes;
    size_t block, group;
    bool streams, has_non_finite;
    uint8_t *in, *out; /* each ends at a guard page */
} twin_case;

typedef void twin_check(const twin_case *twin);

static void for_each_twin_case(twin_check *check, bool decodes) {
    enum { FORMATS = COUNT_OF(twin_formats) };
    if (hansa_isa_level() == ISA_SCALAR)
        skip();
    guarded memory[2] = {guarded_create(TWIN_COUNT * sizeof(float)),
                         guarded_create(TWIN_COUNT * sizeof(float))};
    for (size_t turn = 0; turn < (size_t)FORMATS * WIDE_FLOATS * 16; turn++) {
        twin_case twin = {.type = (wide_float)(turn % WIDE_FLOATS),
                          .block = twin_formats[turn % FORMATS].block,
                          .group = LONGEST_BATCH * (1 + random_below(4)),
                          .streams = random_below(2)};
        hansa_number_encoding(hansa_dtype_info(twin_formats[turn % FORMATS].dtype), &twin.codes);
        twin.has_non_finite = (decodes ? twin.codes.bits == 8 : !twin.block) && !random_below(4);
        *(decodes ? &twin.out : &twin.in) = guarded_place(memory[0], TWIN_COUNT * wide_size(twin.type), 0);
        *(decodes ? &twin.in : &twin.out) =
            guarded_place(memory[1], (size_t)TWIN_COUNT * twin.codes.bits / 8, 0);
        check(&twin);
    }
    guarded_destroy(memory[0]);
    guarded_destroy(memory[1]);
}

/* Values from a few binades or many, anywhere in the type's range. Many are ties, or next to one. */
static void fill_hard_values(const twin_case *twin) {
    size_t size = wide_size(twin->type);
    unsigned sign = 8 * (unsigned)size - 1;
    unsigned mantissa_bits = twin->type == WIDE_F32 ? 23 : twin->type == WIDE_F16 ? 10 : 7;
    uint64_t infinity = low_bits(sign) >> mantissa_bits << mantissa_bits;
    uint64_t top = 1 + random_below(infinity);
    if (twin->block == HIFLOAT4_BLOCK && random_below(2))
        top = infinity / 2;
    uint64_t spread = min_u64(top, (1 + random_below(random_below(2) ? 6 : 45)) << mantissa_bits);
    for (size_t i = 0; i < TWIN_COUNT; i++) {
        size_t cut = random_below(mantissa_bits + 1);
        uint64_t bits = (top - 1 - random_below(spread)) >> cut << cut;
        bits = !random_below(16) ? 0 : cut && bits ? bits + random_below(3) - 1 : bits;
        if (twin->has_non_finite && !random_below(200))
            bits = infinity + (random_below(2) << random_below(mantissa_bits));
        store_le(twin->in + i * size, bits | random_below(2) << sign, size);
    }
}

/* Returns a hash of all that the kernels made. */
static uint64_t quantize_by(isa_level level, const twin_case *twin, float largest) {
    struct {
        uint32_t maxima[TWIN_COUNT / NVFP4_BLOCK];
        float factors[TWIN_COUNT / NVFP4_BLOCK];
        uint8_t scales[TWIN_COUNT / NVFP4_BLOCK];
    } made = {{0}, {0}, {0}};
    wide_values in = {twin->in, TWIN_COUNT, twin->type};
    code_results out = {twin->out, &twin->codes, twin->streams, 0};
    const scale_loops *loops = scale_loops_for(level);
    size_t size = (size_t)TWIN_COUNT * twin->codes.bits / 8;
    memset(twin->out, (int)level, size);
    if (!twin->block) {
        measure_kernels_for(level)->raise_maxima(&in, twin->group, twin->streams, (uint8_t *)made.maxima);
        for (size_t i = 0; i < COUNT_OF(made.factors); i++)
            made.factors[i] = fmaxf(float_of_bits(made.maxima[i]) / largest, 0x1p-149F);
        code_thresholds thresholds[TWIN_COUNT / LONGEST_BATCH];
        group_divisors by = {(const uint8_t *)made.factors, NULL, twin->group, largest};
        if (twin->type == WIDE_BF16 && twin->codes.style != STYLE_HIFLOAT8 &&
            hansa_find_thresholds(by.scales, divide_up(TWIN_COUNT, by.group), &twin->codes, thresholds))
            by.thresholds = thresholds;
        divide_kernels_for(level)->encode(&in, &by, &out);
    } else {
        size_t blocks = TWIN_COUNT / twin->block;
        measure_kernels_for(level)->block_maxima(&in, twin->block, made.maxima);
        if (twin->block == HIFLOAT4_BLOCK) {
            loops->hifloat4(made.maxima, blocks, 0, made.scales, made.factors);
            fesetround(level != ISA_SCALAR && twin->type == WIDE_F32 ? FE_TOWARDZERO : FE_TONEAREST);
            multiply_kernels_for(level)->hifloat4(&in, made.factors, made.scales, &out);
            fesetround(FE_TONEAREST);
        } else {
            float global = fmaxf(float_of_bits(made.maxima[0]) / 2688, 0x1p-60F);
            (twin->block == NVFP4_BLOCK ? loops->nvfp4
             : twin->group > 128        ? loops->mx_ceil
                                        : loops->mx_floor)(made.maxima, blocks,
                                                    twin->block == NVFP4_BLOCK ? global : largest,
                                                    made.scales, made.factors);
            multiply_kernels_for(level)->encode(&in, twin->block, made.factors, &out);
        }
    }
    return hash_bytes(twin->out, size, hash_bytes(&made, sizeof made, 0));
}

static void check_encoding(const twin_case *twin) {
    float largest = hansa_code_value(&twin->codes, largest_finite_code(&twin->codes));
    if (!twin->block && random_below(2))
        largest = random_below(2) ? 16 : (float)(1 + random_below(448));
    fill_hard_values(twin);
    assert_true(quantize_by(ISA_SCALAR, twin, largest) == quantize_by(hansa_isa_level(), twin, largest));
}

static void kernels_match_in_quantising(void **state) {
    (void)state;
    for_each_twin_case(check_encoding, false);
}

/* Returns a hash of the results, or 0 if the kernel gave up. */
static uint64_t decode_by(isa_level level, const twin_case *twin, const uint8_t *scales) {
    float factors[TWIN_COUNT / HIFLOAT4_GROUP];
    const scale_loops *loops = scale_loops_for(level);
    size_t group = twin->block == HIFLOAT4_BLOCK ? HIFLOAT4_GROUP : twin->block ? twin->block : twin->group;
    coded_values in = {twin->in,
                       TWIN_COUNT,
                       hansa_code_map(&twin->codes),
                       twin->block ? (const uint8_t *)factors : scales,
                       group,
                       !twin->block              ? loops->classify(scales, divide_up(TWIN_COUNT, group))
                       : twin->block == MX_BLOCK ? loops->mx_factors(scales, TWIN_COUNT / MX_BLOCK, factors)
                       : twin->block == NVFP4_BLOCK
                           ? loops->nvfp4_factors(scales, TWIN_COUNT / NVFP4_BLOCK,
                                                  (global_factor){(float)twin->group / 1000, twin->streams},
                                                  factors)
                           : loops->hifloat4_factors(scales, TWIN_COUNT / HIFLOAT4_BLOCK, factors)};
    size_t size = TWIN_COUNT * wide_size(twin->type);
    memset(twin->out, (int)level, size);
    return decode_kernels_for(level)->decode(&in, &(wide_results){twin->out, twin->type, twin->streams})
               ? hash_bytes(twin->out, size, 0)
               : 0;
}

static void check_decoding(const twin_case *twin) {
    const float *values = hansa_code_map(&twin->codes)->values;
    random_fill(twin->in, (size_t)TWIN_COUNT * twin->codes.bits / 8);
    for (size_t i = 0; i < TWIN_COUNT && twin->codes.bits == 8; i++)
        twin->in[i] = isfinite(values[twin->in[i]]) ? twin->in[i] : 0;
    for (size_t at = random_below(TWIN_COUNT); twin->has_non_finite && isfinite(values[twin->in[at]]);)
        twin->in[at] = (uint8_t)random_bits();
    /* Finite ones, and in every other case only those that allow the shortcuts. */
    uint8_t scales[TWIN_COUNT / NVFP4_BLOCK];
    bool are_moderate = random_below(2);
    for (size_t i = 0; i < sizeof scales; i++)
        scales[i] = (uint8_t)(!twin->block && i % 4 < 3 ? random_bits() << random_below(16)
                              : !are_moderate           ? random_below(127) | random_below(2) << 7
                              : twin->block             ? 27 + random_below(100)
                                                        : 14 + random_below(99));
    uint64_t expected = decode_by(ISA_SCALAR, twin, scales);
    assert_true((expected == 0) == twin->has_non_finite);
    assert_true(decode_by(hansa_isa_level(), twin, scales) == expected);
}

static void kernels_match_in_dequantising(void **state) {
    (void)state;
    for_each_twin_case(check_decoding, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(every_scheme_stays_within_its_buffers), SEEDED_TEST(a_nan_has_the_same_bits_on_every_cpu),
        SEEDED_TEST(long_tensors_decode_as_their_rows_do), SEEDED_TEST(kernels_match_in_quantising),
        SEEDED_TEST(kernels_match_in_dequantising)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
