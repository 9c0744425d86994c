/* Runs a target without libFuzzer: on its seeds, and on seeded mutations of them. Given a folder, it writes
 * the seeds there instead. */
#include "inputs.h"

#include <limits.h>
#include <stdio.h>

enum { MUTATIONS = 1500 };

/* Fields and tables lie at the two ends of an input. */
static size_t random_place(size_t size) {
    size_t near = random_below(min_u64(size, 64));
    return random_below(2) ? random_below(size) : random_below(2) ? near : size - 1 - near;
}

static void seeds_and_their_mutations_pass(void **state) {
    (void)state;
    make_seeds();
    assert_true(seed_count > 0);
    for (size_t i = 0; i < seed_count + MUTATIONS; i++) {
        bytes seed = seeds[i < seed_count ? i : random_below(seed_count)];
        bool mutates = i >= seed_count;
        bytes input =
            copy_of(seed.data, mutates && !random_below(16) ? 1 + random_below(seed.size) : seed.size);
        for (size_t left = mutates ? 1 + random_below(3) : 0; left; left--)
            input.data[random_place(input.size)] ^=
                (uint8_t)(random_below(2) ? random_bits() : 1U << random_below(8));
        LLVMFuzzerTestOneInput(input.data, input.size);
        free(input.data);
    }
}

static int write_seeds(const char *folder) {
    make_seeds();
    for (size_t i = 0; i < seed_count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/seed-%zu", folder, i);
        FILE *file = fopen(path, "wb");
        if (!file || fwrite(seeds[i].data, 1, seeds[i].size, file) != seeds[i].size || fclose(file) != 0) {
            perror(path);
            return 1;
        }
    }
    return 0;
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(seeds_and_their_mutations_pass)};
    return count > 1 ? write_seeds(arguments[1]) : cmocka_run_group_tests(tests, NULL, NULL);
}
