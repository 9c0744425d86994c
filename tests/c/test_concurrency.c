/* Callers on several threads share a context, a model and a base. ThreadSanitizer runs this too. */
#include "golden.h"

#include <pthread.h>
#include <stdatomic.h>

enum { CALLERS = 4, TURNS = 2, TENSOR_SIZE = 2 << 20, ROW = 1024, ROWS = TENSOR_SIZE / 2 / ROW };

static bytes plain, archive;
static hansa_model *model;
static hansa_base *base;
static atomic_int failures;

/* cmocka's checks must stay on its own thread. */
#define CHECK(condition) (failures += !(condition))
#define CHECK_OK(call) CHECK((call) == HANSA_OK)

static void use_archives(size_t caller, uint8_t *first, uint8_t *second) {
    hansa_compress_options options = {sizeof options, caller % 2 ? HANSA_COMPRESS_BEST : 0,
                                      .base = caller / 2 ? base : NULL};
    bytes again = {first, 0};
    bytes out = {second, plain.size};
    CHECK_OK(hansa_compress_buffer(NULL, plain.data, plain.size, first, plain.size, &again.size, &options));
    CHECK_OK(restore_by((archive_route)(caller % ROUTE_COUNT), again, base, &out));
    CHECK(same_bytes(out, plain));
    CHECK(hansa_model_read_bytes(NULL, model, plain.size + caller, first, 1) == HANSA_ERROR_INVALID_ARGUMENT);
    CHECK(strstr(hansa_last_error(), "pass the end"));
}

static void use_operators(uint8_t *first, uint8_t *second) {
    const int64_t shape[] = {ROWS, ROW};
    hansa_tensor values = {sizeof values, first, TENSOR_SIZE, 0, HANSA_BFLOAT16, 2, .shape = shape};
    hansa_tensor turned = {sizeof turned,  second, TENSOR_SIZE, 0,
                           HANSA_BFLOAT16, 2,      shape,       .strides = (int64_t[]){1, ROWS}};
    hansa_tensor codes = {sizeof codes,  first + TENSOR_SIZE, TENSOR_SIZE, 0, HANSA_HIFLOAT8, 2,
                          .shape = shape};
    hansa_tensor scale = {sizeof scale,           second + TENSOR_SIZE, 4, 0, HANSA_FLOAT32, 1,
                          .shape = (int64_t[]){1}};
    hansa_scheme scheme = {sizeof scheme, HANSA_SCALING_TENSOR, .dtype = HANSA_HIFLOAT8};
    const hansa_model_entry *entry = hansa_model_get_entry(model, 0);
    CHECK_OK(hansa_model_read(NULL, model, entry, NULL, 0, &values, NULL));
    CHECK(memcmp(first, plain.data + entry->offset, TENSOR_SIZE) == 0);
    CHECK_OK(hansa_copy(NULL, &turned, &values));
    CHECK_OK(hansa_cast(NULL, &turned, &codes, NULL));
    CHECK_OK(hansa_quantize(NULL, &scheme, &values, &codes, &scale, NULL));
    CHECK_OK(hansa_dequantize(NULL, &scheme, &codes, &scale, 1, &turned));

    int32_t counts[256];
    hansa_tensor pdf = {sizeof pdf, counts, sizeof counts, 0, HANSA_INT32, 1, .shape = (int64_t[]){256}};
    hansa_tensor buffers[3];
    for (size_t i = 0; i < 3; i++)
        buffers[i] = (hansa_tensor){
            sizeof pdf,    i ? second + i * TENSOR_SIZE : codes.data, TENSOR_SIZE, 0, HANSA_BFLOAT16, 2,
            .shape = shape};
    buffers[0].shape = (int64_t[]){ROWS / 2, ROW};
    hansa_hans_options hans = {sizeof hans, .statistic = true};
    turned.strides = NULL;
    CHECK_OK(hansa_hans_encode(NULL, &values, &pdf, &buffers[0], &buffers[1], &buffers[2], &hans));
    CHECK_OK(hansa_hans_decode(NULL, &buffers[0], &buffers[1], &buffers[2], &pdf, &turned, &hans));
    CHECK(memcmp(first, second, TENSOR_SIZE) == 0);
}

static void *call(void *number) {
    uint8_t *first = must_allocate(plain.size);
    uint8_t *second = must_allocate(plain.size);
    for (int turn = 0; turn < TURNS; turn++) {
        use_operators(first, second);
        CHECK_OK(hansa_set_num_threads(NULL, 2 + (int)(uintptr_t)number));
        use_archives((uintptr_t)number, first, second);
    }
    free(first);
    free(second);
    return NULL;
}

static void callers_do_not_disturb_each_other(void **state) {
    (void)state;
    hansa_source *source = NULL;
    assert_ok(hansa_set_num_threads(NULL, 3));
    plain = make_model(TENSOR_SIZE);
    archive = compress_bytes(NULL, plain);
    assert_ok(hansa_source_from_memory(archive.data, archive.size, &source));
    assert_ok(hansa_model_open(NULL, source, &model));
    assert_ok(hansa_base_from_models((const hansa_model *[]){model}, 1, NULL, &base));
    pthread_t callers[CALLERS];
    for (uintptr_t i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call, (void *)i), 0);
    for (size_t i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    assert_int_equal(failures, 0);
    hansa_base_close(base);
    hansa_model_close(model);
    hansa_source_close(source);
    free(archive.data);
    free(plain.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(callers_do_not_disturb_each_other)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
