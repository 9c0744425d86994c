/* The readers of .npy and .npz files. */
#include "model_file.h"

static const char *const dicts[] = {
    "{'descr': '>c8', 'fortran_order': True, 'shape': (4L, 5, 6), }\n",
    "{\"shape\": (120,), 'descr': [('a\\'', '<f4'), ('b', [('c', '<i2', (2,))])], 'fortran_order': False}\n"};

void make_seeds(void) {
    uint8_t values[120 * 8];
    fill_weights(values, sizeof values, HANSA_FLOAT32);
    for (size_t i = 0; i < COUNT_OF(dicts); i++)
        ADD_SEED(TEXT("\x93NUMPY"), NUMBER(1 + i, 2), NUMBER(strlen(dicts[i]), 2 + 2 * i),
                 {(uint8_t *)dicts[i], strlen(dicts[i])}, {values, sizeof values});
    each_golden_file("checkpoint-deltas/base/*.np?", add_whole_seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_model_file(data, size);
    return 0;
}
