/* Whatever a header says, the file comes back from its archive, and its tensors are read and cast within
 * bounds. The input is a byte of choices and the header's text; the tensors' bytes are made up. */
#include "fuzz.h"

enum { DATA_SIZE = 4096, CAPACITY = 1 << 16 };

static void add_header(bytes file) {
    ADD_SEED(NUMBER(random_bits(), 1), {file.data + 8, load_le(file.data, 8)});
}

#define TENSOR(name, type, shape, start, end)                                                                \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":[" shape "],\"data_offsets\":[" #start "," #end "]}"

/* Conventions that Hansa reads but does not write. */
/* clang-format off */
static const char *const scaled_headers[] = {
    "{\"__metadata__\":{\"_quantization_metadata\":\"{\\\"layers\\\":{\\\"a\\\":{\\\"format\\\":\\\"nvfp4\\\"}}}\"},"
    TENSOR("a.weight", "U8", "16,16", 0, 256) ","
    TENSOR("a.weight_scale", "F8_E4M3", "128,4", 256, 768) ","
    TENSOR("a.weight_scale_2", "F32", "", 768, 772) ","
    TENSOR("a.pre_quant_scale", "F32", "32", 772, 900) ","
    TENSOR("rest", "U8", "3196", 900, 4096) "}",
    "{" TENSOR("experts.up_blocks", "U8", "2,3,2,16", 0, 192) ","
    TENSOR("experts.up_scales", "U8", "2,3,2", 192, 204) ","
    TENSOR("experts.down", "F8_E4M3", "2,4,4", 204, 236) ","
    TENSOR("experts.down_scale_inv", "F32", "2,2,2", 236, 268) ","
    TENSOR("attention.k_scale", "F32", "", 268, 272) ","
    TENSOR("rest", "U8", "3824", 272, 4096) "}"};
/* clang-format on */

void make_seeds(void) {
    for (size_t i = 0; i < COUNT_OF(scaled_headers); i++)
        ADD_SEED(NUMBER(random_bits(), 1), {(uint8_t *)scaled_headers[i], strlen(scaled_headers[i])});
    each_golden_file("casts/*", add_header);
    bytes model = make_model(1024);
    add_header(model);
    free(model.data);
}

static void read_tensors(const hansa_model *model, bytes file) {
    for (size_t i = 0; i < hansa_model_get_info(model)->tensor_count; i++) {
        const hansa_model_entry *entry = hansa_model_get_entry(model, i);
        assert_true(entry->offset <= file.size && entry->size <= file.size - entry->offset);
        hansa_tensor out = {sizeof out,  must_allocate(entry->size), entry->size, 0, entry->dtype,
                            entry->rank, .shape = entry->shape};
        if (hansa_model_read(NULL, model, entry, NULL, 0, &out, NULL) == HANSA_OK &&
            hansa_dtype_bits(out.dtype) >= 8)
            assert_memory_equal(out.data, file.data + entry->offset, out.size);
        free(out.data);
    }
}

/* What is written can be read again. */
static void convert(const hansa_model *model, const char *target) {
    static uint8_t memory[CAPACITY];
    hansa_scheme scheme = HANSA_SCHEME_INIT;
    hansa_convert_options options = {.struct_size = sizeof options, .saturate = true};
    if (hansa_dtype_from_name(target, &options.dtype) != HANSA_OK || options.dtype == HANSA_HIFLOAT4) {
        assert_ok(hansa_scheme_from_name(target, &scheme));
        options.scheme = &scheme;
    }
    hansa_sink *sink = NULL;
    hansa_source *source = NULL;
    hansa_model *converted = NULL;
    assert_ok(hansa_sink_from_memory(memory, CAPACITY, &sink));
    if (hansa_model_convert(NULL, model, sink, &options) == HANSA_OK) {
        assert_ok(hansa_source_from_memory(memory, hansa_sink_size(sink), &source));
        assert_ok(hansa_model_open(NULL, source, &converted));
    }
    hansa_model_close(converted);
    hansa_source_close(source);
    hansa_sink_close(sink);
}

static void check_round_trip(bytes file) {
    hansa_compress_options options = {.struct_size = sizeof options, .flags = HANSA_COMPRESS_RAW};
    bytes archive = {must_allocate(hansa_compress_bound(file.size)), hansa_compress_bound(file.size)};
    bytes out = {must_allocate(file.size), file.size};
    assert_ok(hansa_compress_buffer(NULL, file.data, file.size, archive.data, archive.size, &archive.size,
                                    &options));
    assert_ok(restore_by(FROM_MEMORY, archive, NULL, &out));
    assert_true(same_bytes(out, file));
    free(out.data);
    free(archive.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const targets[] = {"float32", "bfloat16", "hifloat8", "float4_e1m2",
                                          "mxfp8",   "mxfp6",    "nvfp4",    "hifloat4"};
    if (!size)
        return 0;
    bytes file = {must_allocate(8 + size - 1 + DATA_SIZE), 8 + size - 1 + DATA_SIZE};
    memcpy(store_le(file.data, size - 1, 8), data + 1, size - 1);
    memset(file.data + file.size - DATA_SIZE, data[0] / 8, DATA_SIZE / 2);
    check_round_trip(file);

    hansa_source *source = NULL;
    hansa_model *model = NULL;
    assert_ok(hansa_source_from_memory(file.data, file.size, &source));
    if (hansa_model_open(NULL, source, &model) == HANSA_OK) {
        read_tensors(model, file);
        convert(model, targets[data[0] % COUNT_OF(targets)]);
    }
    assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
    hansa_model_close(model);
    hansa_source_close(source);
    free(file.data);
    return 0;
}
