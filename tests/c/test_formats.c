/* What other formats' readers, and other kinds of base, may count on. */
#include "golden.h"
#include "watched.h"

#include "archive/base.h"
#include "core/error.h"
#include "model/model.h"

static uint8_t memory[1 << 16];

static hansa_status read_whole(const hansa_model *model, const hansa_model_entry *entry) {
    hansa_tensor out = {sizeof out,   memory,      sizeof memory,        0,
                        entry->dtype, entry->rank, .shape = entry->shape};
    return hansa_model_read(NULL, model, entry, NULL, 0, &out, NULL);
}

static hansa_status cast_whole(const hansa_model *model) {
    hansa_sink *sink = NULL;
    hansa_convert_options options = HANSA_CONVERT_OPTIONS_INIT;
    assert_ok(hansa_sink_from_memory(memory, sizeof memory, &sink));
    hansa_status status = hansa_model_convert(NULL, model, sink, &options);
    hansa_sink_close(sink);
    return status;
}

static void cast_refuses_other_layouts_by_name(void **state) {
    (void)state;
    watched it;
    open_watched(&it, make_small_tensors(2, 1), false);
    hansa_model_entry *entry = &it.model->list.entries[1];
    const hansa_model_entry plain = *entry;
    assert_true(!plain.strides && !plain.blocks && !plain.is_big_endian);
    hansa_model_entry others[] = {plain, plain, plain};
    static const char *const words[] = {"'00001.weight': it is stored with strides", "big-endian",
                                        "blocks of Q8_0"};
    others[0].strides = (int64_t[]){1, 8};
    others[1].is_big_endian = true;
    others[2].blocks = &(hansa_block_layout){"Q8_0", 32, 34};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        *entry = others[i];
        assert_fails(cast_whole(it.model), HANSA_ERROR_UNSUPPORTED, words[i]);
    }
    *entry = plain;
    entry->strides = (int64_t[]){32, 1};
    assert_ok(read_whole(it.model, entry));
    assert_memory_equal(memory, it.file.data + entry->offset, entry->size);
    close_watched(&it);
}

static void onnx_lists_external_tensors_apart(void **state) {
    (void)state;
    static const char file[] = "\x08\x09\x3A\x2D\x2A\x2B\x08\x04\x08\x03\x10\x16\x42\x01x"
                               "\x6A\x11\x0A\x08location\x12\x05w.bin"
                               "\x6A\x0B\x0A\x06offset\x12\x01\x38\x70\x01";
    watched it;
    open_watched(&it, copy_of(file, sizeof file - 1), false);
    const tensor_list *list = &it.model->list;
    assert_true(list->count == 0 && list->external_count == 1);
    const hansa_model_entry *entry = &list->externals->entry;
    assert_string_equal(list->externals->location, "w.bin");
    assert_string_equal(entry->name, "x");
    assert_true(entry->dtype == HANSA_INT4 && entry->rank == 2 && entry->shape[0] == 4 &&
                entry->shape[1] == 3);
    assert_true(entry->offset == 8 && entry->size == 6);
    close_watched(&it);
}

static void blocks_are_read_only_as_bytes(void **state) {
    (void)state;
    watched it;
    open_watched(&it, make_small_tensors(1, 1), false);
    hansa_model_entry entry = *hansa_model_get_entry(it.model, 0);
    entry.blocks = &(hansa_block_layout){"Q9", 16, 32};
    hansa_tensor out = {sizeof out, memory, sizeof memory, 0, HANSA_UINT8, 2, .shape = (int64_t[]){8, 64}};
    assert_ok(hansa_model_read(NULL, it.model, &entry, NULL, 0, &out, NULL));
    assert_memory_equal(memory, it.file.data + entry.offset, entry.size);
    out.dtype = HANSA_FLOAT32;
    assert_fails(hansa_model_read(NULL, it.model, &entry, NULL, 0, &out, NULL), HANSA_ERROR_UNSUPPORTED,
                 "blocks of Q9");
    close_watched(&it);
}

/* Makes a delta of the file as plain bytes, and then has it listed as a format that gained a reader later. */
static void a_file_can_answer_to_its_whole_key_and_its_tensors(void **state) {
    (void)state;
    watched old;
    hansa_base *base = NULL;
    bytes files[] = {make_small_tensors(8, 1), make_small_tensors(8, 1)};
    bytes deltas[2];
    open_watched(&old, make_small_tensors(8, 1), false);
    files[1].data[8] = 'x';
    const file_format later = {"later", .has_whole_key = true};
    for (size_t i = 0; i < 2; i++) {
        old.model->format = i ? &hansa_bytes_format : &hansa_safetensors_format;
        old.model->info.tensor_count = i ? 0 : 8;
        assert_ok(hansa_base_from_models((const hansa_model *[]){old.model}, 1, NULL, &base));
        hansa_compress_options options = {sizeof options, .base = base};
        deltas[i] = archive_of(copy_of(files[i].data, files[i].size), &options);
        hansa_base_close(base);
    }
    old.model->format = &later;
    old.model->info.tensor_count = 8;
    assert_ok(hansa_base_from_models((const hansa_model *[]){old.model}, 1, NULL, &base));
    for (size_t i = 0; i < 2; i++) {
        bytes out = {memory, sizeof memory};
        assert_fails(restore_by(BY_INDEX, deltas[i], NULL, &out), HANSA_ERROR_WRONG_BASE, "none was given");
        assert_ok(restore_by(BY_INDEX, deltas[i], base, &out));
        assert_true(same_bytes(out, files[i]));
        free(deltas[i].data);
        free(files[i].data);
    }
    hansa_base_close(base);
    close_watched(&old);
}

/* Hands over a model's tensors only when it is asked, whatever the model is. */
typedef struct lazy_base {
    hansa_base base;
    const hansa_model *model;
    base_part parts[8];
    bool is_broken;
} lazy_base;

static hansa_status resolve_lazily(const hansa_base *base, uint64_t key, base_match *match) {
    lazy_base *lazy = (lazy_base *)base;
    for (size_t i = 0; i < COUNT_OF(lazy->parts); i++) {
        const hansa_model_entry *entry = hansa_model_get_entry(lazy->model, i);
        if (hansa_entry_key(entry) == key) {
            lazy->parts[i] = (base_part){key, lazy->model->original, entry->offset, .size = entry->size};
            *match = (base_match){&lazy->parts[i], 1};
        }
    }
    return lazy->is_broken ? FAIL_IO("cannot open", ENOENT) : HANSA_OK;
}

static hansa_status describe_lazily(const hansa_base *base, hansa_base_info *info) {
    info->tensor_count = COUNT_OF(((const lazy_base *)base)->parts);
    return HANSA_OK;
}

static void a_resolver_can_hand_over_the_original_of_a_delta(void **state) {
    (void)state;
    static const base_resolver resolver = {resolve_lazily, describe_lazily, NULL};
    enum { DEPTH = 3 };
    watched chain[DEPTH + 1];
    lazy_base bases[DEPTH];
    bytes file = make_small_tensors(8, 1);
    open_watched(&chain[0], compress_bytes(NULL, file), false);
    for (size_t i = 0; i < DEPTH; i++) {
        file.data[file.size - 1 - 600 * i] ^= 1;
        bases[i] = (lazy_base){{.resolver = &resolver}, .model = chain[i].model};
        hansa_compress_options options = {sizeof options, .base = &bases[i].base};
        open_watched(&chain[i + 1], archive_of(copy_of(file.data, file.size), &options), false);
        assert_true(chain[i + 1].file.size < chain[0].file.size / 2);
        assert_ok(hansa_model_set_base(chain[i + 1].model, &bases[i].base));
    }
    assert_ok(hansa_model_read_bytes(NULL, chain[DEPTH].model, 0, memory, file.size));
    assert_memory_equal(memory, file.data, file.size);
    bases[0].is_broken = true;
    assert_fails(hansa_model_read_bytes(NULL, chain[DEPTH].model, 0, memory, file.size), HANSA_ERROR_IO,
                 "in the base: cannot open");
    for (size_t i = 0; i <= DEPTH; i++)
        close_watched(&chain[i]);
    free(file.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {SEEDED_TEST(cast_refuses_other_layouts_by_name),
                                       SEEDED_TEST(onnx_lists_external_tensors_apart),
                                       SEEDED_TEST(blocks_are_read_only_as_bytes),
                                       SEEDED_TEST(a_file_can_answer_to_its_whole_key_and_its_tensors),
                                       SEEDED_TEST(a_resolver_can_hand_over_the_original_of_a_delta)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
