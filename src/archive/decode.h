/* Restoring one chunk, with whatever its codec needs. */
#ifndef HANSA_ARCHIVE_DECODE_H
#define HANSA_ARCHIVE_DECODE_H

#include "archive/base.h"
#include "delta/delta.h"
#include "scale_model/model.h"

/* An update in place first rehearses, which checks everything and writes nothing. */
typedef enum update_step { UPDATE_NONE, UPDATE_REHEARSE, UPDATE_APPLY } update_step;

/* What one thread needs. Zero it to begin. */
typedef struct record_decoder {
    codec_workspace space;
    delta_workspace delta;
    base_reader base;
    buffer spare;
    scale_model model;
    uint64_t model_place; /* where its record is stored; 0 if it has none */
    uint64_t model_content_offset;
} record_decoder;

void hansa_record_decoder_free(record_decoder *decoder);

/* A record that hansa_read_record() has passed. */
typedef struct checked_record {
    record header;
    const uint8_t *payload;
    record_place place;
} checked_record;

hansa_status hansa_decoder_take_model(record_decoder *decoder, const checked_record *model);

typedef struct decode_target {
    uint8_t *out; /* NULL only checks */
    bool past_cache;
    update_step update;
    const hansa_base *base;
    const hansa_base_info *needed_base;
} decode_target;

/* For any chunk but a duplicate. A modelled one needs its model taken first. */
hansa_status hansa_decode_record(record_decoder *decoder, const checked_record *chunk, decode_target target);

/* The content offset of the chunk that a duplicate repeats. */
hansa_status hansa_read_duplicate(const checked_record *duplicate, uint64_t *twin_offset);

/* `twin` is what was found there, or NULL. */
hansa_status hansa_check_twin(const checked_record *duplicate, const checked_record *twin);

#endif
