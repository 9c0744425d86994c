/* Archives and models, read into a GPU's memory. */
#include "archives.h"

#include "archive/container.h"

static bytes compress_tensor(bytes values, hansa_dtype dtype) {
    size_t capacity = hansa_compress_bound(values.size);
    bytes archive = {must_allocate(capacity), 0};
    assert_ok(hansa_compress_tensor(NULL, on_host(&(flat_tensor){0}, dtype, values), archive.data, capacity,
                                    &archive.size, NULL));
    return archive;
}

static bytes compressed_weights(size_t size, hansa_dtype dtype) {
    bytes values = {must_allocate(size), size};
    fill_weights(values.data, size, dtype);
    bytes archive = compress_tensor(values, dtype);
    free(values.data);
    return archive;
}

static void assert_decoded_on_gpu(bytes archive, bool is_resident) {
    reading result = read_on_both(archive, is_resident);
    assert_int_equal(result.status, HANSA_OK);
    assert_int_equal(result.decoded_on_gpu, result.size);
    free(archive.data);
}

static void read_golden(bytes archive) {
    for (int is_resident = 0; is_resident < 2; is_resident++)
        assert_int_equal(read_on_both(archive, is_resident).status, HANSA_OK);
}

static void every_golden_archive(void **state) {
    (void)state;
    assert_true(each_golden_file("archives/*", read_golden) > 20);
}

static void weights_of_any_size(void **state) {
    (void)state;
    static const hansa_dtype types[] = {HANSA_BFLOAT16, HANSA_FLOAT32, HANSA_FLOAT16, HANSA_INT8};
    for (size_t i = 0; i < rounds(100); i++) {
        size_t chunks = i % 5 ? 0 : 1 + random_below(4);
        size_t last =
            i % 3 ? 244 + 4 * random_below(i % 3 == 1 ? 10000 : 65000) : 1024 * (1 + random_below(256));
        assert_decoded_on_gpu(compressed_weights(chunks * CHUNK_SIZE + last, types[i % 4]), random_below(2));
    }
}

static void scaled_matrices(void **state) {
    (void)state;
    static const int64_t row_lengths[] = {128, 576, 1000, 4097, 8192, 50000};
    for (size_t i = 0; i < rounds(12); i++) {
        int64_t length = row_lengths[i % COUNT_OF(row_lengths)];
        int64_t shape[] = {(int64_t)(CHUNK_SIZE + random_below(CHUNK_SIZE)) / 2 / length + 1, length};
        size_t count = (size_t)(shape[0] * length);
        uint8_t *values = must_allocate(2 * count);
        fill_scaled_matrix(values, count, (size_t)length, 0);
        hansa_tensor matrix = {sizeof matrix,           values,    2 * count,
                               .dtype = HANSA_BFLOAT16, .rank = 2, .shape = shape};
        size_t capacity = hansa_compress_bound(2 * count);
        bytes archive = {must_allocate(capacity), 0};
        assert_ok(hansa_compress_tensor(NULL, &matrix, archive.data, capacity, &archive.size, NULL));
        const uint8_t *description = archive.data + ARCHIVE_HEADER_SIZE;
        assert_int_equal(description[RECORD_HEADER_SIZE + read_index_entry(description).payload_size],
                         CODEC_SCALED);
        assert_decoded_on_gpu(archive, i % 2);
        free(values);
    }
}

static void several_batches_on_several_threads(void **state) {
    (void)state;
    assert_decoded_on_gpu(compressed_weights(rounds(14) << 20, HANSA_BFLOAT16), false);
}

/* The hash treats the last stripe and the last block apart. */
static void stored_and_constant_chunks_of_any_size(void **state) {
    (void)state;
    for (size_t size = 241; size < 241 + rounds(2000); size++) {
        bytes values = random_bytes(size);
        if (size % 4 == 0 && random_below(2))
            for (size_t at = 4; at < size; at++)
                values.data[at] = values.data[at - 4];
        assert_decoded_on_gpu(compress_tensor(values, size % 4 ? HANSA_UINT8 : HANSA_INT32), size % 2);
        free(values.data);
    }
}

/* ---- Cascades that the planner would not choose, written from docs/format.md ---- */

typedef struct planes_writer {
    uint8_t *body, *tail;
} planes_writer;

static void write_digits(planes_writer *to, const uint8_t *digits, size_t count, unsigned bits) {
    for (size_t first = 0; first < count; first += 256) {
        size_t in_group = min_u64(256, count - first);
        size_t lanes = divide_up(in_group, 8);
        for (size_t i = 0; i < in_group; i++)
            for (size_t bit = 0, place = i / lanes * bits; bit < bits; bit++, place++)
                to->body[place / 8 * lanes + i % lanes] |=
                    (uint8_t)((digits[first + i] >> bit & 1) << place % 8);
        to->body += lanes * bits;
    }
}

static void write_ranking(planes_writer *to) {
    uint8_t symbols[256] = {0};
    for (size_t i = 0; i < 256; i++) {
        size_t other = random_below(i + 1);
        symbols[i] = symbols[other];
        symbols[other] = (uint8_t)i;
    }
    size_t listed = 1 + random_below((size_t)1 << random_below(9));
    *to->tail++ = (uint8_t)(listed - 1);
    to->tail = (uint8_t *)memcpy(to->tail, symbols, listed) + listed;
}

/* Random digits. At most half of them escape, and their sums may pass 255. */
static void write_tiers(planes_writer *to, size_t count) {
    uint8_t *digits = must_allocate(count);
    uint8_t *tier_count = to->tail++;
    for (unsigned scale = 0; count && (*tier_count || random_below(16));) {
        unsigned bits = 1 + (unsigned)random_below(8 - scale);
        unsigned escape_bits = (unsigned)random_below(bits);
        size_t escapes = 0;
        for (size_t i = 0; i < count; i++)
            escapes += (digits[i] = (uint8_t)random_below(1U << bits)) >= (1U << bits) - (1U << escape_bits);
        bool is_last = ++*tier_count == MAX_TIERS || bits == 8 || !escapes || !random_below(8);
        write_digits(to, digits, count, bits);
        *to->tail++ = (uint8_t)(bits | (is_last ? 0 : escape_bits << 4));
        count = is_last ? 0 : escapes;
        to->tail = store_le(to->tail, count, is_last ? 0 : 3);
        scale += escape_bits;
    }
    free(digits);
}

static void write_planes(planes_writer *to, size_t width, size_t count) {
    size_t order = random_below(width);
    *to->tail++ = (uint8_t)width;
    *to->tail++ = (uint8_t)(width == 1 ? 0 : random_below(8));
    for (size_t i = 0; i < width; i++) {
        size_t plane = i ^ order;
        size_t mode = random_below(3) ? PLANE_CASCADE + random_below(plane ? 2 : 1) : random_below(2);
        *to->tail++ = (uint8_t)(plane << 4 | mode);
        if (mode == PLANE_RAW)
            random_fill((to->body += count) - count, count);
        if (mode == PLANE_CONSTANT)
            *to->tail++ = (uint8_t)random_bits();
        for (size_t context = PLANE_CASCADE; context <= mode; context++)
            write_ranking(to);
        if (mode >= PLANE_CASCADE)
            write_tiers(to, count);
    }
}

static void write_scale_list(planes_writer *to, size_t count) {
    *to->tail++ = (uint8_t)random_bits();
    uint8_t *digits = must_allocate(2 * count + 4096);
    planes_writer list = {digits, to->tail};
    write_tiers(&list, count);
    size_t size = (size_t)(list.body - digits);
    to->tail = (uint8_t *)memcpy(list.tail, digits, size) + size;
    free(digits);
}

static void write_scales(planes_writer *to, size_t count) {
    size_t length = 64 + random_below(random_below(4) ? min_u64(count / 8, 2000) : 2 * count);
    size_t first_column = random_below(length);
    to->tail = store_le(store_le(to->tail, length, 3), first_column, 3);
    *to->tail++ = (uint8_t)random_bits();
    write_scale_list(to, (first_column + (count - 1) / 64 * 64) / length + 1);
    write_scale_list(to, length <= min_u64(count / 4, 2064) ? length : 0);
}

/* The CPU says what the one chunk holds. Half of those with elements of two bytes are scaled. */
static bytes any_planes_archive(size_t width, size_t count) {
    uint8_t tail[16384] = {0};
    uint8_t codec = width == 2 && random_below(2) ? CODEC_SCALED : CODEC_PLANES;
    bytes archive = {must_allocate(2 * sizeof tail + 3 * width * count), 0};
    uint8_t *payload = archive.data + ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE;
    planes_writer to = {payload, tail};
    if (codec == CODEC_SCALED)
        write_scales(&to, count);
    write_planes(&to, width, count);
    size_t tail_size = (size_t)(to.tail - tail);
    memcpy(to.body, tail, tail_size);
    coded_chunk chunk = {codec,    width * count, 0, payload, (size_t)(to.body - payload) + tail_size,
                         tail_size};
    codec_workspace space = {0};
    uint8_t *content = must_allocate(chunk.size);
    assert_fails(hansa_chunk_decode(&space, &chunk, content, false), HANSA_ERROR_CORRUPT, "checksum");
    record header = {codec,
                     0,
                     (uint32_t)chunk.size,
                     (uint32_t)chunk.payload_size,
                     (uint32_t)tail_size,
                     hash_bytes(content, chunk.size, 0)};
    hansa_write_archive_header(archive.data);
    hansa_write_record_header(&header, payload, 0, payload - RECORD_HEADER_SIZE);
    archive.size = ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE + chunk.payload_size;
    bytes sealed = resealed(archive);
    hansa_workspace_free(&space);
    free(content);
    free(archive.data);
    return sealed;
}

static void any_planes_and_tiers(void **state) {
    (void)state;
    for (size_t i = 0; i < rounds(600); i++)
        assert_decoded_on_gpu(
            any_planes_archive((size_t)1 << i % 3, 241 + random_below(i % 8 ? 3000 : 40000)), i % 2);
}

/* ---- Damage ---- */

static hansa_status decompress(bytes archive, hansa_dtype dtype, device_bytes out) {
    hansa_source *source = NULL;
    assert_ok(hansa_source_from_memory(archive.data, archive.size, &source));
    hansa_status status = hansa_cuda_decompress_tensor(
        NULL, source, NULL, on_device(&(flat_tensor){0}, dtype, out), queue.stream);
    hansa_source_close(source);
    return status;
}

static void every_stored_byte_is_checked(void **state) {
    (void)state;
    bytes values = random_bytes(1302);
    device_bytes out = to_device(values, 0);
    fill_weights(values.data, values.size, HANSA_BFLOAT16);
    bytes archive = compress_tensor(values, HANSA_BFLOAT16);
    assert_fails(decompress(archive, HANSA_FLOAT16, out), HANSA_ERROR_INVALID_ARGUMENT,
                 "holds bfloat16[651]");
    assert_ok(decompress(archive, HANSA_BFLOAT16, out));
    assert_device_holds(out, values);
    for (size_t at = 0; at < archive.size; at += 16 / rounds(16)) {
        uint8_t flip = (uint8_t)(1U << random_below(8));
        archive.data[at] ^= flip;
        hansa_status status = decompress(archive, HANSA_BFLOAT16, out);
        assert_true(status != HANSA_OK && status != HANSA_ERROR_DEVICE);
        archive.data[at] ^= flip;
    }
    free_device(out);
    free(values.data);
    assert_decoded_on_gpu(archive, false);
}

/* With the record's check made good again, only the decoder stands between its tables and the memory. */
static void damaged_tables_are_refused_as_on_the_cpu(void **state) {
    (void)state;
    size_t refusals = 0;
    for (size_t i = 0; i < rounds(600); i++) {
        bytes archive = any_planes_archive((size_t)1 << i % 3, 241 + random_below(i % 8 ? 600 : 20000));
        record header = read_record_fields(archive.data + ARCHIVE_HEADER_SIZE);
        size_t from_end = random_below(i % 4 ? min_u64(header.tail_size, 24) : header.payload_size);
        archive.data[ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE + header.payload_size - 1 - from_end] ^=
            (uint8_t)(1U << random_below(8));
        bytes damaged = resealed(archive);
        refusals += read_on_both(damaged, i % 2).status != HANSA_OK;
        free(archive.data);
        free(damaged.data);
    }
    assert_true(refusals > rounds(600) / 2);
}

/* ---- Parts ---- */

static void any_range_to_any_address(void **state) {
    (void)state;
    bytes plain = make_model(400000);
    bytes archive = compress_bytes(NULL, plain);
    hansa_source *source = NULL;
    hansa_archive *opened = NULL;
    assert_ok(hansa_source_from_memory(archive.data, archive.size, &source));
    assert_ok(hansa_archive_open(source, &opened));
    for (size_t i = 0; i < rounds(16); i++) {
        size_t offset = random_below(plain.size);
        bytes noise = random_bytes(random_below(plain.size - offset + 1));
        device_bytes out = to_device(noise, i % 2 ? random_below(16) : (offset - plain.size) % 16);
        assert_ok(hansa_cuda_archive_read(NULL, opened, offset, out.data, out.size, queue.stream));
        assert_device_holds(out, (bytes){plain.data + offset, out.size});
        free_device(out);
        free(noise.data);
    }
    assert_fails(hansa_cuda_archive_read(NULL, opened, 0, plain.data, 8, NULL), HANSA_ERROR_INVALID_ARGUMENT,
                 "not a GPU's");
    hansa_archive_close(opened);
    hansa_source_close(source);
    free(plain.data);
    free(archive.data);
}

/* In another order than the file's. */
static hansa_status read_model(bytes file, bytes plain, hansa_dtype first_type) {
    enum { COUNT = 3 };
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    const hansa_model_entry *entries[COUNT];
    const hansa_tensor *outs[COUNT];
    flat_tensor tensors[COUNT];
    device_bytes memory[COUNT];
    assert_ok(hansa_source_from_memory(file.data, file.size, &source));
    assert_ok(hansa_model_open(NULL, source, &model));
    for (size_t i = 0; i < COUNT; i++) {
        entries[i] = hansa_model_get_entry(model, COUNT - 1 - i);
        memory[i] = to_device((bytes){plain.data, entries[i]->size}, 0);
        outs[i] = on_device(&tensors[i], i == COUNT - 1 ? first_type : entries[i]->dtype, memory[i]);
    }
    hansa_status status = hansa_cuda_model_read_many(NULL, model, entries, outs, COUNT, queue.stream);
    for (size_t i = 0; i < COUNT; i++) {
        if (status == HANSA_OK)
            assert_device_holds(memory[i], (bytes){plain.data + entries[i]->offset, entries[i]->size});
        free_device(memory[i]);
    }
    hansa_model_close(model);
    hansa_source_close(source);
    return status;
}

static void a_models_tensors_plain_or_compressed(void **state) {
    (void)state;
    bytes plain = make_model(700000);
    bytes archive = compress_bytes(NULL, plain);
    assert_ok(read_model(plain, plain, HANSA_BFLOAT16));
    assert_ok(read_model(archive, plain, HANSA_BFLOAT16));
    assert_fails(read_model(archive, plain, HANSA_FLOAT16), HANSA_ERROR_INVALID_ARGUMENT,
                 "tensor 'first': bfloat16");
    archive.data[archive.size * 3 / 4] ^= 1;
    assert_fails(read_model(archive, plain, HANSA_BFLOAT16), HANSA_ERROR_CORRUPT,
                 "tensor 'second': the record");
    free(plain.data);
    free(archive.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(every_golden_archive),
                                       SEEDED_TEST(weights_of_any_size),
                                       SEEDED_TEST(scaled_matrices),
                                       SEEDED_TEST(several_batches_on_several_threads),
                                       SEEDED_TEST(stored_and_constant_chunks_of_any_size),
                                       SEEDED_TEST(any_planes_and_tiers),
                                       SEEDED_TEST(every_stored_byte_is_checked),
                                       SEEDED_TEST(damaged_tables_are_refused_as_on_the_cpu),
                                       SEEDED_TEST(any_range_to_any_address),
                                       SEEDED_TEST(a_models_tensors_plain_or_compressed)};
    return find_gpu() ? cmocka_run_group_tests(tests, NULL, NULL) != 0 : NO_GPU;
}
