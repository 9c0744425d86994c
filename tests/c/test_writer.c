/* A writer that is fed gives the archive that a pipe gives. */
#include "golden.h"
#include "watched.h"

#include "archive/record.h"

#include <hansa/writer.h>

enum { CAPACITY = 24 << 20 };

static uint8_t memory[2][CAPACITY];

static bytes from_pipe(bytes file, const hansa_compress_options *options) {
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    assert_ok(hansa_source_from_read(trickle, &file, &source));
    assert_ok(hansa_sink_from_memory(memory[0], CAPACITY, &sink));
    assert_ok(hansa_compress_stream(NULL, source, sink, options));
    bytes archive = {memory[0], hansa_sink_size(sink)};
    hansa_sink_close(sink);
    hansa_source_close(source);
    return archive;
}

typedef struct feeding {
    hansa_sink *sink;
    hansa_writer *writer;
} feeding;

static feeding feed(bytes file, size_t longest_piece, const hansa_compress_options *options) {
    feeding it = {0};
    assert_ok(hansa_sink_from_memory(memory[1], CAPACITY, &it.sink));
    assert_ok(hansa_writer_open(NULL, it.sink, options, &it.writer));
    for (size_t done = 0, size = 0; done < file.size; done += size) {
        size = min_u64(random_below(longest_piece + 1), file.size - done);
        bytes piece = copy_of(file.data + done, size);
        assert_ok(hansa_writer_write(it.writer, piece.data, size));
        free(piece.data);
    }
    return it;
}

static bytes close_feeding(feeding it) {
    hansa_writer_close(it.writer);
    bytes archive = {memory[1], hansa_sink_size(it.sink)};
    hansa_sink_close(it.sink);
    return archive;
}

static void check_any_pieces(bytes file, const hansa_compress_options *options) {
    static const size_t longest_pieces[] = {300, 300000, 3000000, 1 << 30};
    bytes expected = from_pipe(file, options);
    for (size_t i = 0; i < COUNT_OF(longest_pieces); i++) {
        assert_ok(hansa_set_num_threads(NULL, 1 + (int)random_below(3)));
        feeding it = feed(file, longest_pieces[i], options);
        assert_ok(hansa_writer_finish(it.writer));
        assert_fails(hansa_writer_write(it.writer, "x", 1), HANSA_ERROR_INVALID_ARGUMENT, "finished");
        assert_true(same_bytes(close_feeding(it), expected));
    }
    free(file.data);
}

static void any_pieces_give_the_same_archive(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 5, 1024, 2 * (size_t)CHUNK_SIZE, 2500002};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        bytes numbers = {must_allocate(sizes[i]), sizes[i]};
        random_fill(numbers.data, numbers.size);
        fill_weights(numbers.data, numbers.size / 4 * 2, HANSA_BFLOAT16);
        check_any_pieces(numbers, NULL);
    }
    check_any_pieces(make_model(400), NULL);
    check_any_pieces(make_model(1000004), NULL);
    check_any_pieces(make_small_tensors(9000, 1), NULL);
    hansa_compress_options options = {sizeof options, .flags = HANSA_COMPRESS_BEST};
    check_any_pieces(make_model(1500000), &options);
    options.base = golden_base();
    check_any_pieces(golden_file("base/model.safetensors"), &options);
}

static void it_holds_little_back_and_is_no_archive_until_finished(void **state) {
    (void)state;
    assert_ok(hansa_set_num_threads(NULL, 2));
    bytes noise = {must_allocate(4 << 20), 4 << 20};
    random_fill(noise.data, noise.size);
    bytes unfinished = close_feeding(feed(noise, 5000, NULL));
    assert_true(unfinished.size >= noise.size - 4 * (size_t)CHUNK_SIZE);
    for (archive_route route = 0; route < ROUTE_COUNT; route++)
        assert_fails(restore_by(route, unfinished, NULL, &(bytes){memory[0], CAPACITY}),
                     HANSA_ERROR_TRUNCATED, "cut short");
    free(noise.data);
}

static void a_failure_lasts(void **state) {
    (void)state;
    bytes model = make_model(4000);
    for (size_t size = 50; size < model.size; size *= 10) {
        feeding it = feed((bytes){model.data, size}, 100, NULL);
        assert_fails(hansa_writer_finish(it.writer), HANSA_ERROR_FAILED_DOWNLOAD, "truncated");
        assert_fails(hansa_writer_write(it.writer, "x", 1), HANSA_ERROR_FAILED_DOWNLOAD, "truncated");
        assert_fails(hansa_writer_finish(it.writer), HANSA_ERROR_FAILED_DOWNLOAD, "truncated");
        close_feeding(it);
    }
    free(model.data);
}

static void count_warning(void *user, const char *message) {
    assert_non_null(strstr(message, "a Hansa archive already"));
    ++*(int *)user;
}

static void an_archive_is_compressed_again_with_a_warning(void **state) {
    (void)state;
    int warnings = 0;
    hansa_compress_options options = {sizeof options, .warning = count_warning, .user = &warnings};
    bytes once = archive_of(make_model(4000), &options);
    assert_int_equal(warnings, 0);
    bytes twice = archive_of(copy_of(once.data, once.size), &options);
    close_feeding(feed(once, 100, &options));
    assert_int_equal(warnings, 2);
    options.flags = HANSA_COMPRESS_RAW;
    assert_true(same_bytes(from_pipe(once, &options), twice));
    assert_int_equal(warnings, 2);
    free(once.data);
    free(twice.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(any_pieces_give_the_same_archive),
                                       SEEDED_TEST(it_holds_little_back_and_is_no_archive_until_finished),
                                       SEEDED_TEST(a_failure_lasts),
                                       SEEDED_TEST(an_archive_is_compressed_again_with_a_warning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
