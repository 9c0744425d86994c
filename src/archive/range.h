/* Restoring ranges of the original. */
#ifndef HANSA_ARCHIVE_RANGE_H
#define HANSA_ARCHIVE_RANGE_H

#include "archive/index.h"

/* A read that is carried out in several ranges, which between them cover it. */
typedef struct whole_read {
    uint64_t start, end; /* in the original */
    bool past_cache;     /* its output will not be read soon */
    bool is_in_passing;  /* it is part of one pass over the archive, and so must not make the cache grow */
} whole_read;

/* On the calling thread, for a range within the original. A chunk that is needed only in part comes from the
 * cache, or goes into it. `whole` is NULL if the range stands alone. */
hansa_status hansa_range_read(const hansa_archive *archive, uint64_t offset, uint8_t *out, size_t size,
                              const whole_read *whole);

/* Shows the original as a source that reads in that way, in passing. It passes hints on as ranges of stored
 * bytes. */
hansa_source hansa_original_source(const hansa_archive *archive);

/* Where the chunk that holds this byte of the original ends. */
uint64_t hansa_archive_chunk_end(const hansa_archive *archive, uint64_t offset);

#endif
