#include "archive/kept.h"

#include "core/error.h"
#include "io/file.h"
#include "io/sink.h"

#include <stdlib.h>

typedef struct kept_record {
    record_place place;
    uint64_t spot; /* in the source or the spool */
    size_t size;
} kept_record;

typedef struct kept_chunk {
    kept_record chunk;
    kept_record model;
} kept_chunk;

static hansa_status blame_spool(hansa_status status) {
    if (status == HANSA_OK)
        return HANSA_OK;
    return FAIL(status, "duplicates from a pipe must be kept: %s", hansa_last_error());
}

static hansa_status open_spool(kept_records *kept) {
    int fd = NO_FILE;
    TRY(hansa_temporary_file(&fd));
    hansa_status status = hansa_sink_from_fd(fd, &kept->spool_sink);
    if (status != HANSA_OK) {
        hansa_os->close(fd);
        return status;
    }
    kept->spool_fd = fd;
    return hansa_source_from_fd(fd, &kept->spool);
}

static hansa_status spool_record(kept_records *kept, const uint8_t *header, const uint8_t *payload,
                                 kept_record *entry) {
    if (!kept->spool)
        TRY(open_spool(kept));
    entry->spot = kept->spool_sink->size;
    TRY(hansa_sink_write(kept->spool_sink, header, RECORD_HEADER_SIZE));
    return hansa_sink_write(kept->spool_sink, payload, entry->size - RECORD_HEADER_SIZE);
}

hansa_status hansa_keep_record(kept_records *kept, const uint8_t header[RECORD_HEADER_SIZE],
                               const uint8_t *payload, record_place place, const held_record *model) {
    kept_chunk entry = {
        .chunk = {place, place.stored_offset, RECORD_HEADER_SIZE + read_index_entry(header).payload_size}};
    if (model)
        entry.model = (kept_record){model->place, model->place.stored_offset, model->bytes.size};
    if (!source_can_seek(kept->source)) {
        TRY(blame_spool(spool_record(kept, header, payload, &entry.chunk)));
        if (model && model->place.stored_offset != kept->last_model) {
            TRY(blame_spool(
                spool_record(kept, model->bytes.data, model->bytes.data + RECORD_HEADER_SIZE, &entry.model)));
            kept->last_model = model->place.stored_offset;
            kept->last_model_spot = entry.model.spot;
        }
        entry.model.spot = kept->last_model_spot;
    }
    return hansa_buffer_append(&kept->list, &entry, sizeof entry);
}

static int compare_offsets(const void *wanted, const void *entry) {
    return compare_u64(*(const uint64_t *)wanted, ((const kept_chunk *)entry)->chunk.place.content_offset);
}

static hansa_status read_back(const kept_records *kept, const kept_record *entry, held_record *held) {
    held->place.stored_offset = 0;
    TRY(hansa_buffer_reserve(&held->bytes, entry->size));
    TRY(hansa_source_read(kept->spool ? kept->spool : kept->source, entry->spot, held->bytes.data,
                          entry->size));
    if (RECORD_HEADER_SIZE + read_index_entry(held->bytes.data).payload_size != entry->size)
        return FAIL_CHANGED_INPUT("the archive changed while it was being read");
    held->bytes.size = entry->size;
    held->place = entry->place;
    return HANSA_OK;
}

hansa_status hansa_recall_record(const kept_records *kept, uint64_t content_offset, held_record *chunk,
                                 held_record *model) {
    size_t count = kept->list.size / sizeof(kept_chunk);
    const kept_chunk *entry =
        count ? bsearch(&content_offset, kept->list.data, count, sizeof *entry, compare_offsets) : NULL;
    chunk->place.stored_offset = 0;
    if (!entry)
        return HANSA_OK;
    if (!entry->model.size)
        model->place.stored_offset = 0;
    else if (model->place.stored_offset != entry->model.place.stored_offset)
        TRY(read_back(kept, &entry->model, model));
    return read_back(kept, &entry->chunk, chunk);
}

void hansa_kept_records_free(kept_records *kept) {
    if (kept->spool_sink)
        hansa_os->close(kept->spool_fd);
    hansa_sink_close(kept->spool_sink);
    hansa_source_close(kept->spool);
    hansa_buffer_free(&kept->list);
}
