/* Each allocation, read and write that fails gives the right error and leaks nothing. */
#include "faults.h"
#include "watched.h"

#include "core/bytes.h"

#include <hansa/writer.h>

#include <stdio.h>

/* Goes on only while all is well. */
#define THEN(call) (status = status == HANSA_OK ? (call) : status)

/* What the jobs work on. */
static bytes input, old;
static bool is_pipe;
static int threads = 1;
static const char *target;

typedef struct handles {
    hansa_context *context;
    bytes in;
    hansa_source *source, *base_source;
    hansa_model *model, *base_model;
    hansa_base *base;
    hansa_sink *sink;
} handles;

static hansa_status open_all(handles *it, bytes *out) {
    *it = (handles){.in = input};
    hansa_status status = hansa_context_create(threads, &it->context);
    THEN(open_faulty_source(&it->in, is_pipe, &it->source));
    THEN(open_faulty_sink(out, &it->sink));
    if (old.size) {
        THEN(open_faulty_source(&old, false, &it->base_source));
        THEN(hansa_model_open(it->context, it->base_source, &it->base_model));
        THEN(hansa_base_from_models((const hansa_model *[]){it->base_model}, 1, "old", &it->base));
    }
    return status;
}

static hansa_status close_all(handles *it, hansa_status status) {
    hansa_model_close(it->model);
    hansa_base_close(it->base);
    hansa_model_close(it->base_model);
    hansa_source_close(it->base_source);
    hansa_source_close(it->source);
    hansa_sink_close(it->sink);
    hansa_context_destroy(it->context);
    return status;
}

static hansa_status compress(bytes *out) {
    handles it;
    hansa_status status = open_all(&it, out);
    hansa_compress_options options = {sizeof options, HANSA_COMPRESS_BEST, .base = it.base};
    THEN(hansa_compress_stream(it.context, it.source, it.sink, &options));
    return close_all(&it, status);
}

static hansa_status feed(bytes *out) {
    enum { PIECE = 100000 };
    handles it;
    hansa_writer *writer = NULL;
    hansa_status status = open_all(&it, out);
    THEN(hansa_writer_open(it.context, it.sink, NULL, &writer));
    for (size_t done = 0; done < input.size; done += PIECE)
        THEN(hansa_writer_write(writer, input.data + done, min_u64(PIECE, input.size - done)));
    THEN(hansa_writer_finish(writer));
    hansa_writer_close(writer);
    return close_all(&it, status);
}

static hansa_status decompress(bytes *out) {
    handles it;
    hansa_status status = open_all(&it, out);
    hansa_decompress_options options = {sizeof options, .base = it.base ? it.base : golden_base()};
    THEN(hansa_decompress_stream(it.context, it.source, it.sink, &options));
    return close_all(&it, status);
}

static hansa_status load(bytes *out) {
    handles it;
    hansa_status status = open_all(&it, out);
    THEN(hansa_model_open(it.context, it.source, &it.model));
    THEN(hansa_model_set_base(it.model, it.base ? it.base : golden_base()));
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; status == HANSA_OK && (entry = hansa_model_get_entry(it.model, i)); i++) {
        if (entry->dtype == HANSA_UNDEFINED)
            continue;
        hansa_tensor values = {sizeof values, out->data + out->size, 0, 0, HANSA_FLOAT16,
                               entry->rank,   .shape = entry->shape};
        THEN(hansa_tensor_nbytes(&values, &values.size));
        THEN(hansa_model_read(it.context, it.model, entry, NULL, 0, &values, NULL));
        out->size += values.size;
    }
    return close_all(&it, status);
}

static hansa_status convert(bytes *out) {
    handles it;
    hansa_scheme scheme = HANSA_SCHEME_INIT;
    hansa_compress_options archive = HANSA_COMPRESS_OPTIONS_INIT;
    hansa_convert_options options = {sizeof options, target ? &scheme : NULL, HANSA_BFLOAT16,
                                     .compress = target ? &archive : NULL};
    hansa_status status = open_all(&it, out);
    THEN(target ? hansa_scheme_from_name(target, &scheme) : HANSA_OK);
    THEN(hansa_model_open(it.context, it.source, &it.model));
    THEN(hansa_model_convert(it.context, it.model, it.sink, &options));
    return close_all(&it, status);
}

enum { SIDE = 256, COUNT = SIDE * SIDE };

static hansa_tensor tensor_at(uint8_t *data, hansa_dtype dtype, int32_t rank, const int64_t *shape) {
    hansa_tensor tensor = {sizeof tensor, data, 0, 0, dtype, rank, .shape = shape};
    assert_ok(hansa_tensor_nbytes(&tensor, &tensor.size));
    return tensor;
}

static hansa_status save(bytes *out) {
    handles it;
    hansa_tensor tensor = tensor_at(input.data, HANSA_BFLOAT16, 2, (int64_t[]){SIDE, SIDE});
    hansa_tensor typed = tensor_at(input.data, HANSA_HIFLOAT8, 1, (int64_t[]){SIDE});
    hansa_tensor codes = tensor_at(input.data, HANSA_UINT8, 1, (int64_t[]){SIDE});
    const char record[] = "{\"d\":\"hifloat8\"}";
    hansa_text names[] = {{"a", 1}, {"b", 1}, {"hansa.dtypes", 12}, {"d", 1}};
    hansa_text values[] = {{"a", 1}, {"b", 1}, {record, sizeof record - 1}};
    hansa_model_content content = {
        sizeof content, names, (const hansa_tensor *[]){&tensor, &tensor, &typed, &codes}, 4, names,
        values,         3};
    hansa_status status = open_all(&it, out);
    THEN(hansa_model_save(it.context, &content, it.sink, NULL));
    THEN(hansa_model_save_plain(it.context, &content, it.sink));
    return close_all(&it, status);
}

/* Strides and overlaps make the operators allocate. */
static hansa_status operate(bytes *out) {
    enum { ROOM = 4 * COUNT };
    const int64_t square[] = {SIDE, SIDE};
    handles it;
    hansa_status status = open_all(&it, out);
    memset(out->data, 0, out->size = (size_t)8 * ROOM);
    uint8_t *room[8];
    for (size_t i = 0; i < COUNT_OF(room); i++)
        room[i] = out->data + i * ROOM;
    hansa_tensor values =
        tensor_at(memcpy(room[0], input.data, (size_t)2 * COUNT), HANSA_BFLOAT16, 2, square);
    hansa_tensor turned = values;
    turned.strides = (int64_t[]){1, SIDE};
    hansa_tensor codes = tensor_at(room[1], HANSA_FLOAT8_E4M3FN, 2, square);
    hansa_tensor mask = tensor_at(room[1], HANSA_UINT8, 2, square);
    hansa_tensor scales = tensor_at(room[2], HANSA_FLOAT32, 2, (int64_t[]){2, 2});
    hansa_tensor tiled = tensor_at(room[0], HANSA_BFLOAT16, 4, (int64_t[]){16, 16, 16, 16});
    hansa_scheme scheme = {sizeof scheme, HANSA_SCALING_BLOCK, .dtype = HANSA_FLOAT8_E4M3FN};
    THEN(hansa_copy(it.context, &values, &turned));
    THEN(hansa_cast(it.context, &turned, &codes, NULL));
    THEN(hansa_select(it.context, &values, &turned, &mask, &values));
    THEN(hansa_to_format(it.context, &values, HANSA_FORMAT_ND, &tiled, HANSA_FORMAT_FRACTAL_NZ, NULL));
    THEN(hansa_quantize(it.context, &scheme, &turned, &codes, &scales, NULL));
    THEN(hansa_dequantize(it.context, &scheme, &codes, &scales, 1, &turned));

    hansa_tensor pdf = tensor_at(room[3], HANSA_INT32, 1, (int64_t[]){256});
    hansa_tensor mantissa = tensor_at(room[4], HANSA_BFLOAT16, 1, (int64_t[]){COUNT / 2});
    hansa_tensor fixed = tensor_at(room[5], HANSA_BFLOAT16, 2, square);
    hansa_tensor var = tensor_at(room[6], HANSA_BFLOAT16, 2, square);
    hansa_hans_options hans = {sizeof hans, .statistic = true};
    THEN(hansa_hans_encode(it.context, &turned, &pdf, &mantissa, &fixed, &var, &hans));
    THEN(hansa_hans_decode(it.context, &mantissa, &fixed, &var, &pdf, &values, &hans));

    size_t size = 0;
    hansa_tensor fresh = tensor_at(input.data, HANSA_BFLOAT16, 2, square);
    THEN(hansa_base_from_tensors(NULL, (const hansa_tensor *[]){&turned}, 1, NULL, &it.base));
    hansa_compress_options writing = {sizeof writing, .base = it.base};
    hansa_decompress_options reading = {sizeof reading, .base = it.base};
    THEN(hansa_compress_tensor(it.context, &fresh, room[7], ROOM, &size, &writing));
    THEN(hansa_decompress_tensor(it.context, room[7], size, &turned, &reading));
    return close_all(&it, status);
}

static hansa_status pack_and_multiply(bytes *out) {
    const int64_t square[] = {SIDE, SIDE};
    handles it;
    hansa_status status = open_all(&it, out);
    memset(out->data, 0, out->size = (size_t)4 * COUNT);
    hansa_tensor weight = tensor_at(input.data, HANSA_BFLOAT16, 2, square);
    hansa_tensor bias = tensor_at(input.data, HANSA_BFLOAT16, 1, square);
    hansa_tensor turned = tensor_at(out->data, HANSA_BFLOAT16, 2, square);
    turned.strides = (int64_t[]){1, SIDE};
    hansa_tensor indexes = tensor_at((uint8_t *)(int32_t[]){3, 200}, HANSA_INT32, 1, (int64_t[]){2});
    hansa_tensor rows = tensor_at(out->data + (size_t)2 * COUNT, HANSA_BFLOAT16, 2, (int64_t[]){2, SIDE});
    hansa_packed *packed = NULL;
    THEN(hansa_pack(it.context, &weight, &packed));
    THEN(hansa_unpack(it.context, packed, &turned));
    THEN(hansa_linear(it.context, &turned, packed, &bias, &turned));
    THEN(hansa_unpack_rows(it.context, packed, &indexes, &rows));
    hansa_packed_destroy(packed);
    return close_all(&it, status);
}

static size_t steps[FAULT_KINDS];

static void fail_everything(faulty_job *job) {
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        steps[kind] += fail_each_in_turn(kind, job);
}

static void read_and_write_again(bytes archive) {
    static uint8_t memory[RESULT_CAPACITY];
    bytes original = {memory, sizeof memory};
    assert_ok(restore_by(FROM_MEMORY, archive, golden_base(), &original));
    for (int pipe = 0; pipe < 2; pipe++) {
        is_pipe = pipe;
        input = archive;
        fail_everything(decompress);
        if (!is_pipe)
            fail_everything(load);
        input = original;
        if (original.size < 1 << 20)
            fail_everything(compress);
    }
    is_pipe = false;
}

static void in_every_codec(void **state) {
    (void)state;
    golden_base();
    each_golden_file("archives/*", read_and_write_again);
    assert_true(steps[FAULT_ALLOCATION] > 1000 && steps[FAULT_READ] > 100 && steps[FAULT_WRITE] > 100);
}

static void compress_and_load(bytes file) {
    input = file;
    fail_everything(compress);
    fail_everything(load);
    input = compress_bytes(NULL, file);
    fail_everything(load);
    free(input.data);
}

static void in_every_format(void **state) {
    (void)state;
    golden_base();
    each_golden_file("checkpoint-deltas/base/*", compress_and_load);
    old = golden_file("checkpoint-deltas/base/model.pt");
    input = golden_file("checkpoint-deltas/files/model.pt.hansa");
    fail_everything(load);
    free(input.data);
    free(old.data);
    old.size = 0;
}

static void in_an_archived_base(void **state) {
    (void)state;
    bytes plain = golden_file("base/model.safetensors");
    bytes delta = golden_file("archives/delta-model.hansa");
    old = compress_bytes(NULL, plain);
    read_and_write_again(delta);
    free(old.data);
    old.size = 0;
    free(delta.data);
    free(plain.data);
}

/* With a step above 1, the tensors are in another order and lie far apart. */
static bytes make_spread_tensors(size_t count, size_t step) {
    enum { SHORT = 512, GAP = 300000, HEADER = 2048 };
    size_t stride = step > 1 ? SHORT + GAP : SHORT;
    bytes file = {must_allocate(HEADER + count * stride), HEADER + count * stride};
    char *text = memset(file.data, ' ', HEADER);
    size_t at = 8;
    for (size_t i = 0, offset = 0; i < count; i++, offset += stride) {
        at += (size_t)snprintf(text + at, HEADER - at,
                               "%c\"%zu\":{\"dtype\":\"BF16\",\"shape\":[256],\"data_offsets\":[%zu,%zu]}",
                               i ? ',' : '{', i * step % count, offset, offset + SHORT);
        memset(file.data + HEADER + offset, 0, stride);
        for (size_t byte = 0; byte < SHORT; byte++)
            file.data[HEADER + offset + byte] = (uint8_t)((byte * byte / 7 + i * step % count) % 64);
    }
    text[at] = '}';
    store_le(file.data, HEADER - 8, 8);
    return file;
}

static void in_a_batch_of_short_reads(void **state) {
    (void)state;
    bytes plain = make_spread_tensors(5, 1);
    bytes delta = {must_allocate(RESULT_CAPACITY), 0};
    old = archive_of(make_spread_tensors(5, 2), NULL);
    input = plain;
    assert_ok(compress(&delta));
    assert_true(delta.size < plain.size / 4);
    fail_everything(compress);
    input = delta;
    fail_everything(decompress);
    input = old;
    old.size = 0;
    target = NULL;
    fail_everything(convert);
    free(old.data);
    free(delta.data);
    free(plain.data);
}

static watched opened;

static hansa_status read_by_pages(bytes *out) {
    hansa_status status = HANSA_OK;
    for (uint64_t offset = 4096; offset < 3 << 20; offset += 4096)
        THEN(hansa_model_read_bytes(NULL, opened.model, offset, out->data, 4096));
    return status;
}

/* They hit the cache, or take over the memory of an older chunk and an idle decoder. */
static void short_reads_soon_allocate_nothing(void **state) {
    (void)state;
    uint8_t page[4096];
    open_watched(&opened, archive_of(make_model(4 << 20), NULL), false);
    assert_ok(read_by_pages(&(bytes){page, 0}));
    assert_int_equal(fail_each_in_turn(FAULT_ALLOCATION, read_by_pages), 0);
    close_watched(&opened);
}

static void convert_both_ways(bytes model) {
    static const char *const schemes[] = {"nvfp4", "hifloat4", "hifloat8"};
    input = model;
    target = NULL;
    fail_everything(convert);
    target = schemes[random_below(COUNT_OF(schemes))];
    fail_everything(convert);
}

static void in_casting_a_model(void **state) {
    (void)state;
    each_golden_file("casts/*", convert_both_ways);
}

static void in_saving_and_the_operators(void **state) {
    (void)state;
    static uint8_t weights[2 * COUNT];
    fill_weights(weights, sizeof weights, HANSA_BFLOAT16);
    input = (bytes){weights, sizeof weights};
    fail_everything(save);
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, operate) > 20);
    assert_true(fail_each_in_turn(FAULT_ALLOCATION, pack_and_multiply) > 10);
}

static bytes update_delta, before_update, after_update;
static bool has_gaps;

enum { UPDATED_SIZE = 7 * 262144, UPDATED_ROW = 1024 };

static hansa_tensor updated_tensor(uint8_t *data) {
    static const int64_t shape[] = {UPDATED_SIZE / 2 / UPDATED_ROW, UPDATED_ROW};
    static const int64_t backwards[] = {-UPDATED_ROW, 1};
    hansa_tensor tensor = tensor_at(data, HANSA_BFLOAT16, 2, shape);
    tensor.strides = has_gaps ? backwards : NULL;
    tensor.offset = has_gaps ? UPDATED_SIZE / 2 - UPDATED_ROW : 0;
    return tensor;
}

static hansa_status update_in_place(bytes *out) {
    handles it = {0};
    hansa_tensor held = updated_tensor(memcpy(out->data, before_update.data, out->size = UPDATED_SIZE));
    hansa_status status = hansa_context_create(threads, &it.context);
    THEN(hansa_base_from_tensors(NULL, (const hansa_tensor *[]){&held}, 1, NULL, &it.base));
    hansa_decompress_options options = {sizeof options, .base = it.base};
    THEN(hansa_decompress_tensor(it.context, update_delta.data, update_delta.size, &held, &options));
    assert_true(same_bytes(*out, status == HANSA_OK ? after_update : before_update));
    return close_all(&it, status);
}

/* Each chunk changes in another way, so each needs memory that those before it did not. */
static void change_chunks(uint8_t *data) {
    enum { CHUNK = UPDATED_SIZE / 7 };
    static const size_t steps_between[] = {CHUNK, 4000, 40, 2};
    for (size_t i = 0; i < COUNT_OF(steps_between); i++, data += CHUNK)
        for (size_t at = steps_between[i]; at < CHUNK; at += steps_between[i])
            data[at] ^= (uint8_t)(1 + random_below(3));
    for (size_t at = 0; at < CHUNK; at++)
        data[at] = (uint8_t)(at % 251 * 7);
    fill_weights(data + CHUNK, (size_t)2 * CHUNK, HANSA_BFLOAT16);
}

static void an_update_in_place_is_whole_or_not_at_all(void **state) {
    (void)state;
    static uint8_t memory[3][UPDATED_SIZE + 4096];
    before_update = (bytes){memory[0], UPDATED_SIZE};
    after_update = (bytes){memory[1], UPDATED_SIZE};
    fill_weights(memory[0], UPDATED_SIZE, HANSA_BFLOAT16);
    change_chunks(memcpy(memory[1], memory[0], UPDATED_SIZE));
    for (unsigned variant = 0; variant < 8; variant++) {
        has_gaps = variant & 1;
        threads = variant & 2 ? 3 : 1;
        hansa_tensor before = updated_tensor(memory[0]);
        hansa_tensor after = updated_tensor(memory[1]);
        hansa_base *base = NULL;
        assert_ok(hansa_base_from_tensors(NULL, (const hansa_tensor *[]){&before}, 1, NULL, &base));
        hansa_compress_options options = {sizeof options, variant & 4 ? HANSA_COMPRESS_BEST : 0,
                                          .base = base};
        update_delta.data = memory[2];
        assert_ok(
            hansa_compress_tensor(NULL, &after, memory[2], sizeof memory[2], &update_delta.size, &options));
        hansa_base_close(base);
        assert_true(update_delta.size < UPDATED_SIZE / 2);
        assert_true(fail_each_in_turn(FAULT_ALLOCATION, update_in_place) > 15);
    }
    threads = 1;
}

static void on_several_threads(void **state) {
    (void)state;
    bytes model = make_model(1 << 20);
    bytes archive = compress_bytes(NULL, model);
    threads = 3;
    read_and_write_again(archive);
    input = model;
    fail_everything(compress);
    fail_everything(feed);
    threads = 1;
    free(archive.data);
    free(model.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(in_every_codec),
                                       SEEDED_TEST(in_every_format),
                                       SEEDED_TEST(in_an_archived_base),
                                       SEEDED_TEST(in_a_batch_of_short_reads),
                                       SEEDED_TEST(short_reads_soon_allocate_nothing),
                                       SEEDED_TEST(in_casting_a_model),
                                       SEEDED_TEST(in_saving_and_the_operators),
                                       SEEDED_TEST(an_update_in_place_is_whole_or_not_at_all),
                                       SEEDED_TEST(on_several_threads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
