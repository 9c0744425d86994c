/* Whatever one reader accepts of an archive, the others give alike. The first byte has the checks made good,
 * and chooses a range. */
#include "fuzz.h"

#include "core/error.h"

enum { CAPACITY = 1 << 20 };

static void add_archive(bytes archive) {
    ADD_SEED(NUMBER(0, 1), archive);
    ADD_SEED(NUMBER(201, 1), archive);
}

void make_seeds(void) {
    each_golden_file("archives/*", add_archive);
}

/* `original` has no data if the archive is damaged. */
static void open_as_model(bytes archive, size_t choice, bytes original) {
    static uint8_t part[CAPACITY];
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    assert_ok(hansa_source_from_memory(archive.data, archive.size, &source));
    if (hansa_model_open(NULL, source, &model) == HANSA_OK) {
        assert_ok(hansa_model_set_base(model, golden_base()));
        uint64_t offset = hansa_model_get_info(model)->size / 256 * choice;
        size_t size = min_u64((hansa_model_get_info(model)->size - offset) / 2, CAPACITY);
        hansa_status status = hansa_model_read_bytes(NULL, model, offset, memset(part, 0xAA, size), size);
        assert_true(!original.data ||
                    (status == HANSA_OK && memcmp(part, original.data + offset, size) == 0));
    }
    hansa_model_close(model);
    hansa_source_close(source);
}

static void update_in_place(bytes archive) {
    static uint16_t old[30][50], values[30][50];
    static bool is_loaded;
    hansa_tensor tensor = {
        sizeof tensor, old, sizeof old, 0, HANSA_BFLOAT16, 2, .shape = (int64_t[]){30, 50}};
    if (!is_loaded) {
        bytes file = golden_file("base/tensor.hansa");
        assert_ok(hansa_decompress_tensor(NULL, file.data, file.size, &tensor, NULL));
        free(file.data);
        is_loaded = true;
    }
    tensor.data = memcpy(values, old, sizeof old);
    hansa_base *base = NULL;
    assert_ok(hansa_base_from_tensors(NULL, (const hansa_tensor *[]){&tensor}, 1, NULL, &base));
    hansa_decompress_options options = {.struct_size = sizeof options, .base = base};
    assert_true(hansa_decompress_tensor(NULL, archive.data, archive.size, &tensor, &options) == HANSA_OK ||
                memcmp(values, old, sizeof old) == 0);
    hansa_base_close(base);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t outputs[ROUTE_COUNT][CAPACITY];
    cursor from = {.next = data, .left = size};
    size_t choice = cursor_number(&from, 1);
    bytes given = take_copy(&from, size);
    bytes archive = choice % 2 ? resealed(given) : copy_of(given.data, given.size);
    bytes out[ROUTE_COUNT];
    bool succeeds[ROUTE_COUNT];
    for (archive_route route = 0; route < ROUTE_COUNT; route++) {
        out[route] = (bytes){outputs[route], CAPACITY};
        hansa_set_error("%s", "");
        succeeds[route] = restore_by(route, archive, golden_base(), &out[route]) == HANSA_OK;
        assert_true(succeeds[route] || *hansa_last_error());
        if (succeeds[FROM_MEMORY])
            assert_true(succeeds[route] && same_bytes(out[route], out[FROM_MEMORY]));
    }
    assert_true(succeeds[FROM_PIPE] == succeeds[FROM_MEMORY]);
    open_as_model(archive, choice, succeeds[FROM_MEMORY] ? out[FROM_MEMORY] : (bytes){0});
    update_in_place(archive);
    /* So that a later run cannot pass on what this one wrote. */
    for (archive_route route = 0; route < ROUTE_COUNT; route++)
        memset(outputs[route], 0xAA, succeeds[route] ? out[route].size : 0);
    free(archive.data);
    free(given.data);
    return 0;
}
