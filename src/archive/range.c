#include "archive/range.h"

#include "archive/cache.h"
#include "archive/effort.h"
#include "core/error.h"
#include "runtime/pipeline.h"

#include <assert.h>

static bool is_duplicate(const record_table *table, size_t number) {
    return need_of(*table_entry(table, number)) == NEEDS_PRECEDENT;
}

/* A tensor is repeated as a whole, so the duplicates after the first will need the chunks after its
 * precedent. */
static void expect_precedents(const hansa_archive *archive, size_t number, uint64_t precedent_offset,
                              const decode_target *target) {
    const record_table *table = &archive->records;
    if (!is_duplicate(table, number) || (!target->is_first && is_duplicate(table, number - 1)))
        return;
    uint64_t wanted_end = table->places[number + 1].content_offset + target->following;
    size_t end = number + 1;
    while (table->places[end].content_offset < wanted_end && is_duplicate(table, end))
        end++;
    if (end > number + 1)
        source_expect(&archive->original, precedent_offset,
                      table->places[end].content_offset - table->places[number].content_offset);
}

static hansa_status load_and_decode(const hansa_archive *archive, size_t number, decode_target target) {
    record_decoder *decoder = NULL;
    checked_record chunk;
    TRY(hansa_borrow_decoder(archive, &decoder));
    hansa_status status = hansa_table_load(&archive->records, number, &decoder->input, &chunk);
    if (status == HANSA_OK)
        status = hansa_follow_references(decoder, &archive->records, number, &chunk);
    if (status == HANSA_OK) {
        expect_precedents(archive, number, chunk.place.content_offset, &target);
        status = hansa_decode_record(decoder, &chunk, target);
    }
    hansa_return_decoder(decoder);
    return status;
}

/* In a chain that Hansa wrote, a chunk needs one chunk at each depth. In a made-up one it could need two, and
 * each of those two more. So below the depth that sharing reaches, the work is counted. */
static hansa_status decode_chunk(const hansa_archive *archive, size_t number, decode_target target) {
    enum { UNCOUNTED_NESTING = MOST_LOAN_DEPTH + 1, MOST_DEEP_CHUNKS = 128 * MOST_CHAIN_DEPTH };
    static _Thread_local unsigned nesting, deep_chunks;
    deep_chunks = nesting > UNCOUNTED_NESTING ? deep_chunks + 1 : 0;
    if (deep_chunks > MOST_DEEP_CHUNKS)
        return FAIL(HANSA_ERROR_LIMIT, "one chunk needs more than %d chunks of its bases", MOST_DEEP_CHUNKS);
    nesting++;
    hansa_status status = load_and_decode(archive, number, target);
    nesting--;
    return status;
}

/* For a range within one chunk. */
static hansa_status read_in_chunk(const hansa_archive *archive, size_t number, uint64_t offset, uint8_t *out,
                                  size_t size, const whole_read *whole) {
    uint64_t start = archive->records.places[number].content_offset;
    uint64_t end = archive->records.places[number + 1].content_offset;
    chunk_key key = {archive, number};
    if (size < end - start && hansa_cache_read(key, offset - start, out, size))
        return HANSA_OK;
    decode_target target = {.base = archive->base,
                            .needed_base = &archive->note.info,
                            .borrowed = &archive->borrowed,
                            .is_first = start <= whole->start,
                            .following = whole->end - min_u64(end, whole->end)};
    if (size == end - start) {
        target.out = out;
        target.past_cache = whole->past_cache;
        return decode_chunk(archive, number, target);
    }
    TRY(hansa_cache_reserve(key, end - start, !whole->is_in_passing, &target.out));
    hansa_status status = decode_chunk(archive, number, target);
    if (status == HANSA_OK) {
        memcpy(out, target.out + (offset - start), size);
        hansa_cache_add(target.out, size);
    } else {
        hansa_cache_discard(target.out);
    }
    return status;
}

hansa_status hansa_range_read(const hansa_archive *archive, uint64_t offset, uint8_t *out, size_t size,
                              const whole_read *whole) {
    assert(offset + size <= archive->original.size);
    const whole_read alone = {offset, offset + size, false, false};
    for (size_t done = 0, part = 0; done < size; done += part) {
        size_t number = hansa_table_find(&archive->records, offset + done);
        part = min_u64(archive->records.places[number + 1].content_offset - (offset + done), size - done);
        TRY(read_in_chunk(archive, number, offset + done, out + done, part, whole ? whole : &alone));
    }
    return HANSA_OK;
}

uint64_t hansa_archive_chunk_end(const hansa_archive *archive, uint64_t offset) {
    return archive->records.places[hansa_table_find(&archive->records, offset) + 1].content_offset;
}

/* ---- The original as a source ---- */

static hansa_status read_original(const hansa_source *original, uint64_t offset, uint8_t *out, size_t size) {
    return hansa_range_read(original->user, offset, out, size,
                            &(whole_read){offset, offset + size, .is_in_passing = true});
}

static void expect_records(const record_table *table, size_t first, size_t last) {
    uint64_t start = table->places[first].stored_offset;
    source_expect(table->source, start, table->places[last + 1].stored_offset - start);
}

static void expect_original(const hansa_source *original, uint64_t offset, uint64_t size) {
    const record_table *table = &((const hansa_archive *)original->user)->records;
    size_t first = hansa_table_find(table, offset);
    size_t scale_model_number = 0;
    if (need_of(*table_entry(table, first)) == NEEDS_SCALE_MODEL &&
        hansa_table_find_scale_model(table, first, &scale_model_number))
        expect_records(table, scale_model_number, scale_model_number);
    expect_records(table, first, hansa_table_find(table, offset + size - 1));
}

hansa_source hansa_original_source(const hansa_archive *archive) {
    return (hansa_source){.read_at = read_original,
                          .expect = archive->records.source->expect ? expect_original : NULL,
                          .user = (void *)archive,
                          .size = hansa_archive_size(archive),
                          .grain = archive->chunk_size};
}

/* ---- Long reads, on several threads ---- */

typedef struct range_job {
    const hansa_archive *archive;
    whole_read whole;
    uint64_t next;
    uint8_t *out;
} range_job;

typedef struct range_worker {
    uint64_t start, end;
} range_worker;

static hansa_status claim_chunk(void *shared, void *own, bool *finished) {
    range_job *job = shared;
    range_worker *worker = own;
    *finished = job->next == job->whole.end;
    worker->start = job->next;
    if (!*finished)
        worker->end = job->next = min_u64(hansa_archive_chunk_end(job->archive, job->next), job->whole.end);
    return HANSA_OK;
}

static hansa_status read_chunk(void *shared, void *own) {
    const range_job *job = shared;
    const range_worker *worker = own;
    return hansa_range_read(job->archive, worker->start, job->out + (worker->start - job->whole.start),
                            worker->end - worker->start, &job->whole);
}

/* A short read across one boundary is usually the next of a series, with its first chunk in the cache. */
static bool deserves_hint(const hansa_archive *archive, uint64_t offset, size_t size) {
    uint64_t end = hansa_archive_chunk_end(archive, offset);
    return end < offset + size &&
           (size >= CHUNK_SIZE || hansa_archive_chunk_end(archive, end) < offset + size);
}

hansa_status hansa_archive_read(hansa_context *context, const hansa_archive *archive, uint64_t offset,
                                void *out, size_t size) {
    static const pipeline_stages stages = {sizeof(range_worker), claim_chunk, read_chunk, NULL, NULL, NULL};
    TRY(hansa_archive_check_range(archive, offset, size));
    if (!size)
        return HANSA_OK;
    REQUIRE_POINTER(out);
    if (archive->original.expect && deserves_hint(archive, offset, size))
        source_expect(&archive->original, offset, size);
    if (threads_for_size(size) == 1)
        return hansa_range_read(archive, offset, out, size, NULL);
    range_job job = {archive, {offset, offset + size, outgrows_cache(size), false}, offset, out};
    return hansa_pipeline_run(context, threads_for_size(size), &stages, &job);
}
