#include "archive/encode.h"

#include "archive/narrowed.h"
#include "blocks/choose.h"
#include "codec/guess.h"
#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

enum {
    /* A chunk that has shrunk this many times is not worth another codec's try. */
    GOOD_ENOUGH = 32,
    /* The same for a narrowed one. Alone, it would hardly shrink at all. */
    GOOD_IF_NARROWED = 5,
    /* Below this, a scale model costs more than it saves. */
    SMALLEST_MODELLED = 16 << 10
};

/* Elements of one type within a span. */
typedef struct run {
    const uint8_t *data;
    uint64_t offset; /* in the original */
    size_t size;
    hansa_dtype dtype;
} run;

void hansa_record_encoder_free(record_encoder *encoder) {
    hansa_workspace_free(&encoder->space);
    delta_workspace_free(&encoder->delta);
    hansa_buffer_free(&encoder->base);
    hansa_buffer_free(&encoder->predicted);
    hansa_scale_model_free(&encoder->scale_model);
    hansa_buffer_free(&encoder->precedent);
    hansa_buffer_free(&encoder->payload);
    hansa_buffer_free(&encoder->plain);
    hansa_buffer_free(&encoder->blocks);
}

size_t hansa_span_bound(size_t size) {
    return size + (2 * (size / SHORTEST_RUN) + 1) * RECORD_HEADER_SIZE + PAYLOAD_SLACK;
}

/* Returns the record's size. */
static size_t put_record(const coded_chunk *chunk, uint8_t flags, uint64_t offset, uint8_t *out) {
    record header = {.kind = chunk->codec,
                     .flags = flags,
                     .content_size = (uint32_t)chunk->size,
                     .payload_size = (uint32_t)chunk->payload_size,
                     .tail_size = (uint32_t)chunk->tail_size,
                     .hash = chunk->hash};
    hansa_write_record_header(&header, chunk->payload, offset, out);
    if (chunk->payload != out + RECORD_HEADER_SIZE)
        memcpy(out + RECORD_HEADER_SIZE, chunk->payload, chunk->payload_size);
    return RECORD_HEADER_SIZE + chunk->payload_size;
}

static hansa_status try_duplicate(record_encoder *encoder, const span_job *job, run piece,
                                  coded_chunk *chunk) {
    uint64_t precedent_offset = job->range->precedent->offset + (piece.offset - job->range->offset);
    const uint8_t *precedent = NULL;
    TRY(hansa_source_view(job->source, precedent_offset, piece.size, &encoder->precedent, &precedent));
    if (memcmp(precedent, piece.data, piece.size) != 0)
        return HANSA_OK;
    TRY(hansa_append_number(&encoder->payload, precedent_offset, 8));
    *chunk = (coded_chunk){CODEC_DUPLICATE,       piece.size, hash_bytes(piece.data, piece.size, 0),
                           encoder->payload.data, 8,          8};
    return HANSA_OK;
}

hansa_status hansa_choose_part(record_encoder *encoder, base_match match, uint64_t offset,
                               const uint8_t *data, size_t data_size, const base_part **chosen) {
    size_t size = min_u64(data_size, COMPARED_SAMPLE);
    size_t most_alike = 0;
    *chosen = match.parts;
    for (size_t i = 0; match.count > 1 && i < match.count; i++) {
        const uint8_t *sample = NULL;
        TRY(hansa_base_view(&match.parts[i], offset, size, &encoder->base, &sample));
        size_t alike = 0;
        for (size_t at = 0; at < size; at++)
            alike += sample[at] == data[at];
        *chosen = alike > most_alike ? &match.parts[i] : *chosen;
        most_alike = max_u64(alike, most_alike);
    }
    return HANSA_OK;
}

static row_grid grid_of(const typed_range *range, run piece, unsigned width) {
    size_t length = range->row_length;
    return (row_grid){length, length ? (piece.offset - range->offset) / width % length : 0};
}

static hansa_status try_delta(record_encoder *encoder, const span_job *job, run piece, unsigned width,
                              coded_chunk *chunk) {
    const typed_range *range = job->range;
    uint64_t offset = piece.offset - range->offset;
    const base_part *part = NULL;
    const uint8_t *base = job->base ? job->base + offset : NULL;
    TRY(hansa_choose_part(encoder, range->base, offset, piece.data, piece.size, &part));
    if (!offset && part->size > piece.size)
        source_expect(part->source, part->offset, part->size);
    if (!base)
        TRY(hansa_base_view(part, offset, piece.size, &encoder->base, &base));
    TRY(hansa_buffer_append(&encoder->payload, (uint64_t[]){part->key, offset}, 16));
    delta_elements elements = {width, piece.dtype == HANSA_FLOAT32 && width == 4,
                               grid_of(range, piece, width)};
    return hansa_delta_encode(&encoder->space, &encoder->delta, piece.data, base, piece.size, elements,
                              &encoder->payload, chunk);
}

static hansa_status try_narrowed(record_encoder *encoder, const span_job *job, run piece,
                                 coded_chunk *chunk) {
    const typed_range *range = job->range;
    return hansa_narrowed_encode(
        (narrowed_room){&encoder->space, &encoder->delta, &encoder->base, &encoder->predicted},
        (narrow_piece){range->narrowed, job->source, piece.offset - range->offset, piece.data, piece.size},
        range->base.parts, &encoder->payload, chunk);
}

static hansa_status add_chunk(record_encoder *encoder, span_job *job, run piece) {
    const typed_range *range = job->range;
    unsigned width = hansa_layout_of(piece.dtype, piece.size).width;
    coded_chunk chunk = {.payload = piece.data, .payload_size = SIZE_MAX};
    encoder->payload.size = 0;
    bool refers =
        (range->precedent || range->base.count) && !hansa_chunk_is_constant(piece.data, piece.size, width);
    if (refers && range->precedent)
        TRY(try_duplicate(encoder, job, piece, &chunk));
    if (refers && range->base.count && !chunk.size)
        TRY(range->narrowed ? try_narrowed(encoder, job, piece, &chunk)
                            : try_delta(encoder, job, piece, width, &chunk));
    uint8_t *out = job->out + job->out_size;
    if (chunk.payload_size > piece.size / (range->narrowed ? GOOD_IF_NARROWED : GOOD_ENOUGH)) {
        coded_chunk alone;
        TRY(hansa_encode_alone(&encoder->space, piece.data, piece.size, piece.dtype,
                               grid_of(range, piece, width), range->blocks, out + RECORD_HEADER_SIZE,
                               &encoder->blocks, &alone));
        chunk = alone.payload_size <= chunk.payload_size ? alone : chunk;
    }
    job->out_size += put_record(&chunk, range->is_kept ? RECORD_KEPT : 0, piece.offset, out);
    return HANSA_OK;
}

static hansa_status add_chunks(record_encoder *encoder, span_job *job, run whole) {
    size_t step = CHUNK_SIZE - CHUNK_SIZE % range_unit(job->range);
    for (size_t done = 0; done < whole.size; done += step)
        TRY(add_chunk(
            encoder, job,
            (run){whole.data + done, whole.offset + done, min_u64(step, whole.size - done), whole.dtype}));
    return HANSA_OK;
}

/* Leaves the model's payload in the encoder's. */
static hansa_status fit_scale_model(record_encoder *encoder, const typed_range *range, run whole) {
    const dtype_info *type = hansa_dtype_info(whole.dtype);
    TRY(hansa_fit_scales(whole.data, whole.size, type, range->row_length,
                         (whole.offset - range->offset) / (type->bits / 8U), &encoder->scale_model));
    hansa_fit_rungs(whole.data, whole.size, &encoder->scale_model);
    encoder->payload.size = 0;
    return hansa_scale_model_append(&encoder->space, &encoder->scale_model, &encoder->payload);
}

/* Adds a scale model, and each chunk as a ladder or as it is in `plain`, whichever is smaller. Adds nothing
 * unless all that is smaller than `plain`. */
static hansa_status try_scale_model(record_encoder *encoder, span_job *job, run whole,
                                    const span_job *plain) {
    TRY(fit_scale_model(encoder, job->range, whole));
    const buffer *model = &encoder->payload;
    if (RECORD_HEADER_SIZE + model->size + INDEX_ENTRY_SIZE >= plain->out_size)
        return HANSA_OK;
    uint8_t *out = job->out + job->out_size;
    const uint8_t *const end = out + plain->out_size - INDEX_ENTRY_SIZE;
    out += put_record(&(coded_chunk){RECORD_SCALE_MODEL, 0, 0, model->data, model->size, model->size}, 0,
                      whole.offset, out);
    const uint8_t *present = plain->out;
    for (size_t done = 0; done < whole.size;) {
        record header = read_record_fields(present);
        coded_chunk chunk = {header.kind,         header.content_size,
                             header.hash,         present + RECORD_HEADER_SIZE,
                             header.payload_size, header.tail_size};
        if (end - out <= RECORD_HEADER_SIZE)
            return HANSA_OK;
        size_t room = (size_t)(end - out) - RECORD_HEADER_SIZE;
        if (chunk.payload_size > chunk.size / GOOD_ENOUGH)
            TRY(hansa_ladder_encode(&encoder->space, &encoder->scale_model, whole.data + done, done,
                                    out + RECORD_HEADER_SIZE, min_u64(chunk.payload_size, room), &chunk));
        if (chunk.payload_size >= room)
            return HANSA_OK;
        out += put_record(&chunk, header.flags, whole.offset + done, out);
        present += RECORD_HEADER_SIZE + header.payload_size;
        done += header.content_size;
    }
    job->out_size = (size_t)(out - job->out);
    return HANSA_OK;
}

static hansa_status add_run(record_encoder *encoder, span_job *job, size_t from, size_t to,
                            hansa_dtype dtype) {
    run whole = {job->span.data + from, job->span.offset + from, to - from, dtype};
    const dtype_info *type = hansa_dtype_info(dtype);
    if (!job->is_best || !scale_model_suits(type) || whole.size % (type->bits / 8U) ||
        whole.size < SMALLEST_MODELLED)
        return add_chunks(encoder, job, whole);
    /* Only the default's own records can show that we are no larger. They seldom win, so they wait aside. */
    TRY(hansa_buffer_reserve(&encoder->plain, hansa_span_bound(whole.size)));
    span_job plain = *job;
    plain.out = encoder->plain.data;
    plain.out_size = 0;
    TRY(add_chunks(encoder, &plain, whole));
    size_t start = job->out_size;
    if (plain.out_size > whole.size / GOOD_ENOUGH)
        TRY(try_scale_model(encoder, job, whole, &plain));
    if (job->out_size == start) {
        memcpy(job->out + start, plain.out, plain.out_size);
        job->out_size += plain.out_size;
    }
    return HANSA_OK;
}

hansa_status hansa_encode_span(record_encoder *encoder, span_job *job) {
    const source_span *span = &job->span;
    assert(span->size && span->data && job->out);
    assert(!job->range->precedent || source_can_seek(job->source));
    hansa_dtype dtype = job->range->dtype;
    size_t done = 0;
    job->out_size = 0;
    for (guessed_run found; dtype == HANSA_UNDEFINED && hansa_guess_run(span->data, span->size, done, &found);
         done = found.end) {
        TRY(add_run(encoder, job, done, found.start, dtype));
        TRY(add_run(encoder, job, found.start, found.end, found.dtype));
    }
    return add_run(encoder, job, done, span->size, dtype);
}
