/* What the calls ask of the driver: when they wait, and what they do when it fails. */
#include "device.h"

#include "driver_emulated.h"

enum { COUNT = 1 << 15 };
enum { VALUES, PDF, MANTISSA, FIXED, VAR, CODES, ARCHIVE, ALIGNED, FAILED, OPERANDS };

static device_bytes memory[OPERANDS];
static const hansa_tensor *t[OPERANDS];
static bytes values, archive;

/* Most are misaligned, so that the calls need copies too. */
static int make_operands(void **state) {
    static flat_tensor tensors[OPERANDS];
    reseed(state);
    values = random_bytes(2 * (size_t)COUNT);
    fill_weights(values.data, values.size, HANSA_BFLOAT16);
    archive = random_bytes(hansa_compress_bound(values.size));
    assert_ok(hansa_compress_tensor(NULL, on_host(&tensors[0], HANSA_BFLOAT16, values), archive.data,
                                    archive.size, &archive.size, NULL));
    const size_t sizes[] = {values.size,  1024,        COUNT, 2 * (size_t)COUNT, COUNT, COUNT,
                            archive.size, values.size, 4};
    for (size_t i = 0; i < OPERANDS; i++) {
        memory[i] = to_device(i == ARCHIVE ? archive : (bytes){values.data, sizes[i]}, i >= ALIGNED ? 0 : 2);
        t[i] = on_device(&tensors[i],
                         i == PDF     ? HANSA_INT32
                         : i == CODES ? HANSA_HIFLOAT8
                                      : HANSA_BFLOAT16,
                         memory[i]);
    }
    return 0;
}

static hansa_status encode_with(bool statistic, void *failed) {
    hansa_hans_options options = {sizeof options, .statistic = statistic};
    return hansa_cuda_hans_encode(t[VALUES], t[PDF], t[MANTISSA], t[FIXED], t[VAR], &options, failed,
                                  queue.stream);
}

static hansa_status decode_with(void *failed) {
    return hansa_cuda_hans_decode(t[MANTISSA], t[FIXED], t[VAR], t[PDF], t[VALUES], NULL, failed,
                                  queue.stream);
}

static hansa_status encode(void) {
    return encode_with(true, NULL);
}

static hansa_status decode(void) {
    return decode_with(NULL);
}

static hansa_status cast(void) {
    return hansa_cuda_cast(t[VALUES], t[CODES], NULL, queue.stream);
}

static hansa_status decompress_from(bool is_resident, const hansa_tensor *out) {
    hansa_source *source = NULL;
    hansa_status status =
        is_resident ? hansa_source_from_cuda(memory[ARCHIVE].data, archive.size, queue.stream, &source)
                    : hansa_source_from_memory(archive.data, archive.size, &source);
    if (status == HANSA_OK)
        status = hansa_cuda_decompress_tensor(NULL, source, NULL, out, queue.stream);
    hansa_source_close(source);
    return status;
}

static hansa_status decompress_on_cpu(void) {
    return decompress_from(false, t[VALUES]);
}

static hansa_status decompress_on_gpu(void) {
    return decompress_from(true, t[ALIGNED]);
}

/* A call may keep so many allocations when it succeeds. */
static void fail_each_driver_call(hansa_status (*call)(void), size_t kept) {
    size_t before = count_driver_calls().allocations;
    for (size_t number = 1;; number++) {
        fail_driver_call(number);
        hansa_status status = call();
        bool failed = driver_call_failed();
        assert_ok(hansa_gpu_wait(queue));
        assert_in_range(count_driver_calls().allocations, before, before + kept);
        assert_int_equal(status != HANSA_OK, failed);
        if (!failed) {
            assert_true(number > 3);
            return;
        }
    }
}

static void a_failure_is_reported_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_driver_call(cast, 1);
    fail_each_driver_call(encode, 0);
    fail_each_driver_call(decode, 0);
    assert_device_holds(memory[VALUES], values);
    fail_each_driver_call(decompress_on_cpu, 0);
    assert_device_holds(memory[VALUES], values);
    assert_ok(hansa_gpu_zero(queue, memory[ALIGNED].data, values.size));
    fail_each_driver_call(decompress_on_gpu, 0);
    assert_device_holds(memory[ALIGNED], values);
}

static void only_calls_that_must_report_wait(void **state) {
    (void)state;
    assert_ok(cast());
    size_t waits = count_driver_calls().waits;
    assert_ok(cast());
    assert_ok(encode());
    assert_ok(encode_with(false, memory[FAILED].data));
    assert_ok(decode_with(memory[FAILED].data));
    assert_int_equal(count_driver_calls().waits, waits);
    assert_ok(encode_with(false, NULL));
    assert_ok(decode());
    assert_int_equal(count_driver_calls().waits, waits + 2);
}

/* The earlier cast is still waiting to overwrite the output. */
static void a_read_follows_the_streams_earlier_work(void **state) {
    (void)state;
    assert_ok(hansa_cuda_cast(t[CODES], t[VALUES], NULL, queue.stream));
    assert_ok(decompress_on_cpu());
    assert_device_holds(memory[VALUES], values);
}

static void operands_must_share_a_gpu_but_a_source_need_not(void **state) {
    (void)state;
    flat_tensor tensor;
    bytes noise = random_bytes(values.size);
    queue.device = 1;
    device_bytes far = to_device(noise, 0);
    const hansa_tensor *out = on_device(&tensor, HANSA_BFLOAT16, far);
    assert_fails(hansa_cuda_cast(t[CODES], out, NULL, NULL), HANSA_ERROR_INVALID_ARGUMENT, "dst is on GPU 1");
    assert_ok(decompress_from(true, out));
    assert_device_holds(far, values);
    free_device(far);
    free(noise.data);
    queue.device = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failure_is_reported_and_leaks_nothing),
                                       cmocka_unit_test(only_calls_that_must_report_wait),
                                       cmocka_unit_test(a_read_follows_the_streams_earlier_work),
                                       cmocka_unit_test(operands_must_share_a_gpu_but_a_source_need_not)};
    return find_gpu() ? cmocka_run_group_tests(tests, make_operands, NULL) : NO_GPU;
}
