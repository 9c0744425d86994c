#include "watched.h"

#include "core/bytes.h"

#include <stdio.h>

static int read_watched(void *user, uint64_t offset, void *out, size_t size) {
    watched *it = user;
    bool was_hinted = false;
    for (size_t i = 0; i < it->hint_count; i++)
        was_hinted |= it->hints[i].start <= offset && offset + size <= it->hints[i].end;
    it->bytes_read += size;
    it->bytes_unhinted += was_hinted ? 0 : size;
    memcpy(out, it->file.data + offset, size);
    return 0;
}

static void note_hint(void *user, uint64_t offset, uint64_t size) {
    watched *it = user;
    assert_true(it->hint_count < MOST_HINTS && size && offset + size <= it->file.size);
    it->hints[it->hint_count++] = (hint){offset, offset + size};
}

void open_watched(watched *it, bytes file, bool takes_hints) {
    *it = (watched){.file = file};
    assert_ok(hansa_source_from_read_at(read_watched, it, file.size, &it->source));
    assert_ok(hansa_source_set_expect(it->source, takes_hints ? note_hint : NULL));
    assert_ok(hansa_model_open(NULL, it->source, &it->model));
    reset_watched(it);
}

void reset_watched(watched *it) {
    it->bytes_read = it->bytes_unhinted = it->hint_count = 0;
}

void close_watched(watched *it) {
    hansa_model_close(it->model);
    hansa_source_close(it->source);
    free(it->file.data);
}

bytes make_small_tensors(size_t count, size_t step) {
    enum { SIZE = 512, LONGEST_ENTRY = 100 };
    uint8_t *file = must_allocate(16 + count * (LONGEST_ENTRY + SIZE));
    size_t size = 8;
    for (size_t i = 0; i < count; i++)
        size += (size_t)snprintf(
            (char *)file + size, LONGEST_ENTRY,
            "%c\"%05zu.weight\":{\"dtype\":\"BF16\",\"shape\":[8,32],\"data_offsets\":[%zu,%zu]}",
            i ? ',' : '{', i * step % count, i * SIZE, (i + 1) * SIZE);
    file[size++] = '}';
    store_le(file, size - 8, 8);
    for (size_t i = 0; i < count; i++) {
        uint64_t state = i * step % count + 1;
        for (size_t at = 0; at < SIZE; at += 2, size += 2) {
            state = state * 6364136223846793005U + 1;
            store_le(file + size, 0x3C00 | state >> 55, 2);
        }
    }
    return (bytes){file, size};
}

bytes archive_of(bytes file, const hansa_compress_options *options) {
    size_t capacity = hansa_compress_bound(file.size);
    bytes archive = {must_allocate(capacity), 0};
    assert_ok(
        hansa_compress_buffer(NULL, file.data, file.size, archive.data, capacity, &archive.size, options));
    free(file.data);
    return archive;
}
