/* Turning a span of the original into finished records. */
#ifndef HANSA_ARCHIVE_ENCODE_H
#define HANSA_ARCHIVE_ENCODE_H

#include "archive/base.h"
#include "archive/stream.h"
#include "delta/delta.h"
#include "scale_model/model.h"

/* What one thread needs. Zero it to begin. */
typedef struct record_encoder {
    codec_workspace space;
    delta_workspace delta;
    scale_model scale_model;
    buffer base;
    buffer predicted;
    buffer precedent;
    buffer payload;
    buffer plain; /* records with no scale model */
    buffer blocks;
} record_encoder;

void hansa_record_encoder_free(record_encoder *encoder);

enum { COMPARED_SAMPLE = 2048 };

/* Gives the part that is most like the first COMPARED_SAMPLE bytes of `data`, from `offset` on. */
hansa_status hansa_choose_part(record_encoder *encoder, base_match match, uint64_t offset,
                               const uint8_t *data, size_t data_size, const base_part **chosen);

typedef struct span_job {
    const hansa_source *source;
    source_span span;
    const typed_range *range; /* which holds the span */
    const uint8_t *base;      /* the bytes of the range's one part of a base, if they are at hand; or NULL */
    bool is_best;
    uint8_t *out;
    size_t out_size; /* so far */
} span_job;

/* What `out` must hold. */
size_t hansa_span_bound(size_t size);

hansa_status hansa_encode_span(record_encoder *encoder, span_job *job);

#endif
