/* Restoring ranges of the original on one thread. */
#ifndef HANSA_ARCHIVE_RANGE_H
#define HANSA_ARCHIVE_RANGE_H

#include "archive/index.h"

/* Zero it to begin. It keeps the last chunk that was needed only in part, since the next range may lie there
 * too. */
typedef struct range_reader {
    record_decoder decoder;
    const hansa_archive *archive; /* the one that it read last */
    buffer model;
    buffer input;
    buffer chunk;
    uint64_t chunk_end; /* in the original; 0 if none is kept */
} range_reader;

/* The range lies within the original. */
hansa_status hansa_range_read(range_reader *reader, const hansa_archive *archive, uint64_t offset,
                              uint8_t *out, size_t size, bool past_cache);

void hansa_range_reader_free(range_reader *reader);

/* Where the chunk that holds this byte of the original ends. */
uint64_t hansa_archive_chunk_end(const hansa_archive *archive, uint64_t offset);

#endif
