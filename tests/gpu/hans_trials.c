#include "hans_trials.h"

#include <stdio.h>

static void fill_values(bytes values, hansa_dtype dtype, look kind) {
    size_t width = (size_t)hansa_dtype_bits(dtype) / 8;
    fill_weights(values.data, values.size, dtype);
    for (size_t row = 0; kind != WEIGHTS && row < values.size / width / ROW_VALUES; row++) {
        size_t bits = kind == ONE_BIT                            ? 1
                      : kind == EIGHT_BITS                       ? 8
                      : kind == STEADY_LINES && random_below(12) ? 1 + row % 8
                                                                 : 1 + random_below(8);
        for (size_t i = 1; i <= ROW_VALUES; i++)
            values.data[(row * ROW_VALUES + i) * width - 1] = (uint8_t)random_below((size_t)1 << bits);
    }
}

void prepare_trial(trial *run, size_t rows, size_t budget, look kind) {
    size_t sizes[OPERANDS] = {rows * ROW_VALUES * (size_t)hansa_dtype_bits(run->dtype) / 8, 1024};
    assert_ok(hansa_hans_sizes((int64_t)rows * ROW_VALUES, run->dtype, budget, &run->options,
                               &sizes[MANTISSA], &sizes[FIXED], &sizes[VAR]));
    /* Slots too small for a stream, which the helper never proposes. */
    if (budget && budget < sizes[FIXED] && !run->options.reshuff) {
        sizes[VAR] += sizes[FIXED];
        sizes[FIXED] = round_up(HANS_HEADER_SIZE + budget, 4);
    }
    for (size_t i = 0; i < OPERANDS; i++)
        run->host[i] = random_bytes(sizes[i]);
    fill_values(run->host[VALUES], run->dtype, kind);
    for (size_t byte = 0; byte < 256; byte++)
        store_le(run->host[PDF].data + 4 * byte, kind == WEIGHTS ? random_below(3) << 29 : 0, 4);
}

void send_trial(trial *run, bool is_skewed) {
    for (size_t i = 0; i < OPERANDS; i++)
        run->device[i] = to_device(run->host[i], is_skewed || i == FIXED ? random_below(20) : 0);
}

void release_trial(trial *run) {
    for (size_t i = 0; i < OPERANDS; i++) {
        free_device(run->device[i]);
        free(run->host[i].data);
    }
}

hansa_status run_trial(trial *run, bool encodes, bool on_gpu, uint32_t *failed) {
    const hansa_tensor *t[OPERANDS];
    for (size_t i = 0; i < OPERANDS; i++) {
        hansa_dtype dtype = i == PDF ? HANSA_INT32 : run->dtype;
        t[i] = on_gpu ? on_device(&run->tensors[i], dtype, run->device[i])
                      : on_host(&run->tensors[i], dtype, run->host[i]);
    }
    const hansa_hans_options *options = &run->options;
    if (!on_gpu)
        return encodes ? hansa_hans_encode(NULL, t[VALUES], t[PDF], t[MANTISSA], t[FIXED], t[VAR], options)
                       : hansa_hans_decode(NULL, t[MANTISSA], t[FIXED], t[VAR], t[PDF], t[VALUES], options);
    return encodes ? hansa_cuda_hans_encode(t[VALUES], t[PDF], t[MANTISSA], t[FIXED], t[VAR], options, failed,
                                            queue.stream)
                   : hansa_cuda_hans_decode(t[MANTISSA], t[FIXED], t[VAR], t[PDF], t[VALUES], options, failed,
                                            queue.stream);
}

hansa_status run_on_both(trial *run, bool encodes) {
    char message[1024];
    hansa_status status = run_trial(run, encodes, false, NULL);
    snprintf(message, sizeof message, "%s", hansa_last_error());
    hansa_status on_gpu = run_trial(run, encodes, true, NULL);
    if (on_gpu != status)
        fail_msg("the CPU gives %d and the GPU %d: %s", status, on_gpu, hansa_last_error());
    /* Of several damaged streams, the GPU may name any. */
    if (status != HANSA_OK && !strstr(message, "the stream of core"))
        assert_string_equal(hansa_last_error(), message);
    for (size_t i = 0; status == HANSA_OK && i < OPERANDS; i++)
        assert_device_holds(run->device[i], run->host[i]);
    return status;
}
