/* A base that lies in the memory that is being saved is not used, whichever call saves it. */
#include "support.h"

#include "core/bytes.h"

#include <hansa/writer.h>

enum { COUNT = 100000, CAPACITY = 1 << 20 };

static uint8_t file[CAPACITY], copy[CAPACITY], archive[CAPACITY];
static size_t file_size;
static const hansa_text name = {"w", 1};

static hansa_tensor tensor_in(uint8_t *held) {
    static const int64_t count = COUNT;
    return (hansa_tensor){
        sizeof(hansa_tensor), held + file_size - (size_t)2 * COUNT, (size_t)2 * COUNT, 0, HANSA_BFLOAT16, 1,
        .shape = &count};
}

static hansa_status save_from(uint8_t *held, hansa_sink *sink, const hansa_compress_options *options) {
    hansa_tensor tensor = tensor_in(held);
    hansa_model_content content = {sizeof content, &name, (const hansa_tensor *[]){&tensor},
                                   .tensor_count = 1};
    return options ? hansa_model_save(NULL, &content, sink, options)
                   : hansa_model_save_plain(NULL, &content, sink);
}

static int make_file(void **state) {
    (void)state;
    hansa_sink *sink = NULL;
    fill_weights(copy, file_size = (size_t)2 * COUNT, HANSA_BFLOAT16);
    assert_ok(hansa_sink_from_memory(file, CAPACITY, &sink));
    assert_ok(save_from(copy, sink, NULL));
    file_size = hansa_sink_size(sink);
    hansa_sink_close(sink);
    memcpy(copy, file, file_size);
    return 0;
}

typedef void saver(hansa_sink *sink, const hansa_compress_options *options);

static void as_tensors(hansa_sink *sink, const hansa_compress_options *options) {
    assert_ok(save_from(file, sink, options));
}

static void as_a_stream(hansa_sink *sink, const hansa_compress_options *options) {
    hansa_source *source = NULL;
    assert_ok(hansa_source_from_memory(file, file_size, &source));
    assert_ok(hansa_compress_stream(NULL, source, sink, options));
    hansa_source_close(source);
}

static void feed(size_t piece, hansa_sink *sink, const hansa_compress_options *options) {
    hansa_writer *writer = NULL;
    assert_ok(hansa_writer_open(NULL, sink, options, &writer));
    for (size_t done = 0; done < file_size; done += piece)
        assert_ok(hansa_writer_write(writer, file + done, min_u64(piece, file_size - done)));
    assert_ok(hansa_writer_finish(writer));
    hansa_writer_close(writer);
}

static void in_one_piece(hansa_sink *sink, const hansa_compress_options *options) {
    feed(file_size, sink, options);
}

static void in_short_pieces(hansa_sink *sink, const hansa_compress_options *options) {
    feed(50, sink, options);
}

/* The result stays in `archive`. */
static size_t size_against(const hansa_base *base, saver *save) {
    hansa_sink *sink = NULL;
    assert_ok(hansa_sink_from_memory(archive, CAPACITY, &sink));
    save(sink, &(hansa_compress_options){sizeof(hansa_compress_options), .base = base});
    size_t size = hansa_sink_size(sink);
    hansa_sink_close(sink);
    return size;
}

static void check_each_saver(hansa_base *base, bool is_live) {
    static saver *const savers[] = {as_tensors, as_a_stream, in_one_piece, in_short_pieces};
    static uint8_t restored[CAPACITY];
    for (size_t i = 0; i < COUNT_OF(savers); i++) {
        size_t size = size_against(base, savers[i]);
        assert_int_equal(hansa_decompress_buffer(NULL, archive, size, restored, CAPACITY, &size, NULL),
                         is_live ? HANSA_OK : HANSA_ERROR_WRONG_BASE);
        assert_true(!is_live || same_bytes((bytes){restored, size}, (bytes){file, file_size}));
    }
    hansa_base_close(base);
}

static hansa_model *open_model(const uint8_t *data, size_t size, hansa_source **source) {
    hansa_model *model = NULL;
    assert_ok(hansa_source_from_memory(data, size, source));
    assert_ok(hansa_model_open(NULL, *source, &model));
    return model;
}

static void only_a_copy_is_a_base(void **state) {
    (void)state;
    for (int is_live = 0; is_live < 2; is_live++) {
        hansa_tensor tensor = tensor_in(is_live ? file : copy);
        hansa_base *base = NULL;
        assert_ok(hansa_base_from_tensors(&name, (const hansa_tensor *[]){&tensor}, 1, NULL, &base));
        check_each_saver(base, is_live);

        hansa_source *source = NULL;
        hansa_model *model = open_model(is_live ? file : copy, file_size, &source);
        assert_ok(hansa_base_from_models((const hansa_model *[]){model}, 1, NULL, &base));
        check_each_saver(base, is_live);
        hansa_model_close(model);
        hansa_source_close(source);
    }
}

static void a_model_is_not_read_into_its_base(void **state) {
    (void)state;
    hansa_tensor tensor = tensor_in(copy);
    hansa_base *base = NULL;
    hansa_source *source = NULL;
    assert_ok(hansa_base_from_tensors(&name, (const hansa_tensor *[]){&tensor}, 1, NULL, &base));
    hansa_model *model = open_model(archive, size_against(base, as_tensors), &source);
    assert_ok(hansa_model_set_base(model, base));
    assert_int_equal(hansa_model_read(NULL, model, hansa_model_get_entry(model, 0), NULL, 0, &tensor, NULL),
                     HANSA_ERROR_INVALID_ARGUMENT);
    hansa_model_close(model);
    hansa_source_close(source);
    hansa_base_close(base);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(only_a_copy_is_a_base),
                                       SEEDED_TEST(a_model_is_not_read_into_its_base)};
    return cmocka_run_group_tests(tests, make_file, NULL);
}
