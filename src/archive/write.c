#include "archive/stream.h"

#include "archive/effort.h"
#include "archive/format.h"
#include "core/error.h"
#include "runtime/pipeline.h"
#include "simd/fence.h"

#include <inttypes.h>

typedef struct write_job {
    source_reader *reader;
    const archive_plan *plan;
    const hansa_compress_options *options;
    size_t range; /* the first that has not been passed */
    size_t threads;

    hansa_sink *sink;
    uint64_t sink_start;
    record_tally tally;
    buffer index;
} write_job;

typedef struct write_worker {
    codec_workspace space;
    buffer input;
    buffer output;
    source_span span;
    hansa_dtype dtype;
    coded_chunk chunk;
    uint8_t header[RECORD_HEADER_SIZE];
    uint8_t *place; /* in a memory sink, for the payload */
} write_worker;

/* Chunks start afresh at each range, so that they hold whole elements of one type. */
static hansa_status claim_chunk(void *shared, void *own, bool *finished) {
    write_job *job = shared;
    write_worker *worker = own;
    const typed_range *ranges = job->plan->ranges;
    uint64_t position = job->reader->position;
    while (job->range < job->plan->range_count &&
           ranges[job->range].offset + ranges[job->range].size <= position)
        job->range++;
    uint64_t boundary = UINT64_MAX;
    worker->dtype = HANSA_UNDEFINED;
    if (job->range < job->plan->range_count) {
        const typed_range *range = &ranges[job->range];
        bool inside = range->offset <= position;
        boundary = range->offset + (inside ? range->size : 0);
        worker->dtype = inside ? range->dtype : HANSA_UNDEFINED;
    }
    TRY(hansa_reader_take(job->reader, min_u64(CHUNK_SIZE, boundary - position), &worker->input,
                          &worker->span));
    *finished = !worker->span.size;
    return HANSA_OK;
}

/* A lone thread knows where its payload will go, and saves a copy by coding it there. */
static hansa_status find_room(const write_job *job, write_worker *worker, uint8_t **room) {
    const hansa_sink *sink = job->sink;
    size_t size = worker->span.size + PAYLOAD_SLACK;
    if (job->threads == 1 && !sink->write && sink->capacity - sink->size >= RECORD_HEADER_SIZE + size) {
        *room = sink->memory + sink->size + RECORD_HEADER_SIZE;
        return HANSA_OK;
    }
    TRY(hansa_buffer_reserve(&worker->output, size));
    *room = worker->output.data;
    return HANSA_OK;
}

static hansa_status encode_chunk(void *shared, void *own) {
    const write_job *job = shared;
    write_worker *worker = own;
    source_span *span = &worker->span;
    coded_chunk *chunk = &worker->chunk;
    TRY(hansa_reader_fetch(job->reader, &worker->input, span));
    uint8_t *room = NULL;
    TRY(find_room(job, worker, &room));
    TRY(hansa_chunk_encode(&worker->space, span->data, span->size, worker->dtype, room, chunk));
    record header = {.kind = chunk->codec,
                     .content_size = (uint32_t)chunk->size,
                     .payload_size = (uint32_t)chunk->payload_size,
                     .tail_size = (uint32_t)chunk->tail_size,
                     .hash = chunk->hash};
    hansa_write_record_header(&header, chunk->payload, span->offset, worker->header);
    return HANSA_OK;
}

static hansa_status begin_record(write_job *job, const uint8_t header[RECORD_HEADER_SIZE]) {
    hansa_tally_entry(&job->tally, header);
    TRY(hansa_buffer_append(&job->index, header, INDEX_ENTRY_SIZE));
    return hansa_sink_write(job->sink, header, RECORD_HEADER_SIZE);
}

static hansa_status commit_chunk(void *shared, void *own) {
    write_job *job = shared;
    write_worker *worker = own;
    hansa_sink *sink = job->sink;
    size_t size = worker->chunk.payload_size;
    TRY(begin_record(job, worker->header));
    if (sink->write) {
        TRY(hansa_sink_write(sink, worker->chunk.payload, size));
    } else {
        TRY(hansa_sink_place(sink, sink->size, size, &worker->place));
        sink->size += size;
    }
    return hansa_report_progress(job->options->progress, job->options->user, job->tally.content_size,
                                 sink->size - job->sink_start);
}

static void deliver_chunk(void *shared, void *own) {
    const write_job *job = shared;
    const write_worker *worker = own;
    const coded_chunk *chunk = &worker->chunk;
    if (!worker->place || worker->place == chunk->payload)
        return;
    if (outgrows_cache(job->reader->source->size)) {
        worker->space.kernels->copy_past_cache(worker->place, chunk->payload, chunk->payload_size);
        stream_fence();
    } else {
        memcpy(worker->place, chunk->payload, chunk->payload_size);
    }
}

static void release_worker(void *own) {
    write_worker *worker = own;
    hansa_workspace_free(&worker->space);
    hansa_buffer_free(&worker->input);
    hansa_buffer_free(&worker->output);
}

static hansa_status write_opening(write_job *job) {
    uint8_t header[RECORD_HEADER_SIZE];
    hansa_write_archive_header(header);
    TRY(hansa_sink_write(job->sink, header, ARCHIVE_HEADER_SIZE));
    if (!job->plan->tensor)
        return HANSA_OK;
    uint8_t payload[MAX_TENSOR_RECORD_PAYLOAD];
    uint32_t size = (uint32_t)hansa_write_tensor_payload(job->plan->tensor, payload);
    record fields = {.kind = RECORD_TENSOR, .payload_size = size, .tail_size = size};
    hansa_write_record_header(&fields, payload, 0, header);
    TRY(begin_record(job, header));
    return hansa_sink_write(job->sink, payload, size);
}

static hansa_status write_closing(write_job *job) {
    uint8_t end[RECORD_HEADER_SIZE];
    uint8_t footer[FOOTER_SIZE];
    hansa_write_end_record(&job->tally, end);
    hansa_write_footer(&job->tally, footer);
    TRY(hansa_sink_write(job->sink, end, sizeof end));
    TRY(hansa_sink_write(job->sink, job->index.data, job->index.size));
    return hansa_sink_write(job->sink, footer, sizeof footer);
}

static hansa_status write_all(hansa_context *context, write_job *job) {
    static const pipeline_stages stages = {sizeof(write_worker), claim_chunk,   encode_chunk,
                                           commit_chunk,         deliver_chunk, release_worker};
    TRY(write_opening(job));
    TRY(hansa_pipeline_run(context, job->threads, &stages, job));
    if (job->tally.content_size < job->plan->least_size)
        return FAIL(HANSA_ERROR_TRUNCATED, "the input ends at byte %" PRIu64 " of %" PRIu64,
                    job->tally.content_size, job->plan->least_size);
    return write_closing(job);
}

hansa_status hansa_archive_write(hansa_context *context, source_reader *reader, const archive_plan *plan,
                                 hansa_sink *sink, const hansa_compress_options *options) {
    write_job job = {
        .reader = reader, .plan = plan, .options = options, .sink = sink, .sink_start = sink->size};
    job.threads = min_u64(threads_for(reader->source), (uint64_t)hansa_get_num_threads(context));
    hansa_status status = write_all(context, &job);
    hansa_buffer_free(&job.index);
    return status;
}

size_t hansa_compress_bound(size_t size) {
    /* At worst, ranges of the least size alternate with gaps of one byte, and each is a record. */
    enum {
        PER_RECORD = RECORD_HEADER_SIZE + INDEX_ENTRY_SIZE,
        FIXED =
            ARCHIVE_HEADER_SIZE + PER_RECORD + MAX_TENSOR_RECORD_PAYLOAD + RECORD_HEADER_SIZE + FOOTER_SIZE
    };
    size_t records = 2 * (size / MIN_RANGE_SIZE) + 3;
    size_t bound = 0;
    return __builtin_add_overflow(size, records * PER_RECORD + FIXED, &bound) ? 0 : bound;
}
