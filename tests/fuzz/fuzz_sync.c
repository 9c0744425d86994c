/* A message that is refused changes nothing, and one that is applied agrees with its list of changes.
 *
 * The input is a message with its table unpacked, and with no closing hash, so that mutations reach both. */
#include "fuzz.h"

#include "sync/message.h"

#include <zstd.h>

enum { TABLE_SIZE_AT = 72, MOST_APPLIED = 32, LARGEST_MODEL = 3 << 20 };

static void add_message(bytes file) {
    size_t stored = load_le(file.data + TABLE_SIZE_AT + 4, 4);
    bytes table = {NULL, load_le(file.data + TABLE_SIZE_AT, 4)};
    table.data = must_allocate(table.size);
    assert_int_equal(ZSTD_decompress(table.data, table.size, file.data + MESSAGE_HEADER_SIZE, stored),
                     table.size);
    size_t start = MESSAGE_HEADER_SIZE + stored;
    ADD_SEED({file.data, MESSAGE_HEADER_SIZE}, table,
             {file.data + start, file.size - start - MESSAGE_CHECK_SIZE});
    free(table.data);
}

void make_seeds(void) {
    each_golden_file("updates/*", add_message);
}

static bytes sealed(cursor from) {
    const uint8_t *header = cursor_take(&from, MESSAGE_HEADER_SIZE);
    size_t table_size = min_u64(load_le(header + TABLE_SIZE_AT, 4), from.left);
    size_t room = ZSTD_compressBound(table_size);
    uint8_t *out = memcpy(must_allocate(MESSAGE_HEADER_SIZE + room + from.left + MESSAGE_CHECK_SIZE), header,
                          MESSAGE_HEADER_SIZE);
    size_t stored =
        ZSTD_compress(out + MESSAGE_HEADER_SIZE, room, cursor_take(&from, table_size), table_size, 1);
    size_t size = MESSAGE_HEADER_SIZE + stored + from.left;
    memcpy(out + size - from.left, from.next, from.left);
    store_le(out + 8, size + MESSAGE_CHECK_SIZE, 8);
    store_le(store_le(out + TABLE_SIZE_AT, table_size, 4), stored, 4);
    store_le(out + size, hash_bytes(out, size, 0), MESSAGE_CHECK_SIZE);
    bytes exact = copy_of(out, size + MESSAGE_CHECK_SIZE);
    free(out);
    return exact;
}

/* Makes the changes in `expected`, and says whether they could be read. */
static bool follow_changes(const hansa_sync_message *message, size_t index, bytes expected) {
    const message_entry *entry = &message->entries[index];
    size_t count = (size_t)entry->shown.changes;
    int64_t *places = must_allocate(count * sizeof *places);
    uint8_t *values = must_allocate(count * entry->width);
    bool is_read = hansa_sync_read_changes(NULL, message, index, places, values, count) == HANSA_OK;
    for (size_t i = 0; is_read && !message->info.is_snapshot && i < count; i++) {
        assert_true(places[i] > (i ? places[i - 1] : -1) && (size_t)places[i] < entry->size / entry->width);
        memcpy(expected.data + (size_t)places[i] * entry->width, values + i * entry->width, entry->width);
    }
    if (is_read && message->info.is_snapshot)
        memcpy(expected.data, values, expected.size);
    free(places);
    free(values);
    return is_read;
}

/* The weights that the golden updates begin with, where they fit. */
static void fill(const hansa_sync_message *first, const message_entry *entry, bytes weights) {
    memset(weights.data, 1, weights.size);
    for (size_t i = 0; i < first->header.tensor_count; i++)
        if (!compare_text(first->entries[i].shown.name, entry->shown.name) &&
            first->entries[i].size == weights.size)
            assert_true(follow_changes(first, i, weights));
}

static void apply(const hansa_sync_message *message, const hansa_sync_message *first) {
    size_t count = message->header.tensor_count;
    hansa_text names[MOST_APPLIED];
    hansa_tensor tensors[MOST_APPLIED];
    const hansa_tensor *pointers[MOST_APPLIED];
    bytes copies[MOST_APPLIED];
    for (size_t i = 0; i < count; i++) {
        const message_entry *entry = &message->entries[i];
        copies[i] = (bytes){must_allocate(entry->size), entry->size};
        fill(first, entry, copies[i]);
        names[i] = entry->shown.name;
        tensors[i] = (hansa_tensor){sizeof *tensors,
                                    copy_of(copies[i].data, entry->size).data,
                                    entry->size,
                                    0,
                                    entry->shown.dtype,
                                    entry->shown.rank,
                                    .shape = entry->shown.shape};
        pointers[i] = &tensors[i];
    }
    hansa_sync_position position = {0};
    bool written = false;
    hansa_status status = hansa_sync_apply(NULL, message, names, pointers, count, &position, &written);
    assert_true(status == HANSA_OK ? position.run != 0 : !written && !position.run);
    for (size_t i = 0; i < count; i++) {
        bytes result = {tensors[i].data, tensors[i].size};
        assert_true(written || same_bytes(result, copies[i]));
        bool is_read = follow_changes(message, i, copies[i]);
        assert_true(!written || message->info.is_relative || (is_read && same_bytes(result, copies[i])));
        free(result.data);
        free(copies[i].data);
    }
}

static bool is_small(const hansa_sync_message *message) {
    size_t left = LARGEST_MODEL;
    for (size_t i = 0; i < message->header.tensor_count; left -= message->entries[i++].size)
        if (message->entries[i].size > left)
            return false;
    return message->header.tensor_count <= MOST_APPLIED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bytes golden;
    static hansa_sync_message *first;
    if (!first) {
        golden = golden_file("updates/values-0.snapshot");
        assert_ok(hansa_sync_open(golden.data, golden.size, &first));
    }
    bytes input =
        size < MESSAGE_HEADER_SIZE ? copy_of(data, size) : sealed((cursor){.next = data, .left = size});
    hansa_sync_message *message = NULL;
    hansa_status status = hansa_sync_open(input.data, input.size, &message);
    assert_true(status != HANSA_ERROR_OUT_OF_MEMORY && (status == HANSA_OK) == (message != NULL));
    if (message && is_small(message))
        apply(message, first);
    hansa_sync_close(message);
    free(input.data);
    return 0;
}
