/* The ranges are cut into pieces at the chunks. In a first round, threads send batches of records to the GPU.
 * In a second, they decode what is left, and send that. Each thread has a stream of its own, so that one's
 * reading, another's copy and a third's kernel overlap. */
#include "archive/gpu_read.h"

#include "archive/gpu_kernels.h"
#include "archive/range.h"
#include "core/error.h"
#include "gpu/channel.h"
#include "gpu/operand.h"
#include "io/gpu_source.h"
#include "runtime/pipeline.h"

#include <hansa/cuda.h>

static const gpu_kernel decode_kernel = {"archive/decode.cu", "hansa_archive_decode", CHUNK_THREADS,
                                         sizeof(chunk_memory)};

enum {
    /* A channel holds a batch's bytes, and then its tasks. The bytes have room for the largest chunk. */
    BATCH_SIZE = CHANNEL_SIZE / 4 * 3,
    MOST_BATCH_PIECES = (CHANNEL_SIZE - BATCH_SIZE) / sizeof(chunk_task),
    /* This many fill the bus from the page cache. Each needs a channel, which must pay for its making. */
    MOST_SENDERS = 16,
    LEAST_SENDER_SIZE = 8 << 20
};

typedef enum piece_state { FOR_GPU, FOR_CPU, DONE } piece_state;

typedef struct piece {
    const gpu_range *range;
    uint64_t offset;
    size_t record;
    uint32_t size;
    uint32_t sent_size; /* of a piece for the GPU */
    piece_state state;
} piece;

typedef struct read_job {
    const gpu_read *read;
    int device;
    const uint8_t *on_device; /* the archive, if it is there */
    piece *pieces, *end;
    piece_state round;
    piece *next;
} read_job;

typedef struct read_worker {
    gpu_channel *channel;
    piece *first, *end; /* of which it takes those of the present round */
    uint8_t *memory;    /* on the device */
    size_t memory_size;
} read_worker;

static uint8_t *output_of(const piece *part) {
    return part->range->out + (part->offset - part->range->offset);
}

/* ---- Cutting ---- */

static piece piece_at(const read_job *job, const gpu_range *range, uint64_t offset) {
    const hansa_archive *archive = job->read->archive;
    uint64_t left = range->offset + range->size - offset;
    piece part = {range, offset, .size = (uint32_t)min_u64(left, CHUNK_SIZE), .state = FOR_CPU};
    if (!archive)
        return part;
    part.record = hansa_table_find(&archive->records, offset);
    part.size = (uint32_t)min_u64(left, archive->records.places[part.record + 1].content_offset - offset);
    record entry = read_index_entry(table_entry(&archive->records, part.record));
    part.sent_size = job->on_device ? 0 : RECORD_HEADER_SIZE + entry.payload_size;
    bool has_codec = entry.kind == CODEC_PLANES || entry.kind == CODEC_SCALED || entry.kind == CODEC_STORED ||
                     entry.kind == CODEC_CONSTANT;
    if (has_codec && part.size == entry.content_size && part.size >= LEAST_GPU_CHUNK &&
        part.size <= CHUNK_SIZE && entry.payload_size <= 2 * CHUNK_SIZE &&
        (uintptr_t)output_of(&part) % sizeof(vec16) == 0)
        part.state = FOR_GPU;
    return part;
}

static hansa_status cut_ranges(const read_job *job, buffer *pieces) {
    for (const gpu_range *range = job->read->ranges; range < job->read->ranges + job->read->range_count;
         range++) {
        for (uint64_t offset = range->offset; offset < range->offset + range->size;) {
            piece part = piece_at(job, range, offset);
            TRY(hansa_buffer_append(pieces, &part, sizeof part));
            offset += part.size;
        }
    }
    return HANSA_OK;
}

/* What a piece takes of a batch in this round. */
static size_t load_of(const read_job *job, const piece *part) {
    return part->state != job->round ? 0 : job->round == FOR_GPU ? part->sent_size : part->size;
}

static hansa_status claim_batch(void *shared, void *own, bool *finished) {
    read_job *job = shared;
    read_worker *worker = own;
    while (job->next < job->end && job->next->state != job->round)
        job->next++;
    *finished = job->next == job->end;
    worker->first = job->next;
    for (size_t load = 2 * (size_t)RECORD_MARGIN;
         job->next < job->end && job->next - worker->first < MOST_BATCH_PIECES; job->next++)
        if ((load += load_of(job, job->next)) > BATCH_SIZE)
            break;
    worker->end = job->next;
    return HANSA_OK;
}

/* ---- The first round ---- */

typedef struct record_batch {
    chunk_job job;
    size_t sent_size; /* with the margins */
    size_t blocks;
} record_batch;

static hansa_status size_batch(const read_job *job, read_worker *worker, record_batch *batch) {
    uint64_t content_size = 0;
    uint64_t largest = 1;
    batch->sent_size = 2 * (size_t)RECORD_MARGIN;
    for (const piece *part = worker->first; part < worker->end; part++) {
        if (part->state != FOR_GPU)
            continue;
        batch->sent_size += part->sent_size;
        content_size += part->size;
        largest = max_u64(largest, part->size);
        batch->job.count++;
    }
    /* Tiers seldom need half of this. A chunk whose tiers need more is left to the CPU. */
    batch->job.tiers_size = (uint32_t)round_up(largest + 512, 256);
    TRY(hansa_gpu_capacity(job->device, &decode_kernel, &batch->blocks));
    batch->blocks = min_u64(batch->blocks, min_u64(batch->job.count, 2 * divide_up(content_size, largest)));
    size_t scratch_start = round_up(batch->sent_size, 256);
    size_t size = scratch_start + batch->blocks * (BLOCK_SUMS_SIZE + batch->job.tiers_size);
    if (size > worker->memory_size) {
        hansa_gpu_free(worker->channel->queue, worker->memory);
        worker->memory_size = 0;
        TRY(hansa_gpu_allocate(worker->channel->queue, size, &worker->memory));
        worker->memory_size = size;
    }
    batch->job.scratch = worker->memory + scratch_start;
    return HANSA_OK;
}

/* Neighbours are read with one call. */
static hansa_status read_records(const read_job *job, const read_worker *worker) {
    const record_place *places = job->read->archive->records.places;
    uint8_t *to = worker->channel->pinned + RECORD_MARGIN;
    for (const piece *first = worker->first, *end = first + 1; first < worker->end; first = end++) {
        if (first->state != FOR_GPU)
            continue;
        while (end < worker->end && end->state == FOR_GPU && end->record == end[-1].record + 1)
            end++;
        uint64_t start = places[first->record].stored_offset;
        size_t size = places[end[-1].record + 1].stored_offset - start;
        TRY(hansa_blame_tensor(hansa_source_read(job->read->source, start, to, size), first->range->tensor));
        to += size;
    }
    return HANSA_OK;
}

static hansa_status start_batch(const read_job *job, read_worker *worker, chunk_task *tasks) {
    const hansa_archive *archive = job->read->archive;
    gpu_queue queue = worker->channel->queue;
    record_batch batch = {.job = {.tasks = tasks, .secret = hansa_hash_secret()}};
    TRY(size_batch(job, worker, &batch));
    const uint8_t *sent = worker->memory + RECORD_MARGIN;
    for (const piece *part = worker->first; part < worker->end; part++) {
        if (part->state != FOR_GPU)
            continue;
        const uint8_t *stored =
            job->on_device ? job->on_device + archive->records.places[part->record].stored_offset : sent;
        *tasks = (chunk_task){.record = stored, .out = output_of(part), .content_offset = part->offset};
        memcpy(tasks++->entry, table_entry(&archive->records, part->record), INDEX_ENTRY_SIZE);
        sent += part->sent_size;
    }
    if (!job->on_device) {
        TRY(read_records(job, worker));
        TRY(hansa_gpu_copy(queue, worker->memory, worker->channel->pinned, batch.sent_size));
    }
    return hansa_gpu_launch(queue, &decode_kernel, batch.blocks, &batch.job);
}

static hansa_status decode_on_gpu(const read_job *job, read_worker *worker) {
    chunk_task *tasks = (chunk_task *)(worker->channel->pinned + BATCH_SIZE);
    TRY(hansa_gpu_finish(worker->channel->queue, start_batch(job, worker, tasks)));
    for (piece *part = worker->first; part < worker->end; part++)
        if (part->state == FOR_GPU)
            part->state = tasks++->is_done ? DONE : FOR_CPU;
    return HANSA_OK;
}

/* ---- The second round ---- */

static hansa_status decode_on_cpu(const read_job *job, read_worker *worker) {
    const gpu_read *read = job->read;
    uint8_t *to = worker->channel->pinned;
    for (const piece *part = worker->first; part < worker->end; part++) {
        if (part->state != FOR_CPU)
            continue;
        TRY(hansa_blame_tensor(read->archive
                                   ? hansa_range_read(read->archive, part->offset, to, part->size, NULL)
                                   : hansa_source_read(read->source, part->offset, to, part->size),
                               part->range->tensor));
        TRY(hansa_gpu_copy(worker->channel->queue, output_of(part), to, part->size));
        to += part->size;
    }
    return HANSA_OK;
}

static hansa_status send_batch(void *shared, void *own) {
    const read_job *job = shared;
    read_worker *worker = own;
    if (!worker->channel)
        TRY(hansa_channel_take(job->device, &worker->channel));
    return job->round == FOR_GPU ? decode_on_gpu(job, worker)
                                 : hansa_gpu_finish(worker->channel->queue, decode_on_cpu(job, worker));
}

static void release_worker(void *own) {
    read_worker *worker = own;
    if (worker->channel)
        hansa_gpu_free(worker->channel->queue, worker->memory);
    hansa_channel_return(worker->channel);
}

static hansa_status run_round(hansa_context *context, read_job *job, piece_state round) {
    static const pipeline_stages stages = {sizeof(read_worker), claim_batch, send_batch, NULL, NULL,
                                           release_worker};
    uint64_t load = 0;
    job->round = round;
    job->next = job->pieces;
    for (const piece *part = job->pieces; part < job->end; part++)
        load += load_of(job, part);
    return hansa_pipeline_run(context, min_u64(1 + load / LEAST_SENDER_SIZE, MOST_SENDERS), &stages, job);
}

hansa_status hansa_gpu_read(hansa_context *context, gpu_queue queue, gpu_read *read) {
    read_job job = {read, queue.device, .on_device = hansa_source_on_gpu(read->source, queue.device)};
    buffer pieces = {0};
    /* Earlier work on the caller's stream may still be using the outputs' memory. */
    hansa_status status = hansa_gpu_finish(queue, cut_ranges(&job, &pieces));
    if (status == HANSA_OK && pieces.size) {
        job.pieces = (piece *)pieces.data;
        job.end = job.pieces + pieces.size / sizeof(piece);
        status = run_round(context, &job, FOR_GPU);
        if (status == HANSA_OK)
            status = run_round(context, &job, FOR_CPU);
    }
    read->decoded_on_gpu = 0;
    for (const piece *part = job.pieces; part != job.end; part++)
        read->decoded_on_gpu += part->state == DONE ? part->size : 0;
    hansa_buffer_free(&pieces);
    return status;
}

hansa_status hansa_cuda_archive_read(hansa_context *context, const hansa_archive *archive, uint64_t offset,
                                     void *out, size_t size, void *stream) {
    TRY(hansa_archive_check_range(archive, offset, size));
    if (!size)
        return HANSA_OK;
    REQUIRE_POINTER(out);
    gpu_queue queue = queue_of(stream);
    TRY(hansa_gpu_place(&queue, out, "out"));
    return hansa_gpu_read(
        context, queue,
        &(gpu_read){archive->records.source, archive, &(gpu_range){offset, size, out, ""}, 1, 0});
}
