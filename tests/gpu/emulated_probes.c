/* The emulation shows the flaws that it is there to show, and the warp's hash is xxHash's. */
#include "support.h"

#include "hash/hash.h"
#include "lanes.h"
#include "probes.h"

/* Returns the rule that was broken, or else "right" or "wrong". */
static const char *relay_with(flaw planted) {
    vec16 sent[PROBE_THREADS + 1];
    vec16 vectors[PROBE_THREADS + 1];
    random_fill((uint8_t *)sent, sizeof sent);
    memcpy(vectors, sent, sizeof sent);
    const char *fault = run_kernel(find_kernel("relay"), 1, &(relay_job){vectors, planted});
    return fault ? fault : memcmp(vectors, sent, sizeof sent) == 0 ? "right" : "wrong";
}

static void each_flaw_shows_in_every_order(void **state) {
    (void)state;
    for (int i = 0; i < 50; i++) {
        assert_string_equal(relay_with(NO_FLAW), "right");
        assert_string_equal(relay_with(NO_BLOCK_BARRIER), "wrong");
        assert_string_equal(relay_with(NO_WARP_BARRIER), "wrong");
        assert_string_equal(relay_with(EARLY_READ_OF_COPY), "wrong");
        assert_string_equal(relay_with(UNSET_SHARED_MEMORY), "wrong");
        assert_string_equal(relay_with(MISALIGNED_LOAD), "an address is misaligned");
        assert_string_equal(relay_with(DIVERGENT_LANES), "a warp's lanes wait in different places");
        assert_string_equal(relay_with(DIVERGENT_WARPS), "a block's warps wait in different places");
    }
}

static void the_hash_at_every_length(void **state) {
    (void)state;
    enum { LONGEST = 3200 };
    static _Alignas(4) uint8_t data[LONGEST + 8];
    random_fill(data, sizeof data);
    for (uint32_t size = 0; size <= LONGEST; size++) {
        uint64_t results[WARP_LANES];
        hash_job job = {data + size % 3, size, size % 5 ? random_bits() : 0, hansa_hash_secret(), results};
        assert_null(run_kernel(find_kernel("hash"), 1, &job));
        for (size_t lane = 0; lane < WARP_LANES; lane++)
            assert_int_equal(results[lane], hash_bytes(job.data, size, job.seed));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(each_flaw_shows_in_every_order),
                                       SEEDED_TEST(the_hash_at_every_length)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
