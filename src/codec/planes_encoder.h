/* What planning a chunk's planes and coding them share. */
#ifndef HANSA_CODEC_PLANES_ENCODER_H
#define HANSA_CODEC_PLANES_ENCODER_H

#include "codec/planes.h"
#include "codec/scales.h"

typedef struct plane_job {
    bool is_raw;
    bool repeats;
    cascade_plan plan;
} plane_job;

typedef struct planes_encoder {
    codec_workspace *space;
    plane_layout layout;
    size_t count;
    chunk_scales scales;
    block_hash *hash; /* or NULL */
    plane_job *jobs;
    uint8_t *planes[MAX_PLANES]; /* in the payload if raw, else in the plane's room */
    uint8_t *plane_rooms[MAX_PLANES];
    uint8_t *ranks[2];
    uint8_t *sample_room;
    uint8_t *sample_planes[MAX_PLANES];
    uint8_t *body_end;
    uint8_t *tail;
    uint8_t *tail_end;
} planes_encoder;

/* Sets the jobs and the scales from a sample, and *repeats unless that is NULL. */
hansa_status hansa_planes_plan(planes_encoder *encoder, const uint8_t *data, size_t size, plane_hints hints,
                               bool *repeats);

#endif
