#include "archive/index.h"

#include "archive/cache.h"
#include "archive/lenders.h"
#include "archive/range.h"
#include "archive/share_records.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SMALLEST_ARCHIVE = ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE + FOOTER_SIZE };

static hansa_status damaged_index(void) {
    return FAIL(HANSA_ERROR_CORRUPT, "the archive's index is damaged");
}

static hansa_status read_footer(hansa_archive *archive, buffer *room, uint8_t footer[FOOTER_SIZE]) {
    uint64_t size = archive->records.source->size;
    const uint8_t *bytes = NULL;
    uint64_t count = 0;
    if (size >= SMALLEST_ARCHIVE)
        TRY(hansa_source_view(archive->records.source, size - FOOTER_SIZE, FOOTER_SIZE, room, &bytes));
    if (!bytes || !hansa_read_footer(bytes, &count))
        return FAIL(HANSA_ERROR_TRUNCATED,
                    "the archive is cut short or its end is damaged, as after an unfinished copy or "
                    "download: its %" PRIu64 " bytes end in no footer",
                    size);
    if (count > (size - SMALLEST_ARCHIVE) / (RECORD_HEADER_SIZE + INDEX_ENTRY_SIZE))
        return damaged_index();
    archive->records.count = count;
    memcpy(footer, bytes, FOOTER_SIZE);
    return HANSA_OK;
}

static hansa_status read_index(hansa_archive *archive, buffer *room) {
    uint8_t footer[FOOTER_SIZE];
    TRY(read_footer(archive, room, footer));
    size_t index_size = archive->records.count * INDEX_ENTRY_SIZE;
    uint64_t index_offset = archive->records.source->size - FOOTER_SIZE - index_size;
    TRY(hansa_source_view(archive->records.source, index_offset, index_size, &archive->index_room,
                          &archive->records.entries));
    const uint8_t *index = archive->records.entries;
    record_place *places = calloc(archive->records.count + 1, sizeof *places);
    archive->records.places = places;
    if (!places)
        return FAIL_MEMORY("the archive's index");

    record_tally tally = {0};
    uint64_t stored_offset = ARCHIVE_HEADER_SIZE;
    for (size_t i = 0; i < archive->records.count; i++) {
        places[i] = (record_place){stored_offset, tally.content_size};
        hansa_tally_entry(&tally, index + i * INDEX_ENTRY_SIZE);
        stored_offset += RECORD_HEADER_SIZE + read_index_entry(index + i * INDEX_ENTRY_SIZE).payload_size;
    }
    places[archive->records.count] = (record_place){stored_offset, tally.content_size};
    archive->index_hash = tally.index_hash;
    uint8_t expected[FOOTER_SIZE];
    hansa_write_footer(&tally, expected);
    if (memcmp(expected, footer, FOOTER_SIZE) != 0 || stored_offset + RECORD_HEADER_SIZE != index_offset)
        return damaged_index();

    for (size_t i = 0; i < archive->records.count; i++) {
        record entry = read_index_entry(index + i * INDEX_ENTRY_SIZE);
        TRY(hansa_blame_record(hansa_check_record_sizes(&entry, archive->chunk_size),
                               places[i].stored_offset));
        TRY(hansa_blame_record(hansa_check_record_kind(&entry), places[i].stored_offset));
        if (entry.kind == RECORD_END || (entry.kind == RECORD_TENSOR && i > 0) ||
            (entry.kind == RECORD_LOANS && places[i].content_offset))
            return damaged_index();
        archive->is_delta |= need_of(entry.kind) == NEEDS_BASE;
        archive->records.scale_model_count += entry.kind == RECORD_SCALE_MODEL;
    }
    return HANSA_OK;
}

static hansa_status list_scale_models(hansa_archive *archive) {
    size_t *next = malloc((archive->records.scale_model_count + 1) * sizeof *next);
    archive->records.scale_models = next;
    if (!next)
        return FAIL_MEMORY("the archive's index");
    for (size_t i = 0; i < archive->records.count; i++)
        if (*table_entry(&archive->records, i) == RECORD_SCALE_MODEL)
            *next++ = i;
    return HANSA_OK;
}

hansa_status hansa_archive_check_other_records(const hansa_archive *archive) {
    record_place end = archive->records.places[archive->records.count];
    uint8_t stored[RECORD_HEADER_SIZE];
    uint8_t expected[RECORD_HEADER_SIZE];
    TRY(hansa_source_read(archive->records.source, end.stored_offset, stored, sizeof stored));
    hansa_write_end_record(&(record_tally){archive->records.count, end.content_offset, archive->index_hash},
                           expected);
    if (memcmp(stored, expected, sizeof stored) != 0)
        return hansa_blame_record(FAIL(HANSA_ERROR_CORRUPT, "is damaged: it does not match the index"),
                                  end.stored_offset);
    buffer room = {0};
    checked_record other;
    hansa_status status = HANSA_OK;
    for (size_t i = 0; i < archive->records.count && status == HANSA_OK; i++)
        if (*table_entry(&archive->records, i) >= RECORD_TENSOR)
            status = hansa_table_load(&archive->records, i, &room, &other);
    hansa_buffer_free(&room);
    return status;
}

static hansa_status read_description(hansa_archive *archive, buffer *room) {
    if (!archive->records.count || *table_entry(&archive->records, 0) != RECORD_TENSOR)
        return HANSA_OK;
    checked_record first = {0};
    TRY(hansa_table_load(&archive->records, 0, room, &first));
    TRY(hansa_blame_record(
        hansa_read_tensor_payload(first.payload, first.header.payload_size, &archive->description),
        ARCHIVE_HEADER_SIZE));
    return hansa_check_content_size(&archive->description, hansa_archive_size(archive));
}

static hansa_status read_borrowing(hansa_archive *archive, buffer *room) {
    const record_table *table = &archive->records;
    for (size_t i = 0; i < table->count && !table->places[i + 1].content_offset; i++) {
        checked_record stored = {0};
        if (!tells_of_sharing(*table_entry(table, i)))
            continue;
        TRY(hansa_table_load(table, i, room, &stored));
        TRY(hansa_read_share_record(&stored, &archive->borrowed));
    }
    return hansa_find_lenders(&archive->borrowed, table->source);
}

static hansa_status read_base_note(hansa_archive *archive, buffer *room) {
    size_t number = hansa_archive_tensor(archive) != NULL;
    archive->note.info.name = archive->note.name;
    if (!archive->is_delta)
        return HANSA_OK;
    if (*table_entry(&archive->records, number) != RECORD_BASE_NOTE) {
        archive->is_delta = !lender_count(&archive->borrowed);
        return HANSA_OK;
    }
    checked_record note = {0};
    TRY(hansa_table_load(&archive->records, number, room, &note));
    return hansa_blame_record(hansa_read_base_note(note.payload, note.header.payload_size, &archive->note),
                              note.place.stored_offset);
}

static hansa_status load(hansa_archive *archive, buffer *room) {
    size_t size = min_u64(archive->records.source->size, ARCHIVE_HEADER_SIZE);
    const uint8_t *header = NULL;
    TRY(hansa_source_view(archive->records.source, 0, size, room, &header));
    TRY(hansa_read_archive_header(header, size, &archive->chunk_size));
    TRY(read_index(archive, room));
    TRY(list_scale_models(archive));
    archive->original = hansa_original_source(archive);
    TRY(read_description(archive, room));
    TRY(read_borrowing(archive, room));
    return read_base_note(archive, room);
}

hansa_status hansa_archive_open(hansa_source *source, hansa_archive **archive) {
    REQUIRE_POINTER(archive);
    *archive = NULL;
    REQUIRE_POINTER(source);
    if (!source_can_seek(source))
        return FAIL(
            HANSA_ERROR_INVALID_ARGUMENT,
            "random access needs a source that can seek, not a pipe; save the archive to a file first");
    hansa_archive *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY("an archive");
    opened->records.source = source;
    buffer room = {0};
    hansa_status status = load(opened, &room);
    hansa_buffer_free(&room);
    if (status == HANSA_OK)
        *archive = opened;
    else
        hansa_archive_close(opened);
    return status;
}

void hansa_archive_close(hansa_archive *archive) {
    if (archive) {
        hansa_cache_forget(archive);
        hansa_borrowing_free(&archive->borrowed);
        hansa_buffer_free(&archive->index_room);
        free((void *)archive->records.places);
        free((void *)archive->records.scale_models);
    }
    free(archive);
}

uint64_t hansa_archive_size(const hansa_archive *archive) {
    return archive ? archive->records.places[archive->records.count].content_offset : 0;
}

const hansa_tensor *hansa_archive_tensor(const hansa_archive *archive) {
    return archive && archive->description.tensor.struct_size ? &archive->description.tensor : NULL;
}

const hansa_base_info *hansa_archive_needed_base(const hansa_archive *archive) {
    return archive && archive->is_delta ? &archive->note.info : NULL;
}

hansa_status hansa_archive_set_base(hansa_archive *archive, const hansa_base *base) {
    REQUIRE_POINTER(archive);
    if (archive->is_delta)
        hansa_cache_forget(archive);
    archive->base = base;
    hansa_status status = hansa_open_lenders(&archive->borrowed, base);
    return archive->is_delta && !base ? hansa_refuse_base(&archive->note.info, NULL, NULL) : status;
}

hansa_status hansa_archive_check_range(const hansa_archive *archive, uint64_t offset, uint64_t size) {
    REQUIRE_POINTER(archive);
    uint64_t whole = hansa_archive_size(archive);
    if (offset > whole || size > whole - offset)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%" PRIu64 " bytes from byte %" PRIu64
                    " pass the end of the original, which has %" PRIu64,
                    size, offset, whole);
    return HANSA_OK;
}

bool hansa_archive_refers(const hansa_archive *archive, uint64_t offset, uint64_t size) {
    const record_table *table = &archive->records;
    for (size_t i = hansa_table_find(table, offset);
         i < table->count && table->places[i].content_offset < offset + size; i++)
        if (need_of(*table_entry(table, i)) == NEEDS_BASE)
            return true;
    return false;
}

static hansa_status chunk_gives(const record_table *table, size_t number, uint64_t offset, base_match match,
                                buffer *room, bool *gives) {
    checked_record chunk;
    TRY(hansa_table_load(table, number, room, &chunk));
    size_t size = chunk.header.content_size;
    for (size_t i = 0; i < match.count && !*gives; i++) {
        const uint8_t *bytes = NULL;
        if (offset + size > match.parts[i].size)
            continue;
        TRY(hansa_base_view(&match.parts[i], offset, size, room, &bytes));
        *gives = hash_bytes(bytes, size, 0) == chunk.header.hash;
    }
    return HANSA_OK;
}

/* The others can equal the very base that the archive was made from. */
static bool holds_own_values(uint8_t kind) {
    return kind < CODEC_COUNT && kind != CODEC_UNCHANGED && kind != CODEC_DUPLICATE && kind != CODEC_CONSTANT;
}

hansa_status hansa_delta_gives(const hansa_archive *archive, uint64_t offset, uint64_t size, base_match match,
                               bool *gives) {
    const record_table *table = &archive->records;
    *gives = false;
    for (size_t i = match.count && size ? hansa_table_find(table, offset) : table->count;
         i < table->count && table->places[i + 1].content_offset <= offset + size; i++) {
        uint64_t start = table->places[i].content_offset;
        if (start < offset || !holds_own_values(*table_entry(table, i)))
            continue;
        buffer room = {0};
        hansa_status status = chunk_gives(table, i, start - offset, match, &room, gives);
        hansa_buffer_free(&room);
        return status;
    }
    return HANSA_OK;
}

hansa_status hansa_base_lacks_wide(const hansa_archive *archive, const hansa_base *base, bool *lacks) {
    const record_table *table = &archive->records;
    size_t number = 0;
    while (number < table->count && *table_entry(table, number) != CODEC_NARROWED)
        number++;
    *lacks = false;
    if (number == table->count)
        return HANSA_OK;
    buffer room = {0};
    checked_record chunk;
    base_match match = {0};
    hansa_status status = hansa_table_load(table, number, &room, &chunk);
    if (status == HANSA_OK && chunk.header.payload_size >= 16)
        status = hansa_base_resolve(base, load_le(chunk.payload, 8), &match);
    *lacks = !match.count;
    hansa_buffer_free(&room);
    return status;
}

/* The stored offset that corresponds to `offset`, within the chunk that holds `byte`. */
static uint64_t stored_position(const hansa_archive *archive, uint64_t byte, uint64_t offset) {
    const record_place *place = &archive->records.places[hansa_table_find(&archive->records, byte)];
    uint64_t stored = place[1].stored_offset - place->stored_offset;
    uint64_t content = place[1].content_offset - place->content_offset;
    return place->stored_offset + stored * (offset - place->content_offset) / content;
}

hansa_status hansa_archive_stored_size(const hansa_archive *archive, uint64_t offset, uint64_t size,
                                       uint64_t *stored_size) {
    REQUIRE_POINTER(stored_size);
    TRY(hansa_archive_check_range(archive, offset, size));
    *stored_size = size ? stored_position(archive, offset + size - 1, offset + size) -
                              stored_position(archive, offset, offset)
                        : 0;
    return HANSA_OK;
}
