/* How much of the machine a job of some size should use. */
#ifndef HANSA_ARCHIVE_EFFORT_H
#define HANSA_ARCHIVE_EFFORT_H

#include "archive/container.h"
#include "io/source.h"

/* Each thread holds up to 3 MiB, and this many outrun any memory or disk. */
enum { MAX_ARCHIVE_THREADS = 32 };

/* A scale model serves this much of a tensor: enough rows to pay for the scales of the columns, and little
 * enough to hold. Each thread then needs about 15 MiB. */
enum { MODELLED_SPAN = 16 * CHUNK_SIZE, MAX_MODELLING_THREADS = 16 };

/* Waking a thread costs about as much as a chunk does, so each must have two to work on. */
static inline uint64_t threads_for_size(uint64_t size) {
    return min_u64(max_u64(size / (2 * (uint64_t)CHUNK_SIZE), 1), MAX_ARCHIVE_THREADS);
}

static inline uint64_t threads_for(const hansa_source *source) {
    return source_can_seek(source) ? threads_for_size(source->size) : MAX_ARCHIVE_THREADS;
}

#endif
