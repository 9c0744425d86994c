/* The table of codecs: what each needs beside its payload, and how it is decoded. */
#ifndef HANSA_ARCHIVE_CODECS_H
#define HANSA_ARCHIVE_CODECS_H

#include "codec/chunk.h"

typedef enum codec_need {
    NEEDS_NOTHING,
    NEEDS_SCALE_MODEL, /* the last one before the chunk */
    NEEDS_PRECEDENT,   /* an earlier chunk with the same bytes, which is decoded in its place */
    NEEDS_BASE         /* a part of a base, whose key and a place in it start the payload */
} codec_need;

/* How much of a payload is its tail. */
typedef enum tail_rule { TAIL_NONE, TAIL_ANY, TAIL_ALL } tail_rule;

/* A decoder's memory, and whatever its codec needs. */
typedef struct decode_job {
    codec_workspace *space;
    uint8_t *out;    /* may be NULL if the codec needs a base */
    bool past_cache; /* `out` will not be read soon */
    struct scale_model *scale_model;
    uint64_t scale_model_offset; /* of the chunk, from the scale model's first element */
    struct delta_workspace *delta;
    const uint8_t *base;
} decode_job;

typedef struct codec_info {
    codec_need need;
    tail_rule tail;
    /* Gives the hash of the result, which the caller compares. An error's message goes on from "the chunk is
     * damaged: ". NULL for a duplicate, and for a narrowed chunk, which reads its base itself. */
    hansa_status (*decode)(const decode_job *job, const coded_chunk *chunk, uint64_t *hash);
} codec_info;

/* By the numbers in codec/payload.h. */
const codec_info *hansa_codec_info(unsigned codec);

/* For any kind of record, known or not. */
static inline codec_need need_of(unsigned kind) {
    return kind < CODEC_COUNT ? hansa_codec_info(kind)->need : NEEDS_NOTHING;
}

static inline bool tail_suits(tail_rule rule, size_t tail_size, size_t payload_size) {
    return rule == TAIL_ANY || tail_size == (rule == TAIL_ALL ? payload_size : 0);
}

/* Decodes a chunk whose codec needs nothing, and checks its hash. */
hansa_status hansa_chunk_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                bool past_cache);

#endif
