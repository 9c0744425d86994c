/* A source is told of what will be read, and of little else. */
#include "golden.h"
#include "watched.h"

#include "archive/record.h"

enum { TENSOR_SIZE = 4 << 20, SLACK = 1024 };

static uint8_t out[4 * TENSOR_SIZE];

static void assert_well_hinted(watched *it, size_t most_hints) {
    uint64_t hinted = 0;
    for (size_t i = 0; i < it->hint_count; i++)
        hinted += it->hints[i].end - it->hints[i].start;
    assert_in_range(it->hint_count, 1, most_hints);
    assert_in_range(it->bytes_unhinted, 0, 2 * SLACK);
    assert_in_range(hinted, 1, it->bytes_read + SLACK);
    reset_watched(it);
}

static void read_elements(const watched *it, hansa_range range) {
    hansa_tensor values = {sizeof values, out, sizeof out, 0, HANSA_BFLOAT16, 1, .shape = &range.count};
    assert_ok(
        hansa_model_read(NULL, it->model, hansa_model_get_entry(it->model, 0), &range, 1, &values, NULL));
}

static void long_and_strided_reads_are_hinted(void **state) {
    (void)state;
    for (int is_archive = 0; is_archive < 2; is_archive++) {
        watched it;
        bytes plain = make_model(TENSOR_SIZE);
        open_watched(&it, is_archive ? archive_of(plain, NULL) : plain, true);
        read_elements(&it, (hansa_range){5, 100, 1});
        assert_ok(hansa_model_read_bytes(NULL, it.model, CHUNK_SIZE, out, 4096));
        assert_int_equal(it.hint_count, 0);
        reset_watched(&it);
        read_elements(&it, (hansa_range){TENSOR_SIZE / 4 + CHUNK_SIZE + 5, CHUNK_SIZE, 1});
        assert_well_hinted(&it, 1);
        read_elements(&it, (hansa_range){CHUNK_SIZE + 5, 3, 3 * CHUNK_SIZE / 2});
        assert_well_hinted(&it, 3);
        if (is_archive) {
            read_elements(&it, (hansa_range){7 * CHUNK_SIZE - 2, 4, 1});
            assert_well_hinted(&it, 1);
            assert_ok(hansa_model_read_bytes(NULL, it.model, TENSOR_SIZE + 1000, out, 1 << 20));
            assert_well_hinted(&it, 1);
            assert_ok(hansa_decompress_stream(NULL, it.source, NULL, NULL));
            assert_well_hinted(&it, 1);
        }
        close_watched(&it);
    }
}

static void hints_reach_a_base_through_its_archive(void **state) {
    (void)state;
    watched old;
    watched delta;
    hansa_base *base = NULL;
    bytes plain = make_model(TENSOR_SIZE);
    open_watched(&old, compress_bytes(NULL, plain), true);
    assert_ok(hansa_base_from_models((const hansa_model *[]){old.model}, 1, NULL, &base));
    hansa_compress_options options = {sizeof options, .base = base};
    free(archive_of(copy_of(plain.data, plain.size), &options).data);
    /* The base's fingerprint is taken only once. */
    reset_watched(&old);
    open_watched(&delta, archive_of(plain, &options), false);
    assert_well_hinted(&old, 2);

    assert_ok(hansa_model_set_base(delta.model, base));
    read_elements(&delta, (hansa_range){CHUNK_SIZE + 5, CHUNK_SIZE, 1});
    assert_well_hinted(&old, 1);
    assert_ok(
        hansa_decompress_stream(NULL, delta.source, NULL,
                                &(hansa_decompress_options){sizeof(hansa_decompress_options), .base = base}));
    assert_well_hinted(&old, 2);
    close_watched(&delta);
    hansa_base_close(base);
    close_watched(&old);
}

static void a_duplicate_announces_the_chunks_that_it_repeats(void **state) {
    (void)state;
    watched it;
    bytes plain = make_model(TENSOR_SIZE);
    open_watched(&it, copy_of(plain.data, plain.size), false);
    const hansa_model_entry first = *hansa_model_get_entry(it.model, 0);
    const hansa_model_entry second = *hansa_model_get_entry(it.model, 1);
    close_watched(&it);
    assert_int_equal(first.size, second.size);
    memcpy(plain.data + second.offset, plain.data + first.offset, first.size);

    open_watched(&it, archive_of(plain, NULL), true);
    assert_ok(hansa_model_read_bytes(NULL, it.model, second.offset, out, second.size));
    assert_int_equal(it.hint_count, 2);
    assert_in_range(it.bytes_read, second.size / 2, second.size);
    /* The first says where they are. */
    assert_in_range(it.bytes_unhinted, 1, CHUNK_SIZE);
    close_watched(&it);
}

static void only_a_callback_that_can_seek_takes_them(void **state) {
    (void)state;
    hansa_source *source = NULL;
    assert_ok(hansa_source_from_read(trickle, NULL, &source));
    assert_fails(hansa_source_set_expect(source, NULL), HANSA_ERROR_INVALID_ARGUMENT, "from_read_at");
    assert_fails(hansa_source_set_neighbours(source, NULL), HANSA_ERROR_INVALID_ARGUMENT, "from_read_at");
    hansa_source_close(source);
}

int main(void) {
    hansa_set_num_threads(NULL, 1);
    const struct CMUnitTest tests[] = {SEEDED_TEST(long_and_strided_reads_are_hinted),
                                       SEEDED_TEST(hints_reach_a_base_through_its_archive),
                                       SEEDED_TEST(a_duplicate_announces_the_chunks_that_it_repeats),
                                       SEEDED_TEST(only_a_callback_that_can_seek_takes_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
