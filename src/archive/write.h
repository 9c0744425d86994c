/* Writing an archive in steps, for callers that do not have all of the original at once. */
#ifndef HANSA_ARCHIVE_WRITE_H
#define HANSA_ARCHIVE_WRITE_H

#include "archive/effort.h"
#include "archive/stream.h"
#include "io/batch.h"

typedef struct archive_writer {
    hansa_context *context;
    const archive_plan *plan;
    const hansa_compress_options *options;
    size_t most_threads;
    struct write_worker *workers[MAX_ARCHIVE_THREADS]; /* which keep their memory from step to step */

    size_t range;         /* the first that has not been passed */
    size_t batched_range; /* the first whose base has not been offered to the batch */
    read_batch base_batch;

    hansa_sink *sink;
    uint64_t sink_start;
    record_tally tally;
    buffer index;
} archive_writer;

/* Writes the opening. The arguments must outlive the writer. Free it whatever the result. */
hansa_status hansa_archive_begin(hansa_context *context, const archive_plan *plan, hansa_sink *sink,
                                 const hansa_compress_options *options, archive_writer *writer);

/* Writes the next bytes of the original. Unless they are the last, the reader must be able to seek, and what
 * does not fill a span is left in it, to be given again. So the archive does not depend on the steps. */
hansa_status hansa_archive_continue(archive_writer *writer, source_reader *reader, bool is_last);

/* A step of this size has work for every thread, and is never left whole. */
size_t hansa_archive_step_size(const archive_writer *writer);

/* Writes the closing, without which the rest is no archive. */
hansa_status hansa_archive_end(archive_writer *writer);

/* It may also be zeroed. */
void hansa_archive_writer_free(archive_writer *writer);

#endif
