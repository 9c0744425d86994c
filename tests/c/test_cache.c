/* Short reads of archives: what they cost, by the bytes that they fetch, and the memory that they keep. */
#include "golden.h"
#include "watched.h"

#include "archive/cache.h"

#include <pthread.h>
#include <unistd.h>

#ifndef _WIN32
#include <sys/wait.h>
#endif

enum { PAGE = 4096 };

static bytes plain;
static watched it;

static void open_archive(size_t tensor_size) {
    plain = make_model(tensor_size);
    open_watched(&it, compress_bytes(NULL, plain), false);
}

static void close_archive(void) {
    close_watched(&it);
    free(plain.data);
    assert_int_equal(hansa_cache_size(), 0);
}

static bool reads_rightly(const hansa_model *model, size_t offset) {
    uint8_t out[PAGE];
    size_t size = min_u64(PAGE, plain.size - offset);
    return hansa_model_read_bytes(NULL, model, offset, out, size) == HANSA_OK &&
           memcmp(out, plain.data + offset, size) == 0;
}

static void passes_decode_each_chunk_once_and_keep_little(void **state) {
    (void)state;
    open_archive(2 << 20);
    for (int pass = 0; pass < 3; pass++)
        for (size_t offset = 0; offset < plain.size; offset += PAGE)
            assert_true(reads_rightly(it.model, offset));
    assert_in_range(it.bytes_read, 2 * it.file.size, 3 * it.file.size);
    assert_in_range(hansa_cache_size(), CHUNK_SIZE, LEAST_CACHE_SIZE);
    close_archive();
}

static void whole_chunks_and_restoring_pass_it_by(void **state) {
    (void)state;
    open_archive(1 << 20);
    size_t before = hansa_cache_size();
    bytes out = {must_allocate(plain.size), plain.size};
    assert_ok(hansa_model_read_bytes(NULL, it.model, 0, out.data, out.size));
    assert_ok(restore_by(FROM_MEMORY, it.file, NULL, &out));
    assert_int_equal(hansa_cache_size(), before);
    free(out.data);
    close_archive();
}

static void read_a_page_of_each(size_t chunk_count) {
    for (size_t i = 0; i < chunk_count; i++)
        assert_true(reads_rightly(it.model, i * CHUNK_SIZE + PAGE));
}

static void it_grows_for_what_is_wanted_again_up_to_its_limit(void **state) {
    (void)state;
    open_archive(14 << 20);
    read_a_page_of_each(100);
    read_a_page_of_each(100);
    reset_watched(&it);
    read_a_page_of_each(100);
    assert_int_equal(it.bytes_read, 0);
    for (int pass = 0; pass < 3; pass++)
        read_a_page_of_each(plain.size / CHUNK_SIZE);
    assert_in_range(hansa_cache_size(), MOST_CACHE_SIZE - CHUNK_SIZE, MOST_CACHE_SIZE);
    close_archive();
}

static void damage_is_never_kept(void **state) {
    (void)state;
    open_archive(1 << 20);
    it.file.data[2000] ^= 1;
    assert_false(reads_rightly(it.model, PAGE) || reads_rightly(it.model, PAGE));
    it.file.data[2000] ^= 1;
    assert_true(reads_rightly(it.model, PAGE));
    close_archive();
}

static void a_delta_is_right_or_refused_when_its_base_changes(void **state) {
    (void)state;
    watched old;
    hansa_base *base = NULL;
    plain = make_model(1 << 20);
    open_watched(&old, copy_of(plain.data, plain.size), false);
    assert_ok(hansa_base_from_models((const hansa_model *[]){old.model}, 1, NULL, &base));
    hansa_compress_options options = {sizeof options, .base = base};
    open_watched(&it, archive_of(copy_of(plain.data, plain.size), &options), false);
    assert_ok(hansa_model_set_base(it.model, base));
    assert_true(reads_rightly(it.model, PAGE));
    old.file.data[PAGE] ^= 1;
    assert_true(reads_rightly(it.model, PAGE));
    assert_ok(hansa_model_set_base(it.model, base));
    assert_fails(hansa_model_read_bytes(NULL, it.model, PAGE, &(uint8_t){0}, 1), HANSA_ERROR_WRONG_BASE,
                 "has other values");
    close_archive();
    hansa_base_close(base);
    close_watched(&old);
}

static atomic_bool stops;
static atomic_int failures;

/* Each thread also opens and closes a model of its own, whose chunks push the shared ones out. */
static void *read_anywhere(void *seed) {
    for (size_t place = (size_t)seed; !stops;) {
        hansa_model *own = NULL;
        failures += hansa_model_open(NULL, it.source, &own) != HANSA_OK;
        for (size_t i = 0; i < 200; i++) {
            place = (place + (i % 20 ? PAGE : 1000003)) % plain.size;
            failures += !reads_rightly(i % 40 < 20 ? own : it.model, place);
        }
        hansa_model_close(own);
    }
    return NULL;
}

/* The child only takes the lock, since a sanitizer's allocator may not survive the fork. */
static void threads_share_it_and_any_may_fork(void **state) {
    (void)state;
    open_archive(1 << 20);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_anywhere, (void *)(i * 700001)), 0);
    for (int i = 0; i < 50; i++) {
        failures += !reads_rightly(it.model, random_below(plain.size));
#ifndef _WIN32
        pid_t child = fork();
        if (!child) {
            alarm(20);
            uint8_t byte = 0;
            hansa_cache_read((chunk_key){NULL, 0}, 0, &byte, 1);
            _exit(hansa_cache_size() > MOST_CACHE_SIZE);
        }
        int result = -1;
        failures += waitpid(child, &result, 0) != child || result;
#endif
    }
    stops = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
    close_archive();
}

#ifndef _WIN32
static void a_child_reads_what_its_parent_opened(void **state) {
    (void)state;
    open_archive(1 << 20);
    assert_true(reads_rightly(it.model, PAGE));
    pid_t child = fork();
    if (!child)
        _exit(!reads_rightly(it.model, PAGE) || !reads_rightly(it.model, 1 << 20));
    int result = -1;
    assert_int_equal(waitpid(child, &result, 0), child);
    assert_int_equal(result, 0);
    close_archive();
}
#endif

/* The base has more chunks than the cache starts with, and neighbours in one order lie far apart in the
 * other.
 */
static void small_tensors_in_another_order_cost_a_pass_each_way(void **state) {
    (void)state;
    enum { COUNT = 6000 };
    hansa_base *base = NULL;
    open_watched(&it, archive_of(make_small_tensors(COUNT, 1237), NULL), false);
    assert_ok(hansa_base_from_models((const hansa_model *[]){it.model}, 1, NULL, &base));
    plain = make_small_tensors(COUNT, 1);
    hansa_compress_options options = {sizeof options, .base = base};
    bytes delta = archive_of(copy_of(plain.data, plain.size), &options);
    assert_true(delta.size < plain.size / 5);
    assert_in_range(it.bytes_read, 1, 2 * it.file.size);

    reset_watched(&it);
    bytes out = {must_allocate(plain.size), plain.size};
    assert_ok(restore_by(FROM_MEMORY, delta, base, &out));
    assert_true(same_bytes(out, plain));
    assert_in_range(it.bytes_read, 1, it.file.size);

    reset_watched(&it);
    hansa_sink *sink = NULL;
    hansa_convert_options cast = {sizeof cast, .dtype = HANSA_BFLOAT16};
    free(out.data);
    out = (bytes){must_allocate(plain.size + 8), plain.size + 8};
    assert_ok(hansa_sink_from_memory(out.data, out.size, &sink));
    assert_ok(hansa_model_convert(NULL, it.model, sink, &cast));
    size_t values_size = (size_t)COUNT * 512;
    assert_memory_equal(out.data + hansa_sink_size(sink) - values_size, plain.data + plain.size - values_size,
                        values_size);
    assert_in_range(it.bytes_read, 1, it.file.size);
    assert_in_range(hansa_cache_size(), 1, LEAST_CACHE_SIZE);

    it.file.data[it.file.size / 2] ^= 1;
    assert_fails(restore_by(FROM_MEMORY, delta, base, &out), HANSA_ERROR_WRONG_BASE, ".weight'");
    hansa_sink_close(sink);
    free(out.data);
    free(delta.data);
    hansa_base_close(base);
    close_archive();
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(passes_decode_each_chunk_once_and_keep_little),
                                       SEEDED_TEST(whole_chunks_and_restoring_pass_it_by),
                                       SEEDED_TEST(it_grows_for_what_is_wanted_again_up_to_its_limit),
                                       SEEDED_TEST(damage_is_never_kept),
                                       SEEDED_TEST(a_delta_is_right_or_refused_when_its_base_changes),

#ifndef _WIN32
                                       SEEDED_TEST(a_child_reads_what_its_parent_opened),
#endif
                                       SEEDED_TEST(threads_share_it_and_any_may_fork),
                                       SEEDED_TEST(small_tensors_in_another_order_cost_a_pass_each_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
