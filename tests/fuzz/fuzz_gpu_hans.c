/* On any `fixed`, the GPU's HANS decoder, under emulation, gives the CPU's bytes or the CPU's error. */
#include "fuzz.h"

#include "hans_trials.h"

static trial trial_of(size_t choice, size_t budget) {
    static const size_t rows[] = {512, 583, 1027, 1100};
    trial run = {.dtype = choice & 1 ? HANSA_FLOAT32 : HANSA_BFLOAT16, .options = HANSA_HANS_OPTIONS_INIT};
    run.options.reshuff = choice & 2;
    prepare_trial(&run, rows[choice / 4 % COUNT_OF(rows)], budget, ANY_WIDTHS);
    return run;
}

void make_seeds(void) {
    assert_true(find_gpu());
    for (size_t choice = 0; choice < 16; choice++) {
        trial run = trial_of(choice, 30000);
        assert_ok(run_trial(&run, true, false, NULL));
        ADD_SEED(NUMBER(choice, 1), run.host[FIXED]);
        for (size_t i = 0; i < OPERANDS; i++)
            free(run.host[i].data);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    assert_true(find_gpu());
    if (size <= HANS_HEADER_SIZE)
        return 0;
    trial run = trial_of(data[0], 0);
    free(run.host[FIXED].data);
    run.host[FIXED] = copy_of(data + 1, (size - 1) / 4 * 4);
    send_trial(&run, false);
    run_on_both(&run, false);
    release_trial(&run);
    return 0;
}
