#include "archive/container.h"

#include "core/cursor.h"
#include "core/error.h"

#include <inttypes.h>

enum { FORMAT_VERSION = 1, MIN_CHUNK_SIZE_LOG = 12, MAX_CHUNK_SIZE_LOG = 20 };

/* A transfer in text mode would spoil the high first byte or the line ending. */
static const uint8_t magic[MAGIC_SIZE] = {0x89, 'H', 'A', 'N', 'S', 'A', '\r', '\n'};
static const uint8_t end_magic[MAGIC_SIZE] = {'H', 'A', 'N', 'S', 'A', 'E', 'N', 'D'};

bool hansa_is_archive(const uint8_t *start, size_t size) {
    return size >= MAGIC_SIZE && memcmp(start, magic, MAGIC_SIZE) == 0;
}

void hansa_write_archive_header(uint8_t out[ARCHIVE_HEADER_SIZE]) {
    memcpy(out, magic, MAGIC_SIZE);
    store_le(out + 8, FORMAT_VERSION, 2);
    store_le(out + 10, CHUNK_SIZE_LOG, 2);
    store_le(out + 12, hash_bytes(out, 12, 0), 4);
}

hansa_status hansa_read_archive_header(const uint8_t *bytes, size_t size, size_t *chunk_size) {
    if (!size)
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not a Hansa archive: it is empty");
    if (memcmp(bytes, magic, min_u64(size, MAGIC_SIZE)) != 0)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "this is not a Hansa archive, the kind of file that compressing makes");
    if (size < ARCHIVE_HEADER_SIZE)
        return FAIL(HANSA_ERROR_TRUNCATED, "the archive is cut short: it ends at byte %zu, in its header",
                    size);
    if (load_le(bytes + 12, 4) != (uint32_t)hash_bytes(bytes, 12, 0))
        return FAIL(HANSA_ERROR_CORRUPT, "the archive's header is damaged");
    unsigned version = (unsigned)load_le(bytes + 8, 2);
    unsigned size_log = (unsigned)load_le(bytes + 10, 2);
    if (version != FORMAT_VERSION)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the archive has format version %u, and Hansa %s reads version %d; install a later Hansa",
                    version, HANSA_VERSION, FORMAT_VERSION);
    if (size_log < MIN_CHUNK_SIZE_LOG || size_log > MAX_CHUNK_SIZE_LOG)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the archive has chunks of 2^%u bytes, and Hansa %s reads 2^%d to 2^%d", size_log,
                    HANSA_VERSION, MIN_CHUNK_SIZE_LOG, MAX_CHUNK_SIZE_LOG);
    *chunk_size = (size_t)1 << size_log;
    return HANSA_OK;
}

/* Seeding with the offset makes a sound record fail in any other place. */
static uint32_t record_check(const uint8_t *bytes, const record *header, const uint8_t *payload,
                             uint64_t content_offset) {
    uint8_t copy[RECORD_HEADER_SIZE];
    memcpy(copy, bytes, sizeof copy);
    store_le(copy + RECORD_CHECK_OFFSET, 0, 4);
    uint64_t fields = hash_bytes(copy, sizeof copy, content_offset);
    return (uint32_t)hash_bytes(payload + header->payload_size - header->tail_size, header->tail_size,
                                fields);
}

void hansa_write_record_header(const record *header, const uint8_t *payload, uint64_t content_offset,
                               uint8_t out[RECORD_HEADER_SIZE]) {
    out[0] = header->kind;
    store_le(out + 1, header->content_size, 3);
    out[4] = header->flags;
    store_le(out + 5, header->payload_size, 3);
    store_le(out + 12, header->tail_size, 4);
    store_le(out + 16, header->hash, 8);
    store_le(out + RECORD_CHECK_OFFSET, record_check(out, header, payload, content_offset), 4);
}

hansa_status hansa_check_record_sizes(const record *header, size_t chunk_size) {
    if (header->content_size > chunk_size || (header->content_size != 0) != record_is_chunk(header))
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: its sizes are invalid");
    return HANSA_OK;
}

hansa_status hansa_check_record_kind(const record *header) {
    static const char advice[] = "which Hansa " HANSA_VERSION " does not know; a later version may read it";
    if (record_is_chunk(header) && header->kind >= CODEC_COUNT)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "uses codec %u, %s", header->kind, advice);
    if (header->kind > RECORD_LOANS && header->kind < RECORD_FIRST_OPTIONAL)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "is of kind %u, %s", header->kind, advice);
    bool can_be_kept = record_is_chunk(header) && need_of(header->kind) != NEEDS_PRECEDENT;
    if (header->flags > (can_be_kept ? RECORD_KEPT : 0))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "has flags 0x%02x, %s", header->flags, advice);
    return HANSA_OK;
}

hansa_status hansa_read_record(const uint8_t bytes[RECORD_HEADER_SIZE], const uint8_t *payload,
                               uint64_t content_offset, record *header) {
    *header = read_record_fields(bytes);
    if (header->tail_size > header->payload_size ||
        load_le(bytes + RECORD_CHECK_OFFSET, 4) != record_check(bytes, header, payload, content_offset))
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: its header or tables do not match their checksum");
    TRY(hansa_check_record_kind(header));
    tail_rule rule = record_is_chunk(header) ? hansa_codec_info(header->kind)->tail : TAIL_ALL;
    if (!tail_suits(rule, header->tail_size, header->payload_size) ||
        (!record_is_chunk(header) && header->hash))
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: its fields do not suit its kind");
    return HANSA_OK;
}

hansa_status hansa_blame_record(hansa_status status, uint64_t stored_offset) {
    if (status == HANSA_OK)
        return HANSA_OK;
    return FAIL(status, "the record at byte %" PRIu64 " of the archive %s", stored_offset,
                hansa_last_error());
}

void hansa_tally_entry(record_tally *tally, const uint8_t entry[INDEX_ENTRY_SIZE]) {
    tally->count++;
    tally->content_size += read_index_entry(entry).content_size;
    tally->index_hash = hash_bytes(entry, INDEX_ENTRY_SIZE, tally->index_hash);
}

void hansa_write_end_record(const record_tally *tally, uint8_t out[RECORD_HEADER_SIZE]) {
    record end = {.kind = RECORD_END, .hash = tally->index_hash};
    hansa_write_record_header(&end, out, tally->content_size, out);
}

void hansa_write_footer(const record_tally *tally, uint8_t out[FOOTER_SIZE]) {
    store_le(out, tally->count, 8);
    store_le(out + 8, tally->index_hash, 8);
    memcpy(out + 16, end_magic, MAGIC_SIZE);
}

bool hansa_read_footer(const uint8_t footer[FOOTER_SIZE], uint64_t *record_count) {
    *record_count = load_le(footer, 8);
    return memcmp(footer + 16, end_magic, MAGIC_SIZE) == 0;
}

size_t hansa_write_tensor_payload(const tensor_view *view, uint8_t out[MAX_TENSOR_RECORD_PAYLOAD]) {
    uint8_t *end = store_le(out, view->type->code, 2);
    *end++ = view_is_unpacked(view) ? HANSA_TENSOR_UNPACKED : 0;
    *end++ = (uint8_t)view->rank;
    for (int axis = 0; axis < view->rank; axis++)
        end = store_le(end, (uint64_t)view->shape[axis], 8);
    return (size_t)(end - out);
}

hansa_status hansa_read_tensor_payload(const uint8_t *payload, size_t size, tensor_description *description) {
    cursor from = {.next = payload, .left = size};
    hansa_tensor *tensor = &description->tensor;
    *tensor = (hansa_tensor)HANSA_TENSOR_INIT;
    tensor->dtype = (hansa_dtype)cursor_number(&from, 2);
    tensor->flags = (uint32_t)cursor_number(&from, 1);
    tensor->rank = (int32_t)cursor_number(&from, 1);
    tensor->shape = description->shape;
    for (int axis = 0; axis < tensor->rank && axis < HANSA_MAX_RANK; axis++)
        description->shape[axis] = (int64_t)cursor_number(&from, 8);
    if (!cursor_is_spent(&from))
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: its size does not suit its rank");
    if (hansa_tensor_nbytes(tensor, &description->nbytes) != HANSA_OK)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "describes a tensor that Hansa %s cannot hold: %s",
                    HANSA_VERSION, hansa_last_error());
    return HANSA_OK;
}

hansa_status hansa_check_content_size(const tensor_description *description, uint64_t content_size) {
    if (description->tensor.struct_size && description->nbytes != content_size)
        return FAIL(HANSA_ERROR_CORRUPT,
                    "the archive is damaged: it holds %" PRIu64 " bytes for a tensor of %zu", content_size,
                    description->nbytes);
    return HANSA_OK;
}

size_t hansa_write_base_note(const hansa_base_info *info, uint8_t out[MAX_BASE_NOTE_PAYLOAD]) {
    size_t name_size = strlen(info->name);
    uint8_t *name =
        store_le(store_le(store_le(out, info->fingerprint, 8), info->tensor_count, 8), info->size, 8);
    memcpy(name, info->name, name_size);
    return (size_t)(name - out) + name_size;
}

hansa_status hansa_read_base_note(const uint8_t *payload, size_t size, base_note *note) {
    cursor from = {.next = payload, .left = size};
    *note = (base_note){.info.name = note->name};
    note->info.fingerprint = cursor_number(&from, 8);
    note->info.tensor_count = cursor_number(&from, 8);
    note->info.size = cursor_number(&from, 8);
    if (from.overrun || from.left > LONGEST_BASE_NAME)
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: its size does not suit a note of a base");
    memcpy(note->name, from.next, from.left);
    return HANSA_OK;
}
