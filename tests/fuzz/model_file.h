/* What must hold for any bytes that a format's reader is given. */
#ifndef HANSA_TESTS_FUZZ_MODEL_FILE_H
#define HANSA_TESTS_FUZZ_MODEL_FILE_H

#include "fuzz.h"

#include "model/slice.h"

#define TEXT(literal) ((bytes){(uint8_t *)(literal), sizeof(literal) - 1})

static inline void add_whole_seed(bytes file) {
    ADD_SEED(file);
}

typedef struct opened {
    hansa_source *source;
    hansa_model *model;
} opened;

static inline opened open_bytes(bytes file) {
    opened it = {0};
    assert_ok(hansa_source_from_memory(file.data, file.size, &it.source));
    hansa_model_open(NULL, it.source, &it.model);
    assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
    return it;
}

static inline void close_opened(opened it) {
    hansa_model_close(it.model);
    hansa_source_close(it.source);
}

static inline bytes restorable_archive(bytes file, const hansa_base *base) {
    hansa_compress_options options = {sizeof options, HANSA_COMPRESS_RAW, .base = base};
    bytes archive = {must_allocate(hansa_compress_bound(file.size)), hansa_compress_bound(file.size)};
    bytes out = {must_allocate(file.size), file.size};
    assert_ok(hansa_compress_buffer(NULL, file.data, file.size, archive.data, archive.size, &archive.size,
                                    &options));
    assert_ok(restore_by(FROM_MEMORY, archive, base, &out));
    assert_true(same_bytes(out, file));
    free(out.data);
    return archive;
}

/* Empty if the tensor is refused, or is too large to be worth the time. */
static inline bytes values_of(const hansa_model *model, const hansa_model_entry *entry) {
    tensor_view view;
    if (hansa_view_entry(model, entry, &view) != HANSA_OK || view.nbytes > 1 << 14)
        return (bytes){must_allocate(0), 0};
    bytes values = {must_allocate(view.nbytes), view.nbytes};
    hansa_tensor out = {sizeof out,      values.data, values.size,        0,
                        view.type->code, view.rank,   .shape = view.shape};
    if (hansa_model_read(NULL, model, entry, NULL, 0, &out, NULL) != HANSA_OK)
        values.size = 0;
    return values;
}

static inline void check_same_tensors(const hansa_model *plain, const hansa_model *archived) {
    enum { MOST_READS = 32 };
    assert_string_equal(plain->info.format, archived->info.format);
    assert_int_equal(plain->info.tensor_count, archived->info.tensor_count);
    for (size_t i = 0; i < plain->info.tensor_count; i++) {
        const hansa_model_entry *entries[] = {hansa_model_get_entry(plain, i),
                                              hansa_model_get_entry(archived, i)};
        assert_true(entries[0]->offset <= plain->info.size &&
                    entries[0]->size <= plain->info.size - entries[0]->offset);
        assert_string_equal(entries[0]->name, entries[1]->name);
        if (i >= MOST_READS)
            continue;
        bytes values[] = {values_of(plain, entries[0]), values_of(archived, entries[1])};
        assert_true(same_bytes(values[0], values[1]));
        free(values[0].data);
        free(values[1].data);
    }
}

/* The file comes back from its archive and from a delta against itself. With its base, each of those has the
 * same tensors as the file, and they lie within it. */
static inline void check_model_file(const uint8_t *data, size_t size) {
    bytes file = copy_of(data, size);
    opened plain = open_bytes(file);
    hansa_base *base = NULL;
    bool is_listed = plain.model && !plain.model->archive;
    if (is_listed)
        assert_ok(hansa_base_from_models((const hansa_model *[]){plain.model}, 1, NULL, &base));
    for (int is_delta = 0; is_delta < 2; is_delta++) {
        bytes archive = restorable_archive(file, is_delta ? base : NULL);
        opened archived = open_bytes(archive);
        if (is_listed) {
            assert_ok(hansa_model_set_base(archived.model, base));
            check_same_tensors(plain.model, archived.model);
        }
        close_opened(archived);
        free(archive.data);
    }
    hansa_base_close(base);
    close_opened(plain);
    free(file.data);
}

#endif
