/* Whatever a GGUF header says, the file comes back from its archive, and its tensors lie within it. */
#include "fuzz.h"

static void add_original(bytes archive) {
    enum { CAPACITY = 1 << 16 };
    bytes file = {must_allocate(CAPACITY), CAPACITY};
    assert_ok(restore_by(FROM_MEMORY, archive, NULL, &file));
    ADD_SEED(file);
    free(file.data);
}

#define TEXT(literal) NUMBER(sizeof(literal) - 1, 8), ((bytes){(uint8_t *)(literal), sizeof(literal) - 1})

void make_seeds(void) {
    each_golden_file("archives/columns.hansa", add_original);
    /* An alignment, an array of arrays of one string, and two tensors, the second of an unknown type. */
    ADD_SEED({(uint8_t *)"GGUF", 4}, NUMBER(3, 4), NUMBER(2, 8), NUMBER(2, 8), TEXT("general.alignment"),
             NUMBER(4, 4), NUMBER(1, 4), TEXT("key"), NUMBER(9, 4), NUMBER(9, 4), NUMBER(1, 8), NUMBER(8, 4),
             NUMBER(1, 8), TEXT("token"), TEXT("a"), NUMBER(2, 4), NUMBER(32, 8), NUMBER(1, 8), NUMBER(2, 4),
             NUMBER(0, 8), TEXT("b"), NUMBER(0, 4), NUMBER(99, 4), NUMBER(18, 8), TEXT("the tensors' bytes"));
}

/* Returns how many tensors there are, or -1. */
static int64_t check_tensors(bytes stored, size_t size) {
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    assert_ok(hansa_source_from_memory(stored.data, stored.size, &source));
    int64_t count = hansa_model_open(NULL, source, &model) == HANSA_OK
                        ? (int64_t)hansa_model_get_info(model)->tensor_count
                        : -1;
    for (int64_t i = 0; i < count; i++) {
        const hansa_model_entry *entry = hansa_model_get_entry(model, (size_t)i);
        assert_true(entry->offset <= size && entry->size <= size - entry->offset);
        assert_true(!entry->blocks || entry->size % entry->blocks->size == 0);
    }
    assert_null(strpbrk(hansa_last_error(), "\033\n\r\b"));
    hansa_model_close(model);
    hansa_source_close(source);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4)
        return 0;
    bytes file = copy_of(data, size);
    memcpy(file.data, (uint8_t[]){'G', 'G', 'U', 'F'}, 4);
    hansa_compress_options options = {.struct_size = sizeof options, .flags = HANSA_COMPRESS_RAW};
    bytes archive = {must_allocate(hansa_compress_bound(size)), hansa_compress_bound(size)};
    bytes out = {must_allocate(size), size};
    assert_ok(
        hansa_compress_buffer(NULL, file.data, size, archive.data, archive.size, &archive.size, &options));
    assert_ok(restore_by(FROM_MEMORY, archive, NULL, &out));
    assert_true(same_bytes(out, file));
    int64_t count = check_tensors(file, size);
    assert_true(check_tensors(archive, size) == count || count < 0);
    free(out.data);
    free(archive.data);
    free(file.data);
    return 0;
}
