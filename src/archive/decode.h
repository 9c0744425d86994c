/* Restoring one chunk, with whatever its codec needs. Every reader of archives comes through here. */
#ifndef HANSA_ARCHIVE_DECODE_H
#define HANSA_ARCHIVE_DECODE_H

#include "archive/borrowing.h"
#include "archive/table.h"
#include "delta/delta.h"
#include "scale_model/model.h"

/* The last one that a chunk needed, since its neighbours need the same. */
typedef struct held_scale_model {
    checked_record stored; /* its stored offset is 0 if there is none */
    buffer room;
    bool is_parsed;
    scale_model parsed;
} held_scale_model;

/* What one thread needs to read one archive. Zero it to begin. */
typedef struct record_decoder {
    buffer input; /* for the chunk's record */
    codec_workspace space;
    delta_workspace delta;
    buffer base;
    buffer spare;
    held_scale_model scale_model;
} record_decoder;

void hansa_record_decoder_free(record_decoder *decoder);

/* About how much memory it holds. */
size_t hansa_record_decoder_size(const record_decoder *decoder);

/* Gives it all the memory that `other` has, so that it can decode whatever that has decoded and allocate
 * nothing. */
hansa_status hansa_record_decoder_equip(record_decoder *decoder, const record_decoder *other);

/* Readies it for another archive. */
static inline void record_decoder_forget(record_decoder *decoder) {
    decoder->scale_model.stored.place.stored_offset = 0;
}

/* Fetches the records that a chunk needs, from among those before `number` in the table. A duplicate is
 * replaced by its precedent. Of any other chunk only the kind is used, so it need not be loaded yet. */
hansa_status hansa_follow_references(record_decoder *decoder, const record_table *table, size_t number,
                                     checked_record *chunk);

typedef struct decode_target {
    uint8_t *out; /* NULL only checks */
    bool past_cache;
    bool is_rehearsed; /* it has passed its check against this very base, which may be `out` */
    const hansa_base *base;
    const hansa_base_info *needed_base;
    const borrowing *borrowed; /* may be NULL */
    const uint8_t *base_bytes; /* those of the one part that the chunk can need, if they are at hand */
    /* So that a base can be told what to expect: whether a read starts in this chunk, and how many bytes it
     * takes after it. */
    bool is_first;
    uint64_t following;
} decode_target;

/* For a chunk whose references have been followed. It no longer needs the table. */
hansa_status hansa_decode_record(record_decoder *decoder, const checked_record *chunk, decode_target target);

#endif
