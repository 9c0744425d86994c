/* HANS on a GPU gives the CPU's bytes and the CPU's errors. */
#include "hans_trials.h"

static void round_trip(trial *run, bool is_skewed) {
    send_trial(run, is_skewed);
    assert_ok(run_on_both(run, true));
    bytes original = run->host[VALUES];
    free_device(run->device[VALUES]);
    run->host[VALUES] = random_bytes(original.size);
    run->device[VALUES] = to_device(run->host[VALUES], is_skewed);
    assert_ok(run_on_both(run, false));
    assert_true(same_bytes(run->host[VALUES], original));
    free(original.data);
}

static trial any_trial(void) {
    static const hansa_dtype types[] = {HANSA_BFLOAT16, HANSA_FLOAT16, HANSA_FLOAT32};
    trial run = {.dtype = types[random_below(3)], .options = HANSA_HANS_OPTIONS_INIT};
    run.options.max_cores = 1 + (int32_t)random_below(4);
    run.options.statistic = random_below(3) == 0;
    run.options.reshuff = random_below(3) == 0;
    run.options.sample_rows = random_below(2) ? 0 : random_below(2000);
    return run;
}

static void any_values_budgets_and_alignments(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(120); i++) {
        trial run = any_trial();
        size_t rows = 512 + (i % 7 ? random_below(3000) : 64 * random_below(40));
        size_t budget = i % 3 == 0 ? 0 : random_below(i % 3 == 1 ? rows * ROW_VALUES : 30000);
        prepare_trial(&run, rows, budget, i % LOOK_COUNT);
        round_trip(&run, i % 4 == 3);
        release_trial(&run);
    }
}

static void long_streams_and_all_cores(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(LOOK_COUNT + 2); i++) {
        bool is_wide = i >= LOOK_COUNT;
        trial run = {.dtype = HANSA_BFLOAT16, .options = HANSA_HANS_OPTIONS_INIT};
        run.options.max_cores = is_wide ? HANSA_HANS_MAX_CORES : 1;
        run.options.statistic = i == WEIGHTS || is_wide;
        run.options.reshuff = i % 2;
        prepare_trial(&run, is_wide ? 512 * HANSA_HANS_MAX_CORES + 55 : 64 * 300 + 9, 0, i % LOOK_COUNT);
        round_trip(&run, false);
        release_trial(&run);
    }
}

static void put_byte(trial *run, size_t operand, size_t at, uint8_t value) {
    run->host[operand].data[at] = value;
    assert_ok(hansa_gpu_upload(queue.device, run->device[operand].data + at, &value, 1));
}

static void damage_is_refused_as_on_the_cpu(void **state) {
    (void)state;
    size_t refusals = 0;
    for (size_t i = 0; i < rounds(12); i++) {
        trial run = any_trial();
        prepare_trial(&run, 512 + random_below(1200), i % 2 ? 0 : 40000, i % LOOK_COUNT);
        round_trip(&run, false);
        size_t first_end = HANS_HEADER_SIZE + load_le(run.host[FIXED].data + 32, 4);
        for (size_t turn = 0; turn < 50; turn++) {
            /* In the first stream, in the header, in the held counts, or in the last widths. */
            size_t at = turn % 4 == 0   ? random_below(first_end)
                        : turn % 4 == 1 ? (random_below(2) ? 0 : 256) + random_below(48)
                        : turn % 4 == 2 ? first_end - 4 - 4 * random_below(TILE_ROWS)
                                        : first_end - TAIL_SIZE - 1 - random_below(WIDTHS_SIZE);
            uint8_t original = run.host[FIXED].data[at];
            put_byte(&run, FIXED, at, (uint8_t)(random_below(2) ? random_bits() : random_below(17)));
            refusals += run_on_both(&run, false) != HANSA_OK;
            put_byte(&run, FIXED, at, original);
        }
        release_trial(&run);
    }
    assert_true(refusals > 20 * rounds(12));
}

/* Every tile is sound, and the walk runs out of stream with many still to go. */
static void a_stream_that_lacks_its_start(void **state) {
    (void)state;
    trial run = {.dtype = HANSA_BFLOAT16, .options = HANSA_HANS_OPTIONS_INIT};
    run.options.max_cores = 1;
    prepare_trial(&run, 4096, 0, ANY_WIDTHS);
    assert_ok(run_trial(&run, true, false, NULL));
    uint8_t *fixed = run.host[FIXED].data;
    size_t size = load_le(fixed + offsetof(hans_header, stream_sizes), 4);
    size_t lost = round_up(size / 2, LINE_SIZE);
    memmove(fixed + HANS_HEADER_SIZE, fixed + HANS_HEADER_SIZE + lost, size - lost);
    store_le(fixed + offsetof(hans_header, stream_sizes), size - lost, 4);
    send_trial(&run, false);
    assert_fails(run_on_both(&run, false), HANSA_ERROR_CORRUPT, "the stream of core 0");
    release_trial(&run);
}

static uint32_t deferred_failure(trial *run, bool encodes) {
    device_bytes word = to_device((bytes){(uint8_t[4]){0}, 4}, 0);
    assert_ok(run_trial(run, encodes, true, (uint32_t *)word.data));
    bytes result = from_device(word);
    uint32_t failed = (uint32_t)load_le(result.data, 4);
    free(result.data);
    free_device(word);
    return failed;
}

static void a_negative_count_is_refused_before_anything_is_written(void **state) {
    (void)state;
    trial run = {.dtype = HANSA_BFLOAT16, .options = HANSA_HANS_OPTIONS_INIT};
    prepare_trial(&run, 1100, 0, WEIGHTS);
    round_trip(&run, false);
    assert_int_equal(deferred_failure(&run, true), 0);
    assert_int_equal(deferred_failure(&run, false), 0);
    put_byte(&run, PDF, 4 * 201 + 3, 0x80);
    put_byte(&run, VALUES, 0, (uint8_t)~run.host[VALUES].data[0]);
    for (int encodes = 0; encodes < 2; encodes++) {
        assert_fails(run_on_both(&run, encodes), HANSA_ERROR_INVALID_ARGUMENT, "pdf[201]");
        assert_int_not_equal(deferred_failure(&run, encodes), 0);
        for (size_t i = 0; i < OPERANDS; i++)
            assert_device_holds(run.device[i], run.host[i]);
    }
    release_trial(&run);
}

static void a_spill_that_does_not_fit_leaves_no_header(void **state) {
    (void)state;
    trial run = {.dtype = HANSA_FLOAT16, .options = HANSA_HANS_OPTIONS_INIT};
    run.options.max_cores = 1;
    prepare_trial(&run, 20000, 0, EIGHT_BITS);
    run.host[VAR].size = 0;
    send_trial(&run, false);
    assert_fails(run_on_both(&run, true), HANSA_ERROR_BUFFER_TOO_SMALL, "var is too small");
    assert_int_not_equal(deferred_failure(&run, true), 0);
    assert_fails(run_on_both(&run, false), HANSA_ERROR_WRONG_FORMAT, "HANS header");
    release_trial(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(any_values_budgets_and_alignments),
                                       SEEDED_TEST(long_streams_and_all_cores),
                                       SEEDED_TEST(damage_is_refused_as_on_the_cpu),
                                       SEEDED_TEST(a_stream_that_lacks_its_start),
                                       SEEDED_TEST(a_negative_count_is_refused_before_anything_is_written),
                                       SEEDED_TEST(a_spill_that_does_not_fit_leaves_no_header)};
    return find_gpu() ? cmocka_run_group_tests(tests, NULL, NULL) != 0 : NO_GPU;
}
