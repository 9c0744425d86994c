/* Restoring in one pass. It walks from record to record, because a pipe has its index last, and a file that
 * is cut short has none but should still give its start. */
#include "archive/stream.h"

#include "archive/effort.h"
#include "archive/kept.h"
#include "archive/lenders.h"
#include "archive/lookahead.h"
#include "archive/share_records.h"
#include "core/error.h"
#include "runtime/pipeline.h"

#include <inttypes.h>

typedef struct restore_job {
    source_reader *reader;
    size_t chunk_size;
    record_tally tally;
    tensor_description description;
    base_note note;
    borrowing borrowed;
    kept_records kept;
    base_lookahead lookahead;
    uint64_t end_offset;
    uint8_t end_record[RECORD_HEADER_SIZE];

    hansa_sink *sink;
    uint64_t sink_start;
    const hansa_decompress_options *options;
    restore_watcher *watcher;
} restore_job;

typedef struct restore_worker {
    record_decoder decoder;
    buffer output;
    uint8_t header[RECORD_HEADER_SIZE];
    source_span payload;
    record_place place;
    checked_record chunk; /* to decode: its own record, or a duplicate's precedent */
    const uint8_t *base;  /* NULL, or its base's bytes in the room below */
    uint8_t base_room[LONGEST_BATCHED];
    uint8_t *content;
    size_t content_size;
} restore_worker;

static hansa_status cut_short(const restore_job *job, const char *where) {
    return FAIL(HANSA_ERROR_TRUNCATED, "the archive is cut short: it ends at byte %" PRIu64 ", %s",
                job->reader->position, where);
}

static hansa_status check_own(const restore_job *job, restore_worker *worker, checked_record *own) {
    TRY(hansa_reader_fetch(job->reader, &worker->decoder.input, &worker->payload));
    *own = (checked_record){.payload = worker->payload.data, .place = worker->place};
    return hansa_blame_record(
        hansa_read_record(worker->header, own->payload, own->place.content_offset, &own->header),
        own->place.stored_offset);
}

/* For the records that say something about others, which must take effect in order. */
static hansa_status heed_record(restore_job *job, restore_worker *worker) {
    checked_record own;
    TRY(check_own(job, worker, &own));
    uint64_t at = own.place.stored_offset;
    size_t size = own.header.payload_size;
    if (own.header.kind == RECORD_TENSOR)
        return hansa_blame_record(
            at == ARCHIVE_HEADER_SIZE
                ? hansa_read_tensor_payload(own.payload, size, &job->description)
                : FAIL(HANSA_ERROR_CORRUPT, "is damaged: it describes a tensor too late"),
            at);
    if (own.header.kind == RECORD_BASE_NOTE && !own.place.content_offset)
        return hansa_blame_record(hansa_read_base_note(own.payload, size, &job->note), at);
    if (own.header.kind == RECORD_LOANS && own.place.content_offset)
        return hansa_blame_record(FAIL(HANSA_ERROR_CORRUPT, "is damaged: it names another file too late"),
                                  at);
    if (tells_of_sharing(own.header.kind) && !own.place.content_offset)
        return hansa_read_share_record(&own, &job->borrowed);
    if (own.header.kind == RECORD_SCALE_MODEL)
        return hansa_keep_record(&job->kept, worker->header, own.payload, own.place);
    return HANSA_OK;
}

static bool is_duplicate(const restore_worker *worker) {
    return need_of(read_index_entry(worker->header).kind) == NEEDS_PRECEDENT;
}

/* The bytes are copied, because a later claim may fill the batch anew. */
static hansa_status take_batched_base(restore_job *job, restore_worker *worker, const record *header) {
    bool is_batched = false;
    const uint8_t *bytes = NULL;
    TRY(hansa_look_ahead(&job->lookahead, header, worker->place.stored_offset, &is_batched));
    if (is_batched) {
        TRY(hansa_reader_fetch(job->reader, &worker->decoder.input, &worker->payload));
        TRY(hansa_lookahead_find(&job->lookahead, header, worker->payload.data, &bytes));
    }
    worker->base = bytes ? memcpy(worker->base_room, bytes, header->content_size) : NULL;
    return HANSA_OK;
}

/* The table grows with each claim, so it is searched now. Only a duplicate must be read for that. */
static hansa_status prepare_chunk(restore_job *job, restore_worker *worker, record header) {
    worker->chunk = (checked_record){.header = header};
    if (!worker->place.content_offset) {
        TRY(hansa_find_lenders(&job->borrowed, job->reader->source));
        TRY(hansa_open_lenders(&job->borrowed, job->options->base));
    }
    if (is_duplicate(worker))
        TRY(check_own(job, worker, &worker->chunk));
    TRY(take_batched_base(job, worker, &header));
    TRY(hansa_follow_references(&worker->decoder, &job->kept.table, job->kept.table.count, &worker->chunk));
    return header.flags & RECORD_KEPT
               ? hansa_keep_record(&job->kept, worker->header, worker->payload.data, worker->place)
               : HANSA_OK;
}

static hansa_status claim_record(void *shared, void *own, bool *finished) {
    restore_job *job = shared;
    restore_worker *worker = own;
    source_span span;
    TRY(hansa_reader_read(job->reader, RECORD_HEADER_SIZE, &worker->decoder.input, &span));
    if (span.size < RECORD_HEADER_SIZE)
        return cut_short(job, "before its last record");
    record header = read_index_entry(span.data);
    TRY(hansa_blame_record(hansa_check_record_sizes(&header, job->chunk_size), span.offset));
    if (header.kind == RECORD_END) {
        memcpy(job->end_record, span.data, RECORD_HEADER_SIZE);
        job->end_offset = span.offset;
        *finished = true;
        return HANSA_OK;
    }
    memcpy(worker->header, span.data, RECORD_HEADER_SIZE);
    worker->place = (record_place){span.offset, job->tally.content_size};
    worker->content_size = header.content_size;
    hansa_tally_entry(&job->tally, worker->header);
    TRY(hansa_reader_take(job->reader, header.payload_size, &worker->decoder.input, &worker->payload));
    if (worker->payload.size < header.payload_size)
        return cut_short(job, "inside a record");
    return record_is_chunk(&header) ? prepare_chunk(job, worker, header) : heed_record(job, worker);
}

static bool fills_memory(const restore_job *job) {
    return job->sink && !job->sink->write;
}

static hansa_status decode_record(void *shared, void *own) {
    const restore_job *job = shared;
    restore_worker *worker = own;
    if (!worker->content_size)
        return HANSA_OK;
    if (!is_duplicate(worker))
        TRY(check_own(job, worker, &worker->chunk));
    if (fills_memory(job)) {
        TRY(hansa_sink_place(job->sink, job->sink_start + worker->place.content_offset, worker->content_size,
                             &worker->content));
    } else if (job->sink || job->watcher) {
        TRY(hansa_buffer_reserve(&worker->output, worker->content_size));
        worker->content = worker->output.data;
    }
    decode_target target = {.out = worker->content,
                            .past_cache = fills_memory(job) && outgrows_cache(job->sink->capacity),
                            .base = job->options->base,
                            .needed_base = job->note.info.name ? &job->note.info : NULL,
                            .borrowed = &job->borrowed,
                            .base_bytes = worker->base,
                            .following = UINT64_MAX};
    return hansa_decode_record(&worker->decoder, &worker->chunk, target);
}

static hansa_status commit_record(void *shared, void *own) {
    const restore_job *job = shared;
    const restore_worker *worker = own;
    if (fills_memory(job))
        job->sink->size += worker->content_size;
    else if (job->sink)
        TRY(hansa_sink_write(job->sink, worker->content, worker->content_size));
    if (job->watcher && worker->content_size)
        job->watcher->see(job->watcher, worker->content, worker->content_size);
    return hansa_report_progress(job->options->progress, job->options->user,
                                 worker->payload.offset + worker->payload.size,
                                 worker->place.content_offset + worker->content_size);
}

static void release_worker(void *own) {
    restore_worker *worker = own;
    hansa_record_decoder_free(&worker->decoder);
    hansa_buffer_free(&worker->output);
}

/* The end record, index and footer follow from the records, so they are worked out again and compared. */
static hansa_status check_closing(restore_job *job, buffer *room) {
    uint8_t expected[RECORD_HEADER_SIZE];
    hansa_write_end_record(&job->tally, expected);
    if (memcmp(expected, job->end_record, RECORD_HEADER_SIZE) != 0)
        return hansa_blame_record(
            FAIL(HANSA_ERROR_CORRUPT, "is damaged: it does not match the records before it"),
            job->end_offset);
    TRY(hansa_check_content_size(&job->description, job->tally.content_size));

    source_span span;
    record_tally index = {0};
    while (index.count < job->tally.count) {
        size_t size =
            min_u64(job->tally.count - index.count, CHUNK_SIZE / INDEX_ENTRY_SIZE) * INDEX_ENTRY_SIZE;
        TRY(hansa_reader_read(job->reader, size, room, &span));
        if (span.size < size)
            return cut_short(job, "in its index");
        for (size_t at = 0; at < size; at += INDEX_ENTRY_SIZE)
            hansa_tally_entry(&index, span.data + at);
    }
    TRY(hansa_reader_read(job->reader, FOOTER_SIZE + 1, room, &span));
    if (span.size < FOOTER_SIZE)
        return cut_short(job, "in its footer");
    uint8_t footer[FOOTER_SIZE];
    hansa_write_footer(&job->tally, footer);
    if (index.index_hash != job->tally.index_hash || memcmp(footer, span.data, FOOTER_SIZE) != 0)
        return FAIL(HANSA_ERROR_CORRUPT, "the archive's index, from byte %" PRIu64 " on, is damaged",
                    job->end_offset + RECORD_HEADER_SIZE);
    if (span.size > FOOTER_SIZE)
        return FAIL(HANSA_ERROR_CORRUPT, "other data follows the archive's end at byte %" PRIu64,
                    span.offset + FOOTER_SIZE);
    return HANSA_OK;
}

static hansa_status restore_all(hansa_context *context, restore_job *job, buffer *room) {
    static const pipeline_stages stages = {sizeof(restore_worker), claim_record, decode_record,
                                           commit_record,          NULL,         release_worker};
    source_span span;
    TRY(hansa_reader_read(job->reader, ARCHIVE_HEADER_SIZE, room, &span));
    TRY(hansa_read_archive_header(span.data, span.size, &job->chunk_size));
    hansa_reader_expect_rest(job->reader);
    TRY(hansa_pipeline_run(context, threads_for(job->reader->source), &stages, job));
    return check_closing(job, room);
}

hansa_status hansa_archive_restore(hansa_context *context, source_reader *reader, hansa_sink *sink,
                                   const hansa_decompress_options *options, restore_watcher *watcher) {
    restore_job job = {.reader = reader,
                       .sink = sink,
                       .sink_start = hansa_sink_size(sink),
                       .options = options,
                       .watcher = watcher,
                       .lookahead = {.archive = reader->source, .base = options->base}};
    hansa_kept_records_begin(&job.kept, reader->source);
    buffer room = {0};
    hansa_status status = restore_all(context, &job, &room);
    hansa_buffer_free(&room);
    hansa_lookahead_free(&job.lookahead);
    hansa_borrowing_free(&job.borrowed);
    hansa_kept_records_free(&job.kept);
    return status;
}
