#include "sync/message.h"

#include "core/error.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

static const char magic[] = "\x89HANSAUP";

enum { MAGIC_SIZE = sizeof magic - 1, FORMAT_VERSION = 1 };
enum { NAME_SIZE_BYTES = 2, DTYPE_BYTES = 2 };

static bool can_be_sent(const dtype_info *type) {
    return type && type->kind != KIND_OPAQUE && type->bits % 8 == 0 && is_word_width(type->bits / 8);
}

static hansa_status check_type(const dtype_info *type) {
    if (can_be_sent(type))
        return HANSA_OK;
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "%s cannot be sent, since elements must be numbers of 1, 2, 4 or 8 bytes; view it as uint8",
                type->name);
}

hansa_status hansa_sync_import(hansa_text name, const hansa_tensor *tensor, tensor_view *view) {
    if (name.size && !name.data)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a tensor's name is NULL");
    if (name.size > LONGEST_SYNC_NAME)
        return FAIL(HANSA_ERROR_LIMIT, "a tensor's name has %zu bytes, and the limit is %d", name.size,
                    LONGEST_SYNC_NAME);
    hansa_status status = hansa_view_import(tensor, view);
    if (status == HANSA_OK)
        status = check_type(view->type);
    if (status == HANSA_OK)
        return status;
    return FAIL(status, "tensor '%s': %s", PRINTABLE(name), hansa_last_error());
}

hansa_status hansa_sync_append_label(buffer *out, hansa_text name, const tensor_view *view) {
    TRY(hansa_append_number(out, name.size, NAME_SIZE_BYTES));
    TRY(hansa_buffer_append(out, name.data, name.size));
    TRY(hansa_append_number(out, view->type->code, DTYPE_BYTES));
    TRY(hansa_append_number(out, (uint64_t)view->rank, 1));
    return hansa_buffer_append(out, view->shape, (size_t)view->rank * sizeof *view->shape);
}

hansa_text hansa_sync_name_in(tensor_label label) {
    return (hansa_text){(const char *)label.data + NAME_SIZE_BYTES, load_le(label.data, NAME_SIZE_BYTES)};
}

bool hansa_sync_labels_agree(tensor_label a, tensor_label b) {
    size_t a_start = NAME_SIZE_BYTES + hansa_sync_name_in(a).size;
    size_t b_start = NAME_SIZE_BYTES + hansa_sync_name_in(b).size;
    return a.size - a_start == b.size - b_start &&
           !memcmp(a.data + a_start, b.data + b_start, a.size - a_start);
}

uint64_t hansa_sync_span_term(uint64_t span_hash, size_t offset) {
    return hash_bytes(&span_hash, sizeof span_hash, offset);
}

uint64_t hansa_sync_tensor_term(tensor_label label, uint64_t tensor_hash) {
    return hash_bytes(label.data, label.size, tensor_hash);
}

void hansa_sync_write_header(const message_header *header, uint8_t *out) {
    memcpy(out, magic, MAGIC_SIZE);
    uint8_t *next = store_le(out + MAGIC_SIZE, header->size, 8);
    next = store_le(store_le(next, FORMAT_VERSION, 2), header->kind, 2);
    next = store_le(store_le(next, header->tensor_count, 4), header->after.run, 8);
    next = store_le(store_le(next, header->after.version, 8), header->first_version, 8);
    next = store_le(store_le(next, header->checksum_before, 8), header->after.checksum, 8);
    next = store_le(next, header->first_checksum, 8);
    next = store_le(store_le(next, header->table_size, 4), header->stored_table_size, 4);
    assert(next == out + MESSAGE_HEADER_SIZE);
    (void)next;
}

hansa_status hansa_sync_blame_message(hansa_status status) {
    if (status != HANSA_ERROR_CORRUPT)
        return status;
    return FAIL(status, "the update is malformed: %s; ask the sender for a snapshot", hansa_last_error());
}

/* Every format version keeps the magic, the size and the check where they are, so damage is told from news.
 */
static hansa_status check_envelope(const uint8_t *data, size_t size) {
    if (size && memcmp(data, magic, min_u64(size, MAGIC_SIZE)) != 0)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "this is not a weight update, or its first bytes are damaged; ask for it again");
    if (size < MESSAGE_HEADER_SIZE + MESSAGE_CHECK_SIZE)
        return FAIL(HANSA_ERROR_TRUNCATED, "the update is cut short, to %zu bytes; ask for it again", size);
    uint64_t stated = load_le(data + MAGIC_SIZE, 8);
    if (stated != size)
        return FAIL(stated > size ? HANSA_ERROR_TRUNCATED : HANSA_ERROR_CORRUPT,
                    "the update is %s: it has %zu bytes, and should have %" PRIu64 "; ask for it again",
                    stated > size ? "cut short" : "damaged", size, stated);
    size -= MESSAGE_CHECK_SIZE;
    if (hash_bytes(data, size, 0) != load_le(data + size, MESSAGE_CHECK_SIZE))
        return FAIL(HANSA_ERROR_CORRUPT,
                    "the update is damaged: its bytes do not match its checksum; ask for it again");
    return HANSA_OK;
}

static hansa_status read_header(cursor *from, message_header *header) {
    cursor_take(from, MAGIC_SIZE);
    header->size = cursor_number(from, 8);
    unsigned format = (unsigned)cursor_number(from, 2);
    unsigned kind = (unsigned)cursor_number(from, 2);
    if (format != FORMAT_VERSION || kind > KIND_STEPS)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the update has format %u and kind %u, which need a newer version of Hansa", format,
                    kind);
    header->kind = kind;
    header->tensor_count = cursor_number(from, 4);
    header->after.run = cursor_number(from, 8);
    header->after.version = cursor_number(from, 8);
    header->first_version = cursor_number(from, 8);
    header->checksum_before = cursor_number(from, 8);
    header->after.checksum = cursor_number(from, 8);
    header->first_checksum = cursor_number(from, 8);
    header->table_size = cursor_number(from, 4);
    header->stored_table_size = cursor_number(from, 4);
    enum { SHORTEST_ROW = NAME_SIZE_BYTES + DTYPE_BYTES + 1 + 4 };
    if (!header->after.run || header->after.version < header->first_version ||
        (header->after.version == header->first_version && kind != KIND_SNAPSHOT) || !header->tensor_count ||
        header->tensor_count > MOST_SYNC_TENSORS || header->table_size > LARGEST_SYNC_TABLE ||
        header->table_size < header->tensor_count * SHORTEST_ROW)
        return FAIL(HANSA_ERROR_CORRUPT, "its header is invalid");
    return HANSA_OK;
}

static hansa_status read_table(hansa_sync_message *message, cursor *from) {
    const message_header *header = &message->header;
    const uint8_t *frame = cursor_take(from, header->stored_table_size);
    if (!frame)
        return FAIL(HANSA_ERROR_CORRUPT, "its table does not fit in it");
    TRY(hansa_buffer_reserve(&message->table, header->table_size));
    /* Entries point into this, so it must not move. */
    TRY(hansa_buffer_reserve(&message->shapes, header->table_size));
    codec_workspace space = {0};
    hansa_status status =
        hansa_zstd_decode(&space, frame, header->stored_table_size, message->table.data, header->table_size);
    hansa_workspace_free(&space);
    return status;
}

static hansa_status read_label(hansa_sync_message *message, cursor *table, message_entry *entry) {
    const uint8_t *start = table->next;
    hansa_sync_tensor *shown = &entry->shown;
    shown->name.size = cursor_number(table, NAME_SIZE_BYTES);
    shown->name.data = (const char *)cursor_take(table, shown->name.size);
    shown->dtype = (hansa_dtype)cursor_number(table, DTYPE_BYTES);
    shown->rank = (int32_t)cursor_number(table, 1);
    size_t shape_size = (size_t)shown->rank * sizeof(int64_t);
    const uint8_t *shape = cursor_take(table, shape_size);
    if (table->overrun)
        return FAIL(HANSA_ERROR_CORRUPT, "its table is cut short");
    if (!can_be_sent(hansa_dtype_info(shown->dtype)))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the update has type %d, which needs a newer version of Hansa",
                    (int)shown->dtype);
    shown->shape = memcpy(message->shapes.data + message->shapes.size, shape, shape_size);
    message->shapes.size += shape_size;
    hansa_tensor tensor = {sizeof tensor, .dtype = shown->dtype, .rank = shown->rank, .shape = shown->shape};
    tensor_view view;
    if (hansa_view_import_shape(&tensor, &view) != HANSA_OK)
        return HANSA_ERROR_CORRUPT;
    entry->label = (tensor_label){start, (size_t)(table->next - start)};
    entry->width = view.element_bits / 8;
    entry->size = view.nbytes;
    return HANSA_OK;
}

/* The least that a piece's payload can be bounds what a reader allocates for it. */
static hansa_status read_pieces(hansa_sync_message *message, cursor *from, message_entry *entry) {
    bool is_snapshot = message->header.kind == KIND_SNAPSHOT;
    entry->first_piece = message->pieces.size / sizeof(message_piece);
    for (size_t i = 0; i < pieces_in(entry->size); i++) {
        size_t size = size_of_piece(entry->size, i);
        message_piece piece = {.count = (uint32_t)cursor_number(from, COUNT_BYTES)};
        piece.size = piece.count ? (uint32_t)cursor_number(from, COUNT_BYTES) : 0;
        piece.payload = cursor_take(from, piece.size);
        bool fits = is_snapshot ? piece.count == size / entry->width &&
                                      piece.size >= divide_up(size, SPAN_SIZE) * SPAN_HEADER_SIZE
                                : piece.count <= size / entry->width && piece.size >= piece.count / 8;
        if (from->overrun || !fits)
            return FAIL(HANSA_ERROR_CORRUPT, "a piece does not fit its tensor");
        entry->shown.changes += piece.count;
        TRY(hansa_buffer_append(&message->pieces, &piece, sizeof piece));
    }
    return HANSA_OK;
}

static hansa_status read_entry(hansa_sync_message *message, cursor *table, cursor *from, size_t index) {
    message_entry *entry = &message->entries[index];
    TRY(read_label(message, table, entry));
    if (index && compare_text(entry[-1].shown.name, entry->shown.name) >= 0)
        return FAIL(HANSA_ERROR_CORRUPT, "its names are not in order");
    size_t distance = cursor_number(table, 4);
    if (distance > index)
        return FAIL(HANSA_ERROR_CORRUPT, "a tensor repeats one that is not there");
    const message_entry *original = entry->original = entry - distance;
    if (!distance) {
        entry->hash_before = message->header.kind == KIND_SNAPSHOT ? 0 : (uint32_t)cursor_number(table, 4);
        return read_pieces(message, from, entry);
    }
    if (original->original != original || !hansa_sync_labels_agree(entry->label, original->label))
        return FAIL(HANSA_ERROR_CORRUPT, "a tensor repeats one that is not like it");
    entry->shown.changes = original->shown.changes;
    return HANSA_OK;
}

static hansa_status read_message(hansa_sync_message *message, cursor from) {
    const message_header *header = &message->header;
    TRY(read_header(&from, &message->header));
    TRY(read_table(message, &from));
    message->entries = calloc(header->tensor_count, sizeof *message->entries);
    if (!message->entries)
        return FAIL_MEMORY("the update's tensors");
    cursor table = {.next = message->table.data, .left = header->table_size};
    for (size_t i = 0; i < header->tensor_count; i++)
        TRY(read_entry(message, &table, &from, i));
    if (!cursor_is_spent(&table) || !cursor_is_spent(&from))
        return FAIL(HANSA_ERROR_CORRUPT, "its parts do not add up to its size");
    message->info = (hansa_sync_info){header->after, header->checksum_before, header->kind == KIND_SNAPSHOT,
                                      header->kind == KIND_STEPS, header->tensor_count};
    return HANSA_OK;
}

hansa_status hansa_sync_open(const void *data, size_t size, hansa_sync_message **message) {
    REQUIRE_POINTER(message);
    *message = NULL;
    if (size)
        REQUIRE_POINTER(data);
    TRY(check_envelope(data, size));
    hansa_sync_message *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY("an update");
    hansa_status status = read_message(opened, (cursor){.next = data, .left = size - MESSAGE_CHECK_SIZE});
    if (status == HANSA_OK)
        *message = opened;
    else
        hansa_sync_close(opened);
    return hansa_sync_blame_message(status);
}

void hansa_sync_close(hansa_sync_message *message) {
    if (!message)
        return;
    hansa_buffer_free(&message->table);
    hansa_buffer_free(&message->shapes);
    hansa_buffer_free(&message->pieces);
    free(message->entries);
    free(message);
}

const hansa_sync_info *hansa_sync_describe(const hansa_sync_message *message) {
    return message ? &message->info : NULL;
}

const hansa_sync_tensor *hansa_sync_tensor_at(const hansa_sync_message *message, size_t index) {
    return message && index < message->header.tensor_count ? &message->entries[index].shown : NULL;
}
