#include "archive/kept.h"

#include "core/error.h"
#include "io/file.h"
#include "io/sink.h"

static hansa_status read_spool(const hansa_source *spool, uint64_t offset, uint8_t *out, size_t size) {
    const kept_records *kept = spool->user;
    uint64_t file_size = hansa_sink_size(kept->file_sink);
    if (offset < file_size)
        return hansa_source_read(kept->file, offset, out, size);
    memcpy(out, kept->waiting.data + (offset - file_size), size);
    return HANSA_OK;
}

void hansa_kept_records_begin(kept_records *kept, const hansa_source *archive) {
    *kept = (kept_records){.spool = {.read_at = read_spool, .user = kept}, .fd = NO_FILE};
    kept->table.source = source_can_seek(archive) ? archive : &kept->spool;
}

static hansa_status write_out_waiting(kept_records *kept) {
    if (!kept->file) {
        int fd = NO_FILE;
        TRY(hansa_temporary_file(&fd));
        kept->fd = fd;
        TRY(hansa_sink_from_fd(fd, &kept->file_sink));
        TRY(hansa_source_from_fd(fd, &kept->file));
    }
    TRY(hansa_sink_write(kept->file_sink, kept->waiting.data, kept->waiting.size));
    kept->waiting.size = 0;
    return HANSA_OK;
}

static hansa_status spool_record(kept_records *kept, const uint8_t *header, const uint8_t *payload) {
    uint64_t spot = hansa_sink_size(kept->file_sink) + kept->waiting.size;
    size_t payload_size = read_index_entry(header).payload_size;
    kept->spool.size = spot + RECORD_HEADER_SIZE + payload_size;
    TRY(hansa_buffer_append(&kept->spots, &spot, sizeof spot));
    TRY(hansa_buffer_append(&kept->waiting, header, RECORD_HEADER_SIZE));
    if (*header == RECORD_SCALE_MODEL)
        return hansa_buffer_append(&kept->waiting, payload, payload_size);
    hansa_status status = write_out_waiting(kept);
    if (status == HANSA_OK)
        status = hansa_sink_write(kept->file_sink, payload, payload_size);
    return status == HANSA_OK
               ? HANSA_OK
               : FAIL(status,
                      "this archive repeats tensors, so reading it from a pipe needs a temporary file: %s",
                      hansa_last_error());
}

/* No kept chunk follows it, so nothing can need it once another has come. */
static void drop_last_scale_model(kept_records *kept) {
    kept->table.count--;
    kept->entries.size -= INDEX_ENTRY_SIZE;
    kept->places.size -= sizeof(record_place);
    kept->spots.size -= kept->spots.size ? sizeof(uint64_t) : 0;
    kept->scale_models.size -= sizeof(size_t);
    kept->waiting.size = 0;
}

hansa_status hansa_keep_record(kept_records *kept, const uint8_t header[RECORD_HEADER_SIZE],
                               const uint8_t *payload, record_place place) {
    record_table *table = &kept->table;
    if (*header == RECORD_SCALE_MODEL) {
        if (table->count && *table_entry(table, table->count - 1) == RECORD_SCALE_MODEL)
            drop_last_scale_model(kept);
        TRY(hansa_buffer_append(&kept->scale_models, &table->count, sizeof table->count));
    }
    TRY(hansa_buffer_append(&kept->entries, header, INDEX_ENTRY_SIZE));
    TRY(hansa_buffer_append(&kept->places, &place, sizeof place));
    if (table->source == &kept->spool)
        TRY(spool_record(kept, header, payload));
    *table = (record_table){.source = table->source,
                            .count = table->count + 1,
                            .entries = kept->entries.data,
                            .places = (const record_place *)kept->places.data,
                            .spots = (const uint64_t *)kept->spots.data,
                            .scale_models = (const size_t *)kept->scale_models.data,
                            .scale_model_count = kept->scale_models.size / sizeof(size_t)};
    return HANSA_OK;
}

void hansa_kept_records_free(kept_records *kept) {
    hansa_sink_close(kept->file_sink);
    hansa_source_close(kept->file);
    if (kept->fd != NO_FILE)
        hansa_os->close(kept->fd);
    buffer *const all[] = {&kept->entries, &kept->places, &kept->spots, &kept->scale_models, &kept->waiting};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        hansa_buffer_free(all[i]);
}
