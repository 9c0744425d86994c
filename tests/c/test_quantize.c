/* The scaled formats touch nothing outside their buffers. The Python tests check their values. */
#include "support.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(every_scheme_stays_within_its_buffers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
