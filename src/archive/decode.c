#include "archive/decode.h"

#include "archive/narrowed.h"
#include "core/cursor.h"
#include "core/error.h"

#include <assert.h>

void hansa_record_decoder_free(record_decoder *decoder) {
    hansa_buffer_free(&decoder->input);
    hansa_workspace_free(&decoder->space);
    delta_workspace_free(&decoder->delta);
    hansa_buffer_free(&decoder->base);
    hansa_buffer_free(&decoder->spare);
    hansa_buffer_free(&decoder->scale_model.room);
    hansa_scale_model_free(&decoder->scale_model.parsed);
}

/* Where a decoder has the buffers that decoding fills. */
static const size_t buffer_places[] = {offsetof(record_decoder, input),
                                       offsetof(record_decoder, space.scratch),
                                       offsetof(record_decoder, space.fields),
                                       offsetof(record_decoder, delta.places),
                                       offsetof(record_decoder, delta.gaps),
                                       offsetof(record_decoder, delta.steps),
                                       offsetof(record_decoder, base),
                                       offsetof(record_decoder, spare),
                                       offsetof(record_decoder, scale_model.room),
                                       offsetof(record_decoder, scale_model.parsed.rows),
                                       offsetof(record_decoder, scale_model.parsed.columns),
                                       offsetof(record_decoder, scale_model.parsed.column_contexts),
                                       offsetof(record_decoder, scale_model.parsed.coding),
                                       offsetof(record_decoder, scale_model.parsed.scratch)};

static size_t capacity_at(const record_decoder *decoder, size_t place) {
    return ((const buffer *)((const char *)decoder + place))->capacity;
}

size_t hansa_record_decoder_size(const record_decoder *decoder) {
    /* zstd's own count is not in its stable interface. */
    enum { ZSTD_DECODER_SIZE = 160 << 10 };
    size_t size = sizeof *decoder + (decoder->space.zstd_decoder ? ZSTD_DECODER_SIZE : 0);
    for (size_t i = 0; i < COUNT_OF(buffer_places); i++)
        size += capacity_at(decoder, buffer_places[i]);
    return size;
}

hansa_status hansa_record_decoder_equip(record_decoder *decoder, const record_decoder *other) {
    record_decoder_forget(decoder);
    for (size_t i = 0; i < COUNT_OF(buffer_places); i++)
        TRY(hansa_buffer_reserve((buffer *)((char *)decoder + buffer_places[i]),
                                 capacity_at(other, buffer_places[i])));
    return other->space.zstd_decoder ? hansa_workspace_ready_zstd_decoder(&decoder->space) : HANSA_OK;
}

static hansa_status blame(hansa_status status, const checked_record *culprit) {
    if (status == HANSA_OK || status == HANSA_ERROR_WRONG_BASE || status == HANSA_ERROR_LIMIT)
        return status;
    hansa_set_error("%s: %s", status == HANSA_ERROR_CORRUPT ? "is damaged" : "cannot be decoded",
                    hansa_last_error());
    return hansa_blame_record(status, culprit->place.stored_offset);
}

/* ---- References to other records ---- */

static hansa_status load_precedent(record_decoder *decoder, const record_table *table, size_t *number,
                                   checked_record *chunk) {
    const checked_record duplicate = *chunk;
    uint64_t offset = duplicate.header.payload_size == 8 ? load_le(duplicate.payload, 8) : UINT64_MAX;
    if (table->count && offset < duplicate.place.content_offset) {
        *number = hansa_table_find(table, offset);
        TRY(hansa_table_load(table, *number, &decoder->input, chunk));
        if (chunk->place.content_offset == offset && chunk->header.flags & RECORD_KEPT &&
            chunk->header.hash == duplicate.header.hash &&
            chunk->header.content_size == duplicate.header.content_size)
            return HANSA_OK;
    }
    return blame(FAIL(HANSA_ERROR_CORRUPT, "it repeats no chunk that was kept"), &duplicate);
}

static hansa_status load_scale_model(record_decoder *decoder, const record_table *table, size_t before) {
    held_scale_model *held = &decoder->scale_model;
    size_t number = 0;
    bool exists = hansa_table_find_scale_model(table, before, &number);
    if (exists && held->stored.place.stored_offset == table->places[number].stored_offset)
        return HANSA_OK;
    record_decoder_forget(decoder);
    if (!exists)
        return HANSA_OK;
    checked_record stored;
    TRY(hansa_table_load(table, number, &held->room, &stored));
    held->stored = stored;
    held->is_parsed = false;
    return HANSA_OK;
}

hansa_status hansa_follow_references(record_decoder *decoder, const record_table *table, size_t number,
                                     checked_record *chunk) {
    if (need_of(chunk->header.kind) == NEEDS_PRECEDENT)
        TRY(load_precedent(decoder, table, &number, chunk));
    return need_of(chunk->header.kind) == NEEDS_SCALE_MODEL ? load_scale_model(decoder, table, number)
                                                            : HANSA_OK;
}

/* ---- Decoding ---- */

static hansa_status parse_scale_model(record_decoder *decoder) {
    held_scale_model *held = &decoder->scale_model;
    if (held->is_parsed || !held->stored.place.stored_offset)
        return HANSA_OK;
    TRY(blame(hansa_scale_model_read(&decoder->space, held->stored.payload, held->stored.header.payload_size,
                                     &held->parsed),
              &held->stored));
    held->is_parsed = true;
    return HANSA_OK;
}

static hansa_status decode_by_scale_model(record_decoder *decoder, coded_chunk chunk, uint64_t content_offset,
                                          decode_job job) {
    held_scale_model *held = &decoder->scale_model;
    if (!held->stored.place.stored_offset)
        return FAIL(HANSA_ERROR_CORRUPT, "no scale model comes before it");
    job.scale_model = &held->parsed;
    job.scale_model_offset = content_offset - held->stored.place.content_offset;
    uint64_t hash = 0;
    TRY(hansa_codec_info(chunk.codec)->decode(&job, &chunk, &hash));
    return hansa_chunk_check_hash(&chunk, hash);
}

/* The next chunks will need the next bytes of the part. */
static void expect_rest_of(const base_part *part, uint64_t offset, size_t size, const decode_target *target) {
    uint64_t following = min_u64(target->following, part->size - offset - size);
    if (following && (target->is_first || !offset))
        source_expect(part->source, part->offset + offset, size + following);
}

static hansa_status decode_from_part(record_decoder *decoder, const coded_chunk *chunk, decode_job job,
                                     const base_part *part, uint64_t offset, const decode_target *target,
                                     uint64_t *hash) {
    if (chunk->codec == CODEC_NARROWED) {
        narrowed_chunk narrowed = {*chunk, offset, target->is_first || !offset ? target->following : 0};
        return hansa_narrowed_decode((narrowed_room){job.space, job.delta, &decoder->base, &decoder->spare},
                                     &narrowed, part, job.out, job.past_cache, hash);
    }
    if (offset > part->size || chunk->size > part->size - offset)
        return FAIL(HANSA_ERROR_CORRUPT, "it passes the end of its base");
    expect_rest_of(part, offset, chunk->size, target);
    job.base = target->base_bytes;
    if (!job.base)
        TRY(hansa_base_view(part, offset, chunk->size, &decoder->base, &job.base));
    *hash = chunk->hash;
    return target->is_rehearsed && job.base == job.out
               ? hansa_delta_apply(job.space, job.delta, chunk, job.out)
               : hansa_codec_info(chunk->codec)->decode(&job, chunk, hash);
}

/* The payload has passed its check, so a result that fails its own is the base's fault. */
static hansa_status decode_by_base(record_decoder *decoder, coded_chunk chunk, decode_job job,
                                   const decode_target *target) {
    cursor from = {.next = chunk.payload, .left = chunk.payload_size};
    uint64_t key = cursor_number(&from, 8);
    uint64_t offset = cursor_number(&from, 8);
    if (from.overrun)
        return FAIL(HANSA_ERROR_CORRUPT, "it does not say where its base is");
    chunk.payload = from.next;
    chunk.payload_size = from.left;
    job.delta = &decoder->delta;
    base_match match = hansa_find_loan(target->borrowed, key);
    if (!match.count)
        TRY(hansa_base_resolve(target->base, key, &match));
    for (size_t i = 0; i < match.count; i++) {
        uint64_t hash = 0;
        TRY(decode_from_part(decoder, &chunk, job, &match.parts[i], offset, target, &hash));
        if (hash == chunk.hash)
            return HANSA_OK;
    }
    if (match.count && match.parts->lender)
        return hansa_refuse_other_lender(match.parts->lender);
    return hansa_refuse_base(target->needed_base, target->base,
                             match.count ? "has other values" : "has no tensor of this name, type and shape");
}

static hansa_status decode(record_decoder *decoder, const checked_record *stored,
                           const decode_target *target) {
    const record *header = &stored->header;
    coded_chunk chunk = {header->kind,    header->content_size, header->hash,
                         stored->payload, header->payload_size, header->tail_size};
    decode_job job = {.space = &decoder->space, .out = target->out, .past_cache = target->past_cache};
    codec_need need = need_of(chunk.codec);
    if (need == NEEDS_BASE)
        return decode_by_base(decoder, chunk, job, target);
    if (!job.out) {
        TRY(hansa_buffer_reserve(&decoder->spare, chunk.size));
        job.out = decoder->spare.data;
    }
    return need == NEEDS_SCALE_MODEL
               ? decode_by_scale_model(decoder, chunk, stored->place.content_offset, job)
               : hansa_chunk_decode(job.space, &chunk, job.out, job.past_cache);
}

hansa_status hansa_decode_record(record_decoder *decoder, const checked_record *chunk, decode_target target) {
    assert(record_is_chunk(&chunk->header) && need_of(chunk->header.kind) != NEEDS_PRECEDENT);
    if (need_of(chunk->header.kind) == NEEDS_SCALE_MODEL)
        TRY(parse_scale_model(decoder));
    return blame(decode(decoder, chunk, &target), chunk);
}
