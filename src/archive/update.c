/* A rehearsal decodes and checks every chunk, and writes nothing. Every decoder is then given as much memory
 * as any of them came to need. From there on nothing is allocated, and the same bytes are decoded again, so
 * the pass that writes cannot fail. */
#include "archive/update.h"

#include "archive/effort.h"
#include "archive/stream.h"
#include "copy/strided.h"
#include "core/error.h"
#include "runtime/pipeline.h"
#include "runtime/pool.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct update_worker {
    record_decoder decoder;
    buffer output; /* for a tensor with gaps */
} update_worker;

typedef struct update_job {
    const hansa_archive *archive;
    uint64_t key;
    const tensor_view *tensor;
    const hansa_decompress_options *options;
    update_worker *workers;
    size_t worker_count;
    atomic_size_t workers_taken;
    atomic_size_t next_record;
    atomic_bool has_failed;
} update_job;

/* Skips what is not a chunk. False at the end. */
static bool take_chunk(update_job *job, size_t *number) {
    const record_table *records = &job->archive->records;
    while ((*number = job->next_record++) < records->count)
        if (read_index_entry(table_entry(records, *number)).content_size)
            return true;
    return false;
}

/* Any other bytes of the tensor may have been changed by the time that a chunk reads them. */
static hansa_status check_stays_in_place(const update_job *job, const checked_record *chunk) {
    codec_need need = need_of(chunk->header.kind);
    if (need == NEEDS_PRECEDENT)
        return FAIL(
            HANSA_ERROR_UNSUPPORTED,
            "an archive with duplicates cannot be applied in place; decompress it into another tensor");
    if (need == NEEDS_BASE && chunk->header.payload_size >= 16 &&
        (chunk->header.kind == CODEC_NARROWED || load_le(chunk->payload, 8) != job->key ||
         load_le(chunk->payload + 8, 8) != chunk->place.content_offset))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "this delta moves its base, and so cannot be applied in place; "
                                             "decompress it into another tensor");
    return HANSA_OK;
}

static hansa_status decode_chunk(const update_job *job, record_decoder *decoder, size_t number,
                                 uint8_t *out) {
    const record_table *records = &job->archive->records;
    checked_record chunk;
    TRY(hansa_table_load(records, number, &decoder->input, &chunk));
    TRY(check_stays_in_place(job, &chunk));
    TRY(hansa_follow_references(decoder, records, number, &chunk));
    return hansa_decode_record(decoder, &chunk,
                               (decode_target){.out = out,
                                               .is_rehearsed = out != NULL,
                                               .base = job->options->base,
                                               .needed_base = &job->archive->note.info});
}

/* ---- Rehearsing ---- */

typedef struct rehearsal_turn {
    update_worker *worker;
    size_t number;
} rehearsal_turn;

static hansa_status claim_chunk(void *shared, void *own, bool *finished) {
    update_job *job = shared;
    rehearsal_turn *turn = own;
    if (!turn->worker)
        turn->worker = &job->workers[job->workers_taken++];
    *finished = !take_chunk(job, &turn->number);
    return HANSA_OK;
}

static hansa_status check_chunk(void *shared, void *own) {
    const rehearsal_turn *turn = own;
    return decode_chunk(shared, &turn->worker->decoder, turn->number, NULL);
}

static hansa_status report_chunk(void *shared, void *own) {
    const update_job *job = shared;
    record_place end = job->archive->records.places[((const rehearsal_turn *)own)->number + 1];
    return hansa_report_progress(job->options->progress, job->options->user, end.stored_offset,
                                 end.content_offset);
}

static hansa_status rehearse(hansa_context *context, update_job *job) {
    static const pipeline_stages stages = {sizeof(rehearsal_turn), claim_chunk, check_chunk,
                                           report_chunk,           NULL,        NULL};
    TRY(hansa_archive_check_other_records(job->archive));
    return hansa_pipeline_run(context, job->worker_count, &stages, job);
}

/* The chunks will fall to other workers than before. */
static hansa_status equip_workers(update_job *job) {
    record_decoder *first = &job->workers[0].decoder;
    for (size_t i = 1; i < job->worker_count; i++)
        TRY(hansa_record_decoder_equip(first, &job->workers[i].decoder));
    for (size_t i = 0; i < job->worker_count; i++) {
        TRY(hansa_record_decoder_equip(&job->workers[i].decoder, first));
        if (!view_is_flat(job->tensor))
            TRY(hansa_buffer_reserve(&job->workers[i].output,
                                     min_u64(job->archive->chunk_size, job->tensor->nbytes)));
    }
    return HANSA_OK;
}

/* ---- Writing ---- */

static void write_chunks(void *shared) {
    update_job *job = shared;
    update_worker *worker = &job->workers[job->workers_taken++];
    bool is_flat = view_is_flat(job->tensor);
    for (size_t number = 0; take_chunk(job, &number);) {
        const record_place *place = &job->archive->records.places[number];
        uint8_t *out = is_flat ? view_first_byte(job->tensor) + place->content_offset : worker->output.data;
        if (decode_chunk(job, &worker->decoder, number, out) != HANSA_OK)
            job->has_failed = true;
        else if (!is_flat)
            hansa_scatter(job->tensor, place->content_offset, out,
                          place[1].content_offset - place->content_offset);
    }
}

static hansa_status update(hansa_context *context, update_job *job) {
    TRY(rehearse(context, job));
    TRY(equip_workers(job));
    job->workers_taken = job->next_record = 0;
    /* Packed values with gaps can share a byte with those of another chunk. */
    bool shares_bytes = job->tensor->element_bits < 8 && !view_is_flat(job->tensor);
    hansa_context_run(context, shares_bytes ? 1 : job->worker_count, write_chunks, job);
    return job->has_failed ? FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                                  "another thread changed the archive or the tensor during the update")
                           : HANSA_OK;
}

hansa_status hansa_update_in_place(hansa_context *context, const hansa_archive *archive, uint64_t key,
                                   const tensor_view *tensor, const hansa_decompress_options *options) {
    assert(archive->records.source->memory && hansa_archive_size(archive) == tensor->nbytes);
    update_job job = {.archive = archive, .key = key, .tensor = tensor, .options = options};
    job.worker_count = min_u64(threads_for_size(tensor->nbytes), (uint64_t)hansa_get_num_threads(context));
    job.workers = calloc(job.worker_count, sizeof *job.workers);
    if (!job.workers)
        return FAIL_MEMORY("an update in place");
    hansa_status status = update(context, &job);
    for (size_t i = 0; i < job.worker_count; i++) {
        hansa_record_decoder_free(&job.workers[i].decoder);
        hansa_buffer_free(&job.workers[i].output);
    }
    free(job.workers);
    return status;
}
