#include "archive/lookahead.h"

#include "core/error.h"

enum {
    /* A record's header, and a delta's key and offset. */
    TELLING_SIZE = RECORD_HEADER_SIZE + 16,
    BLOCK_SIZE = 16 << 10,
    /* A look ends after so many records in a row that a batch cannot help, since each may cost a read. */
    MOST_PASSED = 8
};

static bool is_short_delta(const record *header) {
    return need_of(header->kind) == NEEDS_BASE && header->kind != CODEC_NARROWED &&
           header->content_size <= LONGEST_BATCHED &&
           header->payload_size >= TELLING_SIZE - RECORD_HEADER_SIZE;
}

/* Leaves *source NULL unless just one part has the range, and it gains from a batch. */
static hansa_status locate(const hansa_base *base, const record *chunk, const uint8_t *payload,
                           const hansa_source **source, uint64_t *offset) {
    base_match match;
    TRY(hansa_base_resolve(base, load_le(payload, 8), &match));
    uint64_t start = load_le(payload + 8, 8);
    const base_part *part = match.count == 1 ? match.parts : NULL;
    bool suits =
        part && part->source->grain && start <= part->size && chunk->content_size <= part->size - start;
    *source = suits ? part->source : NULL;
    *offset = suits ? part->offset + start : 0;
    return HANSA_OK;
}

static hansa_status fill_batch(base_lookahead *ahead) {
    source_span block = {0};
    uint64_t archive_size = ahead->archive->size;
    for (size_t passed = 0; passed < MOST_PASSED && ahead->end + TELLING_SIZE <= archive_size &&
                            !hansa_batch_is_full(&ahead->batch);) {
        if (!block.data || ahead->end + TELLING_SIZE > block.offset + block.size) {
            block = (source_span){ahead->end, min_u64(BLOCK_SIZE, archive_size - ahead->end), NULL};
            TRY(hansa_source_view(ahead->archive, block.offset, block.size, &ahead->room, &block.data));
        }
        const uint8_t *bytes = block.data + (ahead->end - block.offset);
        record header = read_index_entry(bytes);
        if (header.kind == RECORD_END)
            break;
        const hansa_source *source = NULL;
        uint64_t offset = 0;
        if (is_short_delta(&header))
            TRY(locate(ahead->base, &header, bytes + RECORD_HEADER_SIZE, &source, &offset));
        if (source)
            TRY(hansa_batch_add(&ahead->batch, source, offset, header.content_size));
        /* Within the block, passing a record costs nothing. */
        ahead->end += RECORD_HEADER_SIZE + header.payload_size;
        passed = source ? 0 : passed + (ahead->end + TELLING_SIZE > block.offset + block.size);
    }
    return HANSA_OK;
}

hansa_status hansa_look_ahead(base_lookahead *ahead, const record *chunk, uint64_t stored_offset,
                              bool *is_batched) {
    *is_batched = false;
    if (!ahead->base || !is_short_delta(chunk) || !source_can_seek(ahead->archive))
        return HANSA_OK;
    if (stored_offset >= ahead->end) {
        ahead->end = stored_offset;
        hansa_batch_clear(&ahead->batch);
        TRY(fill_batch(ahead));
        TRY(hansa_blame_base(hansa_batch_fetch(&ahead->batch)));
    }
    *is_batched = ahead->batch.size;
    return HANSA_OK;
}

hansa_status hansa_lookahead_find(const base_lookahead *ahead, const record *chunk, const uint8_t *payload,
                                  const uint8_t **bytes) {
    const hansa_source *source = NULL;
    uint64_t offset = 0;
    TRY(locate(ahead->base, chunk, payload, &source, &offset));
    *bytes = hansa_batch_find(&ahead->batch, source, offset, chunk->content_size);
    return HANSA_OK;
}

void hansa_lookahead_free(base_lookahead *ahead) {
    hansa_buffer_free(&ahead->room);
    hansa_batch_free(&ahead->batch);
}
