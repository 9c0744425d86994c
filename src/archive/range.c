/* Restoring any range of the original. */
#include "archive/range.h"

#include "archive/effort.h"
#include "core/error.h"
#include "runtime/pipeline.h"

static hansa_status take_model_before(range_reader *reader, const hansa_archive *archive, size_t number) {
    size_t low = 0;
    for (size_t high = archive->model_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (archive->models[middle] < number)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        reader->decoder.model_place = 0;
    if (!low || reader->decoder.model_place == archive->places[archive->models[low - 1]].stored_offset)
        return HANSA_OK;
    checked_record model;
    TRY(hansa_archive_load_record(archive, archive->models[low - 1], &reader->model, &model));
    return hansa_decoder_take_model(&reader->decoder, &model);
}

static hansa_status decode_chunk(range_reader *reader, const hansa_archive *archive, size_t number,
                                 uint8_t *out, bool past_cache) {
    checked_record chunk;
    TRY(hansa_archive_load_record(archive, number, &reader->input, &chunk));
    if (chunk.header.kind == CODEC_DUPLICATE) {
        checked_record duplicate = chunk;
        uint64_t offset = 0;
        TRY(hansa_read_duplicate(&duplicate, &offset));
        number = hansa_archive_find(archive, offset);
        TRY(hansa_archive_load_record(archive, number, &reader->input, &chunk));
        TRY(hansa_check_twin(&duplicate, chunk.place.content_offset == offset ? &chunk : NULL));
    }
    if (chunk.header.kind == CODEC_MODELLED)
        TRY(take_model_before(reader, archive, number));
    return hansa_decode_record(
        &reader->decoder, &chunk,
        (decode_target){out, past_cache, UPDATE_NONE, archive->base, &archive->note.info});
}

hansa_status hansa_range_read(range_reader *reader, const hansa_archive *archive, uint64_t offset,
                              uint8_t *out, size_t size, bool past_cache) {
    if (reader->archive != archive)
        reader->chunk_end = reader->decoder.model_place = 0;
    reader->archive = archive;
    for (size_t done = 0, part = 0; done < size; done += part) {
        size_t number = hansa_archive_find(archive, offset + done);
        uint64_t start = archive->places[number].content_offset;
        uint64_t end = archive->places[number + 1].content_offset;
        part = min_u64(end - (offset + done), size - done);
        if (part == end - start) {
            TRY(decode_chunk(reader, archive, number, out + done, past_cache));
            continue;
        }
        if (reader->chunk_end != end) {
            reader->chunk_end = 0;
            TRY(hansa_buffer_reserve(&reader->chunk, end - start));
            TRY(decode_chunk(reader, archive, number, reader->chunk.data, false));
            reader->chunk_end = end;
        }
        memcpy(out + done, reader->chunk.data + (offset + done - start), part);
    }
    return HANSA_OK;
}

void hansa_range_reader_free(range_reader *reader) {
    hansa_record_decoder_free(&reader->decoder);
    hansa_buffer_free(&reader->model);
    hansa_buffer_free(&reader->input);
    hansa_buffer_free(&reader->chunk);
}

uint64_t hansa_archive_chunk_end(const hansa_archive *archive, uint64_t offset) {
    return archive->places[hansa_archive_find(archive, offset) + 1].content_offset;
}

typedef struct range_job {
    const hansa_archive *archive;
    uint64_t start, next, end;
    uint8_t *out;
} range_job;

typedef struct range_worker {
    range_reader reader;
    uint64_t start, end;
} range_worker;

static hansa_status claim_chunk(void *shared, void *own, bool *finished) {
    range_job *job = shared;
    range_worker *worker = own;
    *finished = job->next == job->end;
    worker->start = job->next;
    if (!*finished)
        worker->end = job->next = min_u64(hansa_archive_chunk_end(job->archive, job->next), job->end);
    return HANSA_OK;
}

static hansa_status read_chunk(void *shared, void *own) {
    const range_job *job = shared;
    range_worker *worker = own;
    return hansa_range_read(&worker->reader, job->archive, worker->start,
                            job->out + (worker->start - job->start), worker->end - worker->start,
                            outgrows_cache(job->end - job->start));
}

static void release_worker(void *own) {
    hansa_range_reader_free(&((range_worker *)own)->reader);
}

hansa_status hansa_archive_read(hansa_context *context, const hansa_archive *archive, uint64_t offset,
                                void *out, size_t size) {
    static const pipeline_stages stages = {sizeof(range_worker), claim_chunk, read_chunk, NULL, NULL,
                                           release_worker};
    TRY(hansa_archive_check_range(archive, offset, size));
    if (!size)
        return HANSA_OK;
    REQUIRE_POINTER(out);
    range_job job = {archive, offset, offset, offset + size, out};
    return hansa_pipeline_run(context, threads_for_size(size), &stages, &job);
}
