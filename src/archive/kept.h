/* The table that one pass builds in place of the index. It has only the records that later chunks can refer
 * to: the kept chunks, their scale models, and the latest scale model.
 *
 * In a source that can seek they stay where they are. From a pipe they go to a temporary file, except that
 * the latest scale model waits in memory until a chunk is kept. So only duplicates ever need that file. */
#ifndef HANSA_ARCHIVE_KEPT_H
#define HANSA_ARCHIVE_KEPT_H

#include "archive/table.h"

typedef struct kept_records {
    record_table table;
    buffer entries, places, spots, scale_models;

    hansa_source spool; /* the file's bytes, and then those that wait */
    int fd;
    hansa_sink *file_sink;
    hansa_source *file;
    buffer waiting;
} kept_records;

/* The struct must then stay where it is. */
void hansa_kept_records_begin(kept_records *kept, const hansa_source *archive);

/* For a kept chunk or a scale model. `payload` need be at hand only for a pipe. After a failure, the records
 * can only be freed. */
hansa_status hansa_keep_record(kept_records *kept, const uint8_t header[RECORD_HEADER_SIZE],
                               const uint8_t *payload, record_place place);

void hansa_kept_records_free(kept_records *kept);

#endif
