/* Restoring any range of the original. */
#include "archive/index.h"

#include "archive/effort.h"
#include "core/error.h"
#include "runtime/pipeline.h"

typedef struct range_job {
    const hansa_archive *archive;
    uint64_t start;
    uint64_t end;
    uint8_t *out;
    size_t next_record;
    size_t last_record;
} range_job;

typedef struct range_worker {
    codec_workspace space;
    buffer input;
    buffer output;
    size_t record;
} range_worker;

static hansa_status claim_record(void *shared, void *own, bool *finished) {
    range_job *job = shared;
    range_worker *worker = own;
    worker->record = job->next_record++;
    *finished = worker->record > job->last_record;
    return HANSA_OK;
}

static hansa_status decode_record(void *shared, void *own) {
    const range_job *job = shared;
    range_worker *worker = own;
    record header;
    const uint8_t *payload = NULL;
    TRY(hansa_archive_load_record(job->archive, worker->record, &worker->input, &header, &payload));
    if (!record_is_chunk(&header))
        return HANSA_OK;

    record_place place = job->archive->places[worker->record];
    uint64_t start = max_u64(place.content_offset, job->start);
    size_t size = min_u64(place.content_offset + header.content_size, job->end) - start;
    uint8_t *out = job->out + (start - job->start);
    bool whole = size == header.content_size;
    if (!whole)
        TRY(hansa_buffer_reserve(&worker->output, header.content_size));
    TRY(hansa_blame_record(hansa_decode_record(&worker->space, &header, payload,
                                               whole ? out : worker->output.data,
                                               whole && outgrows_cache(job->end - job->start)),
                           place.stored_offset));
    if (!whole)
        memcpy(out, worker->output.data + (start - place.content_offset), size);
    return HANSA_OK;
}

static void release_worker(void *own) {
    range_worker *worker = own;
    hansa_workspace_free(&worker->space);
    hansa_buffer_free(&worker->input);
    hansa_buffer_free(&worker->output);
}

hansa_status hansa_archive_read(hansa_context *context, const hansa_archive *archive, uint64_t offset,
                                void *out, size_t size) {
    static const pipeline_stages stages = {sizeof(range_worker), claim_record, decode_record, NULL, NULL,
                                           release_worker};
    TRY(hansa_archive_check_range(archive, offset, size));
    if (!size)
        return HANSA_OK;
    REQUIRE_POINTER(out);
    range_job job = {.archive = archive,
                     .start = offset,
                     .end = offset + size,
                     .out = out,
                     .next_record = hansa_archive_find(archive, offset),
                     .last_record = hansa_archive_find(archive, offset + size - 1)};
    return hansa_pipeline_run(context, threads_for_size(size), &stages, &job);
}
