/* The golden archives, whole and damaged, by every route. tests/test_golden.py checks their digests. */
#include "golden.h"

#include "core/bytes.h"

#include <stdio.h>

enum { CAPACITY = 5 << 20, SMALL_ARCHIVE = 4096, SMALL_ORIGINAL = 1 << 20 };

static uint8_t memory[2][CAPACITY];

static bytes original_of(bytes archive) {
    bytes original = {memory[0], CAPACITY};
    assert_ok(restore_by(FROM_MEMORY, archive, golden_base(), &original));
    return original;
}

static void restore_every_way(bytes archive) {
    bytes original = original_of(archive);
    for (archive_route route = 0; route < ROUTE_COUNT; route++) {
        bytes out = {memset(memory[1], 0xAA, original.size), original.size};
        assert_ok(restore_by(route, archive, golden_base(), &out));
        assert_true(same_bytes(out, original));
    }
}

static void each_opens(void **state) {
    (void)state;
    assert_true(each_golden_file("archives/*", restore_every_way) >= 27);
}

/* The chunks' hashes vouch for the bytes, and a changed copy is as long as its base. */
static void check_checkpoint_delta(const char *archive_name, const char *base_name) {
    char path[100];
    snprintf(path, sizeof path, "checkpoint-deltas/%s.hansa", archive_name);
    bytes archive = golden_file(path);
    snprintf(path, sizeof path, "checkpoint-deltas/base/%s", base_name);
    bytes before = golden_file(path);
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    hansa_base *base = NULL;
    assert_ok(hansa_source_from_memory(before.data, before.size, &source));
    assert_ok(hansa_model_open(NULL, source, &model));
    assert_ok(hansa_base_from_models((const hansa_model *const *)&model, 1, base_name, &base));

    bytes after = {memory[0], CAPACITY};
    assert_ok(restore_by(FROM_MEMORY, archive, base, &after));
    assert_true(after.size == before.size && !same_bytes(after, before));
    for (archive_route route = 0; route < ROUTE_COUNT; route++) {
        bytes out = {memset(memory[1], 0xAA, after.size), after.size};
        assert_ok(restore_by(route, archive, base, &out));
        assert_true(same_bytes(out, after));
        assert_int_not_equal(restore_by(route, archive, golden_base(), &out), HANSA_OK);
    }
    hansa_base_close(base);
    hansa_model_close(model);
    hansa_source_close(source);
    free(before.data);
    free(archive.data);
}

/* A base in another format than safetensors has one nameless key, even if its tensors can be listed. */
static void deltas_of_whole_files_find_their_bases(void **state) {
    (void)state;
    check_checkpoint_delta("files/model.pt", "model.pt");
    check_checkpoint_delta("files/model.npy", "model.npy");
    check_checkpoint_delta("files/model.npz", "model.npz");
    check_checkpoint_delta("files/model.gguf", "model.gguf");
    check_checkpoint_delta("files/model.onnx", "model.onnx");
    check_checkpoint_delta("folder/pytorch_model.bin", "model.pt");
    check_checkpoint_delta("folder/model.safetensors", "model.safetensors");
}

/* A reader with the index does not look at every byte, so it may succeed. What a failed pass has given out is
 * a true start. */
static void check_damaged(bytes archive, bytes original) {
    for (archive_route route = 0; route < ROUTE_COUNT; route++) {
        bytes out = {memset(memory[1], 0xAA, original.size), original.size};
        if (restore_by(route, archive, golden_base(), &out) == HANSA_OK)
            assert_true(route == BY_INDEX && same_bytes(out, original));
        else if (route != BY_INDEX)
            assert_true(memcmp(out.data, original.data, out.size) == 0);
    }
}

/* Of a larger archive, every byte near its ends and a sample of the others. The one with a long original
 * would take too long. */
static void damage_each_byte(bytes archive) {
    bytes original = original_of(archive);
    guarded room = guarded_create(archive.size);
    /* For a run under an emulator, of kernels that another run takes through every byte. */
    size_t step = getenv("HANSA_TEST_QUICK") ? 17 : 1;
    for (size_t at = 0; at < archive.size && original.size <= SMALL_ORIGINAL; at += step) {
        if (archive.size > SMALL_ARCHIVE && min_u64(at, archive.size - at) > 200 && random_below(50))
            continue;
        uint8_t flipped = (uint8_t)(1 + random_below(255));
        archive.data[at] ^= flipped;
        check_damaged(archive, original);
        archive.data[at] ^= flipped;
        check_damaged((bytes){memcpy(guarded_place(room, at, 0), archive.data, at), at}, original);
    }
    guarded_destroy(room);
}

static void no_flip_or_cut_gives_wrong_bytes(void **state) {
    (void)state;
    each_golden_file("archives/*", damage_each_byte);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(each_opens),
                                       SEEDED_TEST(deltas_of_whole_files_find_their_bases),
                                       SEEDED_TEST(no_flip_or_cut_gives_wrong_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
