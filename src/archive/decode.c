#include "archive/decode.h"

#include "core/cursor.h"
#include "core/error.h"

void hansa_record_decoder_free(record_decoder *decoder) {
    hansa_workspace_free(&decoder->space);
    delta_workspace_free(&decoder->delta);
    hansa_base_reader_free(&decoder->base);
    hansa_buffer_free(&decoder->spare);
    hansa_scale_model_free(&decoder->model);
}

static hansa_status blame(hansa_status status, const checked_record *culprit) {
    if (status == HANSA_OK || status == HANSA_ERROR_WRONG_BASE)
        return status;
    hansa_set_error("%s: %s", status == HANSA_ERROR_CORRUPT ? "is damaged" : "cannot be decoded",
                    hansa_last_error());
    return hansa_blame_record(status, culprit->place.stored_offset);
}

hansa_status hansa_decoder_take_model(record_decoder *decoder, const checked_record *model) {
    decoder->model_place = 0;
    TRY(blame(
        hansa_scale_model_read(&decoder->space, model->payload, model->header.payload_size, &decoder->model),
        model));
    decoder->model_place = model->place.stored_offset;
    decoder->model_content_offset = model->place.content_offset;
    return HANSA_OK;
}

/* The payload has passed its check, so a result that fails its own is the base's fault. */
static hansa_status decode_delta(record_decoder *decoder, coded_chunk chunk, uint64_t content_offset,
                                 decode_target target) {
    cursor from = {.next = chunk.payload, .left = chunk.payload_size};
    base_match match = hansa_base_find(target.base, cursor_number(&from, 8));
    uint64_t offset = cursor_number(&from, 8);
    if (from.overrun)
        return FAIL(HANSA_ERROR_CORRUPT, "it does not say where its base is");
    if (target.update && offset != content_offset)
        return FAIL(HANSA_ERROR_UNSUPPORTED, "it moves its base, and so cannot be applied in place");
    chunk.payload = from.next;
    chunk.payload_size = from.left;
    for (const base_part *part = match.parts; match.count && part < match.parts + match.count; part++) {
        if (offset > part->size || chunk.size > part->size - offset)
            return FAIL(HANSA_ERROR_CORRUPT, "it passes the end of its base");
        const uint8_t *base = NULL;
        uint64_t hash = 0;
        TRY(hansa_base_view(&decoder->base, part, offset, chunk.size, &base));
        if (target.update == UPDATE_APPLY && base == target.out)
            return hansa_delta_apply(&decoder->space, &decoder->delta, &chunk, target.out);
        TRY(hansa_delta_decode(&decoder->space, &decoder->delta, &chunk, base, target.out, target.past_cache,
                               &hash));
        if (hash == chunk.hash)
            return HANSA_OK;
    }
    return hansa_refuse_base(target.needed_base, target.base,
                             match.count ? "has other values" : "has no tensor of this name, type and shape");
}

static hansa_status decode(record_decoder *decoder, const checked_record *stored, decode_target target) {
    const record *header = &stored->header;
    coded_chunk chunk = {header->kind,    header->content_size, header->hash,
                         stored->payload, header->payload_size, header->tail_size};
    if (codec_needs_base(chunk.codec))
        return decode_delta(decoder, chunk, stored->place.content_offset, target);
    if (!target.out) {
        TRY(hansa_buffer_reserve(&decoder->spare, chunk.size));
        target.out = decoder->spare.data;
    }
    if (chunk.codec != CODEC_MODELLED)
        return hansa_chunk_decode(&decoder->space, &chunk, target.out, target.past_cache);
    if (!decoder->model_place)
        return FAIL(HANSA_ERROR_CORRUPT, "no scale model comes before it");
    return hansa_modelled_decode(&decoder->space, &decoder->model, &chunk,
                                 stored->place.content_offset - decoder->model_content_offset, target.out);
}

hansa_status hansa_decode_record(record_decoder *decoder, const checked_record *chunk, decode_target target) {
    return blame(decode(decoder, chunk, target), chunk);
}

hansa_status hansa_read_duplicate(const checked_record *duplicate, uint64_t *twin_offset) {
    *twin_offset = duplicate->header.payload_size == 8 ? load_le(duplicate->payload, 8) : UINT64_MAX;
    return *twin_offset < duplicate->place.content_offset ? HANSA_OK : hansa_check_twin(duplicate, NULL);
}

hansa_status hansa_check_twin(const checked_record *duplicate, const checked_record *twin) {
    if (twin && twin->header.flags & RECORD_KEPT && twin->header.hash == duplicate->header.hash &&
        twin->header.content_size == duplicate->header.content_size)
        return HANSA_OK;
    return blame(FAIL(HANSA_ERROR_CORRUPT, "it repeats no chunk that was kept"), duplicate);
}
