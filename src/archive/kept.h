/* The records that a reader in one pass must find again, because later duplicates repeat them. In a source
 * that can seek they stay where they are. From a pipe they go to a temporary file. */
#ifndef HANSA_ARCHIVE_KEPT_H
#define HANSA_ARCHIVE_KEPT_H

#include "archive/container.h"
#include "io/source.h"

/* A whole record, not yet checked. */
typedef struct held_record {
    buffer bytes;
    record_place place; /* its stored offset is 0 if there is none */
} held_record;

/* Zero all but `source` to begin. */
typedef struct kept_records {
    const hansa_source *source;
    buffer list;
    hansa_sink *spool_sink;
    hansa_source *spool;
    int spool_fd;
    uint64_t last_model;      /* the stored offset of the last model that was kept */
    uint64_t last_model_spot; /* and where it lies now */
} kept_records;

/* `payload` need be at hand only for a pipe. `model` is NULL if the chunk needs none. */
hansa_status hansa_keep_record(kept_records *kept, const uint8_t header[RECORD_HEADER_SIZE],
                               const uint8_t *payload, record_place place, const held_record *model);

/* Leaves `chunk` with no place if none was kept at this offset of the original. `model` is read only if the
 * chunk needs another than it holds. */
hansa_status hansa_recall_record(const kept_records *kept, uint64_t content_offset, held_record *chunk,
                                 held_record *model);

void hansa_kept_records_free(kept_records *kept);

#endif
