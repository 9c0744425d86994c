/* Whole archives, through the public calls. */
#include "golden.h"

#include "archive/container.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static int append(void *user, const void *data, size_t size) {
    bytes *out = user;
    memcpy(out->data + out->size, data, size);
    out->size += size;
    return 0;
}

static hansa_status through_pipe(hansa_context *context, bool compress, bytes in, bytes *out) {
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    out->size = 0;
    assert_ok(hansa_source_from_read(trickle, &in, &source));
    assert_ok(hansa_sink_from_write(append, out, &sink));
    hansa_status status = compress ? hansa_compress_stream(context, source, sink, NULL)
                                   : hansa_decompress_stream(context, source, sink, NULL);
    assert_int_equal(hansa_sink_size(sink), out->size);
    hansa_sink_close(sink);
    hansa_source_close(source);
    return status;
}

static hansa_status read_range(bytes stored, uint64_t offset, uint8_t *out, size_t size) {
    hansa_source *source = NULL;
    hansa_archive *archive = NULL;
    assert_ok(hansa_source_from_memory(stored.data, stored.size, &source));
    hansa_status status = hansa_archive_open(source, &archive);
    if (status == HANSA_OK)
        status = hansa_archive_read(NULL, archive, offset, out, size);
    hansa_archive_close(archive);
    hansa_source_close(source);
    return status;
}

typedef struct sample {
    bytes model;
    bytes archive;
    bytes out;
} sample;

static sample make_sample(size_t tensor_size) {
    bytes model = make_model(tensor_size);
    return (sample){model, compress_bytes(NULL, model), {must_allocate(hansa_compress_bound(model.size)), 0}};
}

static void free_sample(sample it) {
    free(it.model.data);
    free(it.archive.data);
    free(it.out.data);
}

static hansa_status restore(sample *it) {
    return hansa_decompress_buffer(NULL, it->archive.data, it->archive.size, it->out.data, it->model.size,
                                   &it->out.size, NULL);
}

static void every_route_and_thread_count_gives_the_same_bytes(void **state) {
    (void)state;
    sample it = make_sample(3000004);
    assert_true(it.archive.size < it.model.size / 2);
    for (int threads = 1; threads <= 7; threads += threads < 3 ? 1 : 4) {
        hansa_context *context = NULL;
        assert_ok(hansa_context_create(threads, &context));
        bytes again = compress_bytes(context, it.model);
        assert_true(same_bytes(again, it.archive));
        free(again.data);
        assert_ok(through_pipe(context, true, it.model, &it.out));
        assert_true(same_bytes(it.out, it.archive));
        assert_ok(through_pipe(context, false, it.archive, &it.out));
        assert_true(same_bytes(it.out, it.model));
        memset(it.out.data, 1, it.model.size);
        assert_ok(hansa_decompress_buffer(context, it.archive.data, it.archive.size, it.out.data,
                                          it.model.size, &it.out.size, NULL));
        assert_true(same_bytes(it.out, it.model));
        hansa_context_destroy(context);
    }
    free_sample(it);
}

static void an_empty_file_is_an_archive_too(void **state) {
    (void)state;
    bytes archive = compress_bytes(NULL, (bytes){NULL, 0});
    size_t size = 1;
    assert_ok(hansa_decompress_buffer(NULL, archive.data, archive.size, NULL, 0, &size, NULL));
    assert_int_equal(size, 0);
    assert_ok(read_range(archive, 0, NULL, 0));
    free(archive.data);
}

static void any_range_can_be_read(void **state) {
    (void)state;
    sample it = make_sample(600000);
    for (int i = 0; i < 200; i++) {
        size_t offset = random_below(it.model.size);
        size_t size = min_u64(it.model.size - offset, random_below((size_t)1 << random_below(22)));
        it.out.data[size] = 0x77;
        assert_ok(read_range(it.archive, offset, it.out.data, size));
        assert_true(memcmp(it.out.data, it.model.data + offset, size) == 0 && it.out.data[size] == 0x77);
    }
    assert_fails(read_range(it.archive, it.model.size - 1, it.out.data, 2), HANSA_ERROR_INVALID_ARGUMENT,
                 "pass the end");
    assert_fails(read_range(it.archive, UINT64_MAX, it.out.data, 2), HANSA_ERROR_INVALID_ARGUMENT,
                 "pass the end");

    it.archive.data[1000] ^= 1;
    assert_fails(read_range(it.archive, 1000, it.out.data, 1), HANSA_ERROR_CORRUPT, "is damaged");
    assert_ok(read_range(it.archive, 400000, it.out.data, 400000));
    free_sample(it);
}

static void every_flipped_bit_is_an_error(void **state) {
    (void)state;
    sample it = make_sample(2400);
    for (size_t bit = 0; bit < 8 * it.archive.size; bit++) {
        it.archive.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (restore(&it) == HANSA_OK)
            fail_msg("bit %zu of byte %zu is not checked", bit % 8, bit / 8);
        if (bit % 8 == 0 && read_range(it.archive, 0, it.out.data, it.model.size) == HANSA_OK)
            assert_memory_equal(it.out.data, it.model.data, it.model.size);
        it.archive.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    assert_ok(restore(&it));
    free_sample(it);
}

static void every_cut_is_an_error(void **state) {
    (void)state;
    sample it = make_sample(2400);
    guarded memory = guarded_create(it.archive.size);
    for (size_t size = 1; size < it.archive.size; size++) {
        sample cut = {
            it.model, {memcpy(guarded_place(memory, size, 0), it.archive.data, size), size}, it.out};
        assert_fails(restore(&cut), HANSA_ERROR_TRUNCATED, "cut short");
        assert_fails(read_range(cut.archive, 0, it.out.data, 1), HANSA_ERROR_TRUNCATED, "cut short");
        assert_fails(through_pipe(NULL, false, cut.archive, &it.out), HANSA_ERROR_TRUNCATED, "cut short");
        assert_memory_equal(it.out.data, it.model.data, it.out.size);
    }
    it.archive.size++;
    assert_fails(restore(&it), HANSA_ERROR_CORRUPT, "other data follows");
    guarded_destroy(memory);
    free_sample(it);
}

static void the_first_damaged_tensor_is_named(void **state) {
    (void)state;
    sample it = make_sample(2000000);
    it.archive.data[it.archive.size * 3 / 4] ^= 4;
    assert_fails(restore(&it), HANSA_ERROR_CORRUPT, "tensor 'second'");
    it.archive.data[it.archive.size / 4] ^= 4;
    assert_fails(through_pipe(NULL, false, it.archive, &it.out), HANSA_ERROR_CORRUPT, "tensor 'first'");
    assert_memory_equal(it.out.data, it.model.data, it.out.size);
    free_sample(it);
}

/* Both files have the same sizes throughout, so each record is sound in itself. */
static void a_record_from_another_archive_is_noticed(void **state) {
    (void)state;
    bytes files[2];
    bytes archives[2];
    for (int i = 0; i < 2; i++) {
        files[i] = (bytes){must_allocate(2 * (size_t)CHUNK_SIZE), 2 * (size_t)CHUNK_SIZE};
        random_fill(files[i].data, files[i].size);
        archives[i] = compress_bytes(NULL, files[i]);
    }
    memcpy(archives[0].data, archives[1].data, ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE + CHUNK_SIZE);
    sample mixed = {files[0], archives[0], files[1]};
    assert_fails(restore(&mixed), HANSA_ERROR_CORRUPT, "does not match the records before it");
    assert_fails(read_range(archives[0], 0, files[1].data, 1), HANSA_ERROR_CORRUPT,
                 "does not match the index");
    free_sample(mixed);
    free(archives[1].data);
}

static void what_a_later_version_wrote_is_refused_by_name(void **state) {
    (void)state;
    sample it = make_sample(2400);
    uint8_t *first = it.archive.data + ARCHIVE_HEADER_SIZE;
    record header;
    assert_ok(hansa_read_record(first, first + RECORD_HEADER_SIZE, 0, &header));
    header.flags = 2;
    hansa_write_record_header(&header, first + RECORD_HEADER_SIZE, 0, first);
    assert_fails(restore(&it), HANSA_ERROR_UNSUPPORTED, "flags 0x02");
    header.kind = 127;
    hansa_write_record_header(&header, first + RECORD_HEADER_SIZE, 0, first);
    assert_fails(restore(&it), HANSA_ERROR_UNSUPPORTED, "codec 127");
    it.archive.data[8] = 2;
    store_le(it.archive.data + 12, hash_bytes(it.archive.data, 12, 0), 4);
    assert_fails(restore(&it), HANSA_ERROR_UNSUPPORTED, "format version 2");
    free_sample(it);
}

static void short_buffers_are_errors_and_not_overrun(void **state) {
    (void)state;
    sample it = make_sample(300000);
    guarded memory = guarded_create(it.model.size);
    size_t size = 0;
    for (size_t missing = 0; missing < it.archive.size; missing = 3 * missing + 1) {
        size_t capacity = it.archive.size - missing;
        assert_int_equal(hansa_compress_buffer(NULL, it.model.data, it.model.size, memory.end - capacity,
                                               capacity, &size, NULL),
                         missing ? HANSA_ERROR_BUFFER_TOO_SMALL : HANSA_OK);
        capacity = it.model.size - missing;
        assert_int_equal(hansa_decompress_buffer(NULL, it.archive.data, it.archive.size,
                                                 memory.end - capacity, capacity, &size, NULL),
                         missing ? HANSA_ERROR_BUFFER_TOO_SMALL : HANSA_OK);
    }
    assert_fails(hansa_compress_buffer(NULL, it.model.data, 100, it.model.data + 99, 1000, &size, NULL),
                 HANSA_ERROR_INVALID_ARGUMENT, "overlaps");
    assert_int_equal(hansa_compress_bound(SIZE_MAX - 100), 0);
    guarded_destroy(memory);
    free_sample(it);
}

static bool stop_after_a_megabyte(void *user, const hansa_progress *progress) {
    *(uint64_t *)user = progress->read;
    return progress->read < 1000000;
}

static int full_disk(void *user, const void *data, size_t size) {
    (void)data;
    return (*(size_t *)user += size) > 500000 ? ENOSPC : 0;
}

static void callbacks_can_stop_a_call(void **state) {
    (void)state;
    sample it = make_sample(2000000);
    uint64_t seen = 0;
    hansa_compress_options options = HANSA_COMPRESS_OPTIONS_INIT;
    options.progress = stop_after_a_megabyte;
    options.user = &seen;
    assert_fails(hansa_compress_buffer(NULL, it.model.data, it.model.size, it.out.data, it.model.size,
                                       &it.out.size, &options),
                 HANSA_ERROR_CANCELLED, "cancelled");
    assert_in_range(seen, 1000000, 1000000 + CHUNK_SIZE);

    size_t written = 0;
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    assert_ok(hansa_source_from_memory(it.model.data, it.model.size, &source));
    assert_ok(hansa_sink_from_write(full_disk, &written, &sink));
    assert_fails(hansa_compress_stream(NULL, source, sink, NULL), HANSA_ERROR_IO, strerror(ENOSPC));
    hansa_sink_close(sink);
    hansa_source_close(source);
    free_sample(it);
}

static void descriptors_start_at_their_position_and_notice_shrinking(void **state) {
    (void)state;
    sample it = make_sample(300000);
    FILE *plain = tmpfile();
    FILE *stored = tmpfile();
    assert_true(fputs("first", plain) >= 0 && fwrite(it.model.data, it.model.size, 1, plain) &&
                !fflush(plain));
    assert_int_equal(lseek(fileno(plain), 5, SEEK_SET), 5);
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    assert_ok(hansa_source_from_fd(fileno(plain), &source));
    assert_ok(hansa_sink_from_fd(fileno(stored), &sink));
    assert_ok(hansa_compress_stream(NULL, source, sink, NULL));
    rewind(stored);
    it.out.size = fread(it.out.data, 1, it.model.size, stored);
    assert_true(same_bytes(it.out, it.archive));

    assert_int_equal(ftruncate(fileno(plain), 400000), 0);
    assert_fails(hansa_compress_stream(NULL, source, sink, NULL), HANSA_ERROR_IO, "shrank");
    hansa_sink_close(sink);
    hansa_source_close(source);
    fclose(plain);
    fclose(stored);
    free_sample(it);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(every_route_and_thread_count_gives_the_same_bytes),
        SEEDED_TEST(an_empty_file_is_an_archive_too),
        SEEDED_TEST(any_range_can_be_read),
        SEEDED_TEST(every_flipped_bit_is_an_error),
        SEEDED_TEST(every_cut_is_an_error),
        SEEDED_TEST(the_first_damaged_tensor_is_named),
        SEEDED_TEST(a_record_from_another_archive_is_noticed),
        SEEDED_TEST(what_a_later_version_wrote_is_refused_by_name),
        SEEDED_TEST(short_buffers_are_errors_and_not_overrun),
        SEEDED_TEST(callbacks_can_stop_a_call),
        SEEDED_TEST(descriptors_start_at_their_position_and_notice_shrinking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
