#include "archive/stream.h"

#include "archive/effort.h"
#include "archive/encode.h"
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
    record_encoder encoder;
    buffer input;
    buffer output;
    span_job work;
    uint8_t *place; /* in a memory sink, for the records */
} write_worker;

static bool is_best(const write_job *job) {
    return job->options->flags & HANSA_COMPRESS_BEST;
}

/* Spans start afresh at each range, so that they hold whole elements of one type. */
static hansa_status claim_span(void *shared, void *own, bool *finished) {
    static const typed_range untyped = {.dtype = HANSA_UNDEFINED};
    write_job *job = shared;
    write_worker *worker = own;
    const typed_range *ranges = job->plan->ranges;
    uint64_t position = job->reader->position;
    while (job->range < job->plan->range_count &&
           ranges[job->range].offset + ranges[job->range].size <= position)
        job->range++;
    uint64_t boundary = UINT64_MAX;
    worker->work = (span_job){.source = job->reader->source, .range = &untyped, .is_best = is_best(job)};
    if (job->range < job->plan->range_count) {
        const typed_range *range = &ranges[job->range];
        bool inside = range->offset <= position;
        boundary = range->offset + (inside ? range->size : 0);
        worker->work.range = inside ? range : &untyped;
    }
    size_t size = min_u64(is_best(job) ? MODELLED_SPAN : CHUNK_SIZE, boundary - position);
    TRY(hansa_reader_take(job->reader, size, &worker->input, &worker->work.span));
    *finished = !worker->work.span.size;
    return HANSA_OK;
}

/* A lone thread knows where its records will go, and saves a copy by coding them there. */
static hansa_status find_room(const write_job *job, write_worker *worker, uint8_t **room) {
    const hansa_sink *sink = job->sink;
    size_t size = hansa_span_bound(worker->work.span.size);
    if (job->threads == 1 && !sink->write && sink->capacity - sink->size >= size) {
        *room = sink->memory + sink->size;
        return HANSA_OK;
    }
    TRY(hansa_buffer_reserve(&worker->output, size));
    *room = worker->output.data;
    return HANSA_OK;
}

static hansa_status encode_span(void *shared, void *own) {
    const write_job *job = shared;
    write_worker *worker = own;
    TRY(hansa_reader_fetch(job->reader, &worker->input, &worker->work.span));
    TRY(find_room(job, worker, &worker->work.out));
    return hansa_encode_span(&worker->encoder, &worker->work);
}

static hansa_status index_records(write_job *job, const uint8_t *records, size_t size) {
    for (size_t at = 0; at < size; at += RECORD_HEADER_SIZE + read_index_entry(records + at).payload_size) {
        hansa_tally_entry(&job->tally, records + at);
        TRY(hansa_buffer_append(&job->index, records + at, INDEX_ENTRY_SIZE));
    }
    return HANSA_OK;
}

static hansa_status commit_span(void *shared, void *own) {
    write_job *job = shared;
    write_worker *worker = own;
    hansa_sink *sink = job->sink;
    size_t size = worker->work.out_size;
    TRY(index_records(job, worker->work.out, size));
    if (sink->write) {
        TRY(hansa_sink_write(sink, worker->work.out, size));
    } else {
        TRY(hansa_sink_place(sink, sink->size, size, &worker->place));
        sink->size += size;
    }
    return hansa_report_progress(job->options->progress, job->options->user, job->tally.content_size,
                                 sink->size - job->sink_start);
}

static void deliver_span(void *shared, void *own) {
    const write_job *job = shared;
    const write_worker *worker = own;
    const span_job *work = &worker->work;
    if (!worker->place || worker->place == work->out)
        return;
    if (outgrows_cache(job->reader->source->size)) {
        codec_kernels_for(hansa_isa_level())->copy_past_cache(worker->place, work->out, work->out_size);
        stream_fence();
    } else {
        memcpy(worker->place, work->out, work->out_size);
    }
}

static void release_worker(void *own) {
    write_worker *worker = own;
    hansa_record_encoder_free(&worker->encoder);
    hansa_buffer_free(&worker->input);
    hansa_buffer_free(&worker->output);
}

/* The payload lies after the room for the header. */
static hansa_status write_note(write_job *job, uint8_t kind, uint8_t *bytes, size_t payload_size) {
    record fields = {
        .kind = kind, .payload_size = (uint32_t)payload_size, .tail_size = (uint32_t)payload_size};
    hansa_write_record_header(&fields, bytes + RECORD_HEADER_SIZE, 0, bytes);
    TRY(index_records(job, bytes, RECORD_HEADER_SIZE + payload_size));
    return hansa_sink_write(job->sink, bytes, RECORD_HEADER_SIZE + payload_size);
}

static hansa_status write_opening(write_job *job) {
    uint8_t bytes[RECORD_HEADER_SIZE + MAX_TENSOR_RECORD_PAYLOAD + MAX_BASE_NOTE_PAYLOAD];
    uint8_t *payload = bytes + RECORD_HEADER_SIZE;
    hansa_write_archive_header(bytes);
    TRY(hansa_sink_write(job->sink, bytes, ARCHIVE_HEADER_SIZE));
    if (job->plan->tensor)
        TRY(write_note(job, RECORD_TENSOR, bytes, hansa_write_tensor_payload(job->plan->tensor, payload)));
    if (!job->plan->base)
        return HANSA_OK;
    hansa_base_info info;
    TRY(hansa_base_describe(job->plan->base, &info));
    return write_note(job, RECORD_BASE_NOTE, bytes, hansa_write_base_note(&info, payload));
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
    static const pipeline_stages stages = {sizeof(write_worker), claim_span,   encode_span,
                                           commit_span,          deliver_span, release_worker};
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
    if (is_best(&job))
        job.threads = min_u64(job.threads, MAX_MODELLING_THREADS);
    hansa_status status = write_all(context, &job);
    hansa_buffer_free(&job.index);
    return status;
}

size_t hansa_compress_bound(size_t size) {
    /* At worst, ranges of the least size alternate with gaps of one byte, and each is a record. */
    enum {
        PER_RECORD = RECORD_HEADER_SIZE + INDEX_ENTRY_SIZE,
        FIXED = ARCHIVE_HEADER_SIZE + 2 * PER_RECORD + MAX_TENSOR_RECORD_PAYLOAD + MAX_BASE_NOTE_PAYLOAD +
                RECORD_HEADER_SIZE + FOOTER_SIZE
    };
    size_t records = 2 * (size / MIN_RANGE_SIZE) + 3;
    size_t bound = 0;
    return __builtin_add_overflow(size, records * PER_RECORD + FIXED, &bound) ? 0 : bound;
}
