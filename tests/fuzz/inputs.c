/* Seeds, and taking inputs apart. */
#include "inputs.h"

bytes seeds[MOST_SEEDS];
size_t seed_count;

void add_seed(const bytes *pieces, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    assert_true(seed_count < MOST_SEEDS);
    bytes *seed = &seeds[seed_count++];
    *seed = (bytes){must_allocate(size), 0};
    for (size_t i = 0; i < count; seed->size += pieces[i++].size)
        memcpy(seed->data + seed->size, pieces[i].data, pieces[i].size);
}

static void (*visit_record)(record header, bytes payload, uint64_t content_offset);

static void visit_records(bytes archive) {
    uint64_t content_offset = 0;
    for (uint8_t *at = archive.data + ARCHIVE_HEADER_SIZE; *at != RECORD_END;) {
        record header = read_record_fields(at);
        visit_record(header, (bytes){at + RECORD_HEADER_SIZE, header.payload_size}, content_offset);
        content_offset += header.content_size;
        at += RECORD_HEADER_SIZE + header.payload_size;
    }
}

void each_golden_record(void (*visit)(record header, bytes payload, uint64_t content_offset)) {
    visit_record = visit;
    each_golden_file("archives/*", visit_records);
}

bytes take_copy(cursor *from, size_t size) {
    size = min_u64(size, from->left);
    return copy_of(cursor_take(from, size), size);
}
