/* The GPU's decoder, under emulation, gives the CPU's bytes or the CPU's error. The records' checks are made
 * good first, or it would seldom get to their tables. */
#include "fuzz.h"

#include "archives.h"

static void add_archive(bytes archive) {
    if (read_on_both(archive, false).decoded_on_gpu)
        ADD_SEED(archive);
}

void make_seeds(void) {
    assert_true(find_gpu());
    each_golden_file("archives/*", add_archive);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    assert_true(find_gpu());
    bytes archive = resealed((bytes){(uint8_t *)data, size});
    read_on_both(archive, size % 2);
    free(archive.data);
    return 0;
}
