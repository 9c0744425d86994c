/* Checks and decodes records on a GPU, one block for each. */
#include "archive/gpu_kernels.h"
#include "codec/planes_warp.h"

/* Copies the header, with its check as zeros, and the tail. False if they cannot be the entry's. */
DEVICE bool copy_record(const chunk_task *task, record_copy *copy, record *header) {
    unsigned at = thread_number();
    uint8_t byte = at < RECORD_HEADER_SIZE ? task->record[at] : 0;
    if (at < RECORD_HEADER_SIZE)
        copy->header[at] = at - RECORD_CHECK_OFFSET < 4 ? 0 : byte;
    if (block_any(at < INDEX_ENTRY_SIZE && byte != task->entry[at]))
        return false;
    *header = read_record_fields(copy->header);
    if (header->tail_size > min_u32(header->payload_size, LONGEST_GPU_TAIL))
        return false;
    const uint8_t *tail = task->record + RECORD_HEADER_SIZE + header->payload_size - header->tail_size;
    for (; at < header->tail_size; at += CHUNK_THREADS)
        copy->tail[at] = tail[at];
    block_barrier();
    return true;
}

DEVICE bool passes_check(const chunk_memory *shared, uint32_t tail_size) {
    const record_copy *copy = &shared->room.record;
    uint64_t fields =
        hash_up_to_128(&shared->secret, copy->header, RECORD_HEADER_SIZE, shared->task.content_offset);
    return (uint32_t)warp_hash(&shared->secret, copy->tail, tail_size, fields) ==
           load_le(shared->task.entry + RECORD_CHECK_OFFSET, 4);
}

DEVICE bool parse_record(chunk_memory *shared, const record *header, uint8_t *scratch,
                         uint32_t scratch_size) {
    plane_parser parser = {
        {shared->task.record + RECORD_HEADER_SIZE, header->payload_size - header->tail_size, false},
        {shared->room.record.tail, header->tail_size, false},
        0,
        scratch,
        scratch_size};
    shared->hash = header->hash;
    return parse_chunk(&parser, header->kind, header->content_size, &shared->planes);
}

/* Only the first warp's result counts. */
DEVICE uint64_t hash_output(chunk_memory *shared, const chunk_output *out) {
    hash_input *input = &shared->room.hash;
    size_t vectors = divide_up(out->size, HASH_BLOCK_SIZE) * sizeof(uint64_t[ACCUMULATORS]) / sizeof(vec16);
    for (size_t i = thread_number(); i < vectors; i += CHUNK_THREADS)
        store16(&input->block_sums[i], load16((const vec16 *)out->block_sums + i));
    if (thread_number() < STRIPE_SIZE)
        input->last_stripe[thread_number()] = out->bytes[out->size - STRIPE_SIZE + thread_number()];
    block_barrier();
    return warp_number() ? 0
                         : join_block_sums(&shared->secret, (const uint64_t *)input->block_sums,
                                           input->last_stripe, out->size);
}

/* Only the first warp's result counts. */
DEVICE bool decode_record(const chunk_job *job, chunk_memory *shared) {
    uint8_t *scratch = job->scratch + (size_t)block_number() * (BLOCK_SUMS_SIZE + job->tiers_size);
    record header;
    if (!copy_record(&shared->task, &shared->room.record, &header))
        return false;
    bool is_sound =
        warp_number() == 1
            ? passes_check(shared, header.tail_size)
            : thread_number() || parse_record(shared, &header, scratch + BLOCK_SUMS_SIZE, job->tiers_size);
    if (block_any(!is_sound))
        return false;
    tier_walk walk = {&shared->planes.totals, 0, false};
    complete_rankings(&shared->planes, &walk);
    if (block_any(walk.is_damaged))
        return false;
    chunk_output out = {shared->task.out, header.content_size, (uint64_t *)scratch, &shared->secret};
    decode_planes(&shared->planes, &shared->room.stages, &out, &walk);
    return !block_any(walk.is_damaged) && hash_output(shared, &out) == shared->hash;
}

DEVICE void decode_records(const chunk_job *job, chunk_memory *shared) {
    if (thread_number() < COUNT_OF(job->secret.words))
        shared->secret.words[thread_number()] = job->secret.words[thread_number()];
    for (uint32_t number = block_number(); number < job->count; number += block_count()) {
        size_t vector = thread_number();
        if (vector < sizeof(chunk_task) / sizeof(vec16))
            store16((vec16 *)&shared->task + vector, load16((const vec16 *)&job->tasks[number] + vector));
        block_barrier();
        bool is_done = decode_record(job, shared);
        if (!thread_number())
            job->tasks[number].is_done = is_done;
        block_barrier();
    }
}

GPU_KERNEL(hansa_archive_decode, CHUNK_THREADS, 3, chunk_job, chunk_memory, decode_records(job, shared))
