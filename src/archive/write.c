#include "archive/write.h"

#include "archive/encode.h"
#include "archive/share_records.h"
#include "core/error.h"
#include "runtime/pipeline.h"
#include "simd/fence.h"

#include <assert.h>
#include <stdlib.h>

/* One call of hansa_archive_continue(). */
typedef struct write_step {
    archive_writer *writer;
    source_reader *reader;
    uint64_t origin; /* where the reader's source starts in the original */
    bool is_last;
    size_t threads;
    size_t busy_workers;
} write_step;

/* The pipeline gives each thread a pointer to one. */
typedef struct write_worker {
    record_encoder encoder;
    buffer input;
    buffer output;
    uint8_t base[LONGEST_BATCHED];
    span_job work;
    uint8_t *place; /* in a memory sink, for the records */
} write_worker;

static bool is_best(const archive_writer *writer) {
    return writer->options->flags & HANSA_COMPRESS_BEST;
}

static size_t span_size(const archive_writer *writer) {
    return is_best(writer) ? MODELLED_SPAN : CHUNK_SIZE;
}

static hansa_status find_worker(write_step *step, write_worker **worker) {
    if (*worker)
        return HANSA_OK;
    assert(step->busy_workers < step->threads);
    write_worker **kept = &step->writer->workers[step->busy_workers++];
    *worker = *kept = *kept ? *kept : calloc(1, sizeof **kept);
    return *worker ? HANSA_OK : FAIL_MEMORY("a thread's work");
}

/* The base's tensors may lie in any order. */
static hansa_status batch_next_parts(archive_writer *writer) {
    const archive_plan *plan = writer->plan;
    read_batch *batch = &writer->base_batch;
    hansa_batch_clear(batch);
    for (writer->batched_range = writer->range;
         writer->batched_range < plan->range_count && !hansa_batch_is_full(batch); writer->batched_range++) {
        base_match match = plan->ranges[writer->batched_range].base;
        if (match.count == 1)
            TRY(hansa_batch_add(batch, match.parts->source, match.parts->offset, match.parts->size));
    }
    return hansa_blame_base(hansa_batch_fetch(batch));
}

/* They are copied, because a later claim may fill the batch anew. */
static hansa_status take_batched_base(archive_writer *writer, write_worker *worker) {
    base_match match = worker->work.range->base;
    if (match.count != 1 || match.parts->size > LONGEST_BATCHED)
        return HANSA_OK;
    if (writer->range >= writer->batched_range)
        TRY(batch_next_parts(writer));
    const base_part *part = match.parts;
    const uint8_t *bytes = hansa_batch_find(&writer->base_batch, part->source, part->offset, part->size);
    worker->work.base = bytes ? memcpy(worker->base, bytes, part->size) : NULL;
    return HANSA_OK;
}

/* Spans start afresh at each range, so that they hold whole elements of one type. Returns the size of the one
 * that starts here, unless the original ends first. */
static size_t plan_span(archive_writer *writer, uint64_t position, const typed_range **holder) {
    static const typed_range untyped = {.dtype = HANSA_UNDEFINED};
    const archive_plan *plan = writer->plan;
    while (writer->range < plan->range_count &&
           plan->ranges[writer->range].offset + plan->ranges[writer->range].size <= position)
        writer->range++;
    *holder = &untyped;
    if (writer->range == plan->range_count)
        return span_size(writer);
    const typed_range *range = &plan->ranges[writer->range];
    bool is_inside = range->offset <= position;
    *holder = is_inside ? range : &untyped;
    size_t unit = range_unit(*holder);
    return min_u64(span_size(writer) / unit * unit, range->offset + (is_inside ? range->size : 0) - position);
}

static hansa_status claim_span(void *shared, void *own, bool *finished) {
    write_step *step = shared;
    source_reader *reader = step->reader;
    TRY(find_worker(step, own));
    write_worker *worker = *(write_worker **)own;
    worker->work = (span_job){.source = reader->source, .is_best = is_best(step->writer)};
    size_t size = plan_span(step->writer, step->origin + reader->position, &worker->work.range);
    if (step->is_last || size <= reader->source->size - reader->position)
        TRY(hansa_reader_take(reader, size, &worker->input, &worker->work.span));
    *finished = !worker->work.span.size;
    return *finished ? HANSA_OK : take_batched_base(step->writer, worker);
}

/* A lone thread knows where its records will go, and saves a copy by coding them there. */
static hansa_status find_room(const write_step *step, write_worker *worker, uint8_t **room) {
    const hansa_sink *sink = step->writer->sink;
    size_t size = hansa_span_bound(worker->work.span.size);
    if (step->threads == 1 && !sink->write && sink->capacity - sink->size >= size) {
        *room = sink->memory + sink->size;
        return HANSA_OK;
    }
    TRY(hansa_buffer_reserve(&worker->output, size));
    *room = worker->output.data;
    return HANSA_OK;
}

static hansa_status encode_span(void *shared, void *own) {
    const write_step *step = shared;
    write_worker *worker = *(write_worker **)own;
    TRY(hansa_reader_fetch(step->reader, &worker->input, &worker->work.span));
    worker->work.span.offset += step->origin;
    /* Commits are in order, so the threads mostly keep their turns. */
    worker->encoder.space.next_chunk =
        step->reader->source->memory
            ? min_u64(worker->work.span.size, CHUNK_SIZE) + (step->threads - 1) * CHUNK_SIZE
            : 0;
    TRY(find_room(step, worker, &worker->work.out));
    return hansa_encode_span(&worker->encoder, &worker->work);
}

static hansa_status index_records(archive_writer *writer, const uint8_t *records, size_t size) {
    for (size_t at = 0; at < size; at += RECORD_HEADER_SIZE + read_index_entry(records + at).payload_size) {
        hansa_tally_entry(&writer->tally, records + at);
        TRY(hansa_buffer_append(&writer->index, records + at, INDEX_ENTRY_SIZE));
    }
    return HANSA_OK;
}

static hansa_status commit_span(void *shared, void *own) {
    archive_writer *writer = ((write_step *)shared)->writer;
    write_worker *worker = *(write_worker **)own;
    hansa_sink *sink = writer->sink;
    size_t size = worker->work.out_size;
    TRY(index_records(writer, worker->work.out, size));
    if (sink->write) {
        TRY(hansa_sink_write(sink, worker->work.out, size));
    } else {
        TRY(hansa_sink_place(sink, sink->size, size, &worker->place));
        sink->size += size;
    }
    return hansa_report_progress(writer->options->progress, writer->options->user, writer->tally.content_size,
                                 sink->size - writer->sink_start);
}

static void deliver_span(void *shared, void *own) {
    const write_step *step = shared;
    const write_worker *worker = *(write_worker **)own;
    const span_job *work = &worker->work;
    if (!worker->place || worker->place == work->out)
        return;
    if (outgrows_cache(step->reader->source->size)) {
        codec_kernels_for(hansa_isa_level())->copy_past_cache(worker->place, work->out, work->out_size);
        stream_fence();
    } else {
        memcpy(worker->place, work->out, work->out_size);
    }
}

/* The payload lies after the room for the header. */
static hansa_status write_note(archive_writer *writer, uint8_t kind, uint8_t *bytes, size_t payload_size) {
    record fields = {
        .kind = kind, .payload_size = (uint32_t)payload_size, .tail_size = (uint32_t)payload_size};
    hansa_write_record_header(&fields, bytes + RECORD_HEADER_SIZE, 0, bytes);
    TRY(index_records(writer, bytes, RECORD_HEADER_SIZE + payload_size));
    return hansa_sink_write(writer->sink, bytes, RECORD_HEADER_SIZE + payload_size);
}

static hansa_status write_share_records(archive_writer *writer) {
    buffer records = {0};
    hansa_status status = hansa_write_share_records(writer->plan->borrowed, &records);
    if (status == HANSA_OK)
        status = index_records(writer, records.data, records.size);
    if (status == HANSA_OK)
        status = hansa_sink_write(writer->sink, records.data, records.size);
    hansa_buffer_free(&records);
    return status;
}

static hansa_status write_opening(archive_writer *writer) {
    uint8_t bytes[RECORD_HEADER_SIZE + MAX_TENSOR_RECORD_PAYLOAD + MAX_BASE_NOTE_PAYLOAD];
    uint8_t *payload = bytes + RECORD_HEADER_SIZE;
    hansa_write_archive_header(bytes);
    TRY(hansa_sink_write(writer->sink, bytes, ARCHIVE_HEADER_SIZE));
    if (writer->plan->tensor)
        TRY(write_note(writer, RECORD_TENSOR, bytes,
                       hansa_write_tensor_payload(writer->plan->tensor, payload)));
    if (writer->plan->base) {
        hansa_base_info info;
        TRY(hansa_base_describe(writer->plan->base, &info));
        TRY(write_note(writer, RECORD_BASE_NOTE, bytes, hansa_write_base_note(&info, payload)));
    }
    return writer->plan->borrowed ? write_share_records(writer) : HANSA_OK;
}

__attribute__((unused)) static bool are_in_order(const typed_range *ranges, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (ranges[i - 1].offset + ranges[i - 1].size > ranges[i].offset ||
            ranges[i - 1].size < MIN_RANGE_SIZE)
            return false;
    return true;
}

hansa_status hansa_archive_begin(hansa_context *context, const archive_plan *plan, hansa_sink *sink,
                                 const hansa_compress_options *options, archive_writer *writer) {
    assert(are_in_order(plan->ranges, plan->range_count));
    *writer = (archive_writer){
        .context = context, .plan = plan, .options = options, .sink = sink, .sink_start = sink->size};
    writer->most_threads = min_u64((uint64_t)hansa_get_num_threads(context),
                                   is_best(writer) ? MAX_MODELLING_THREADS : MAX_ARCHIVE_THREADS);
    return write_opening(writer);
}

hansa_status hansa_archive_continue(archive_writer *writer, source_reader *reader, bool is_last) {
    static const pipeline_stages stages = {sizeof(write_worker *), claim_span, encode_span, commit_span,
                                           deliver_span,           NULL};
    assert(!reader->position && (is_last || source_can_seek(reader->source)));
    write_step step = {writer, reader, writer->tally.content_size, is_last,
                       .threads = min_u64(writer->most_threads, threads_for(reader->source))};
    hansa_reader_expect_rest(reader);
    return hansa_pipeline_run(writer->context, step.threads, &stages, &step);
}

size_t hansa_archive_step_size(const archive_writer *writer) {
    return writer->most_threads * max_u64(span_size(writer), 2 * (uint64_t)CHUNK_SIZE);
}

hansa_status hansa_archive_end(archive_writer *writer) {
    uint8_t end[RECORD_HEADER_SIZE];
    uint8_t footer[FOOTER_SIZE];
    hansa_write_end_record(&writer->tally, end);
    hansa_write_footer(&writer->tally, footer);
    TRY(hansa_sink_write(writer->sink, end, sizeof end));
    TRY(hansa_sink_write(writer->sink, writer->index.data, writer->index.size));
    return hansa_sink_write(writer->sink, footer, sizeof footer);
}

void hansa_archive_writer_free(archive_writer *writer) {
    for (size_t i = 0; i < MAX_ARCHIVE_THREADS; i++) {
        write_worker *worker = writer->workers[i];
        if (worker) {
            hansa_record_encoder_free(&worker->encoder);
            hansa_buffer_free(&worker->input);
            hansa_buffer_free(&worker->output);
        }
        free(worker);
    }
    hansa_batch_free(&writer->base_batch);
    hansa_buffer_free(&writer->index);
}

hansa_status hansa_archive_write(hansa_context *context, source_reader *reader, const archive_plan *plan,
                                 hansa_sink *sink, const hansa_compress_options *options) {
    archive_writer writer;
    hansa_status status = hansa_archive_begin(context, plan, sink, options, &writer);
    if (status == HANSA_OK)
        status = hansa_archive_continue(&writer, reader, true);
    if (status == HANSA_OK)
        status = hansa_archive_end(&writer);
    hansa_archive_writer_free(&writer);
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
