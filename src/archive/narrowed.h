/* A chunk of a narrow tensor, coded as its difference from what its wide tensor predicts. The wide tensor is
 * a part of a base, or a loan. */
#ifndef HANSA_ARCHIVE_NARROWED_H
#define HANSA_ARCHIVE_NARROWED_H

#include "archive/base.h"
#include "delta/delta.h"
#include "narrow/recipe.h"

/* Memory that a thread lends for one chunk. */
typedef struct narrowed_room {
    codec_workspace *space;
    delta_workspace *delta;
    buffer *wide, *predicted;
} narrowed_room;

/* Whole units of a narrow tensor. */
typedef struct narrow_piece {
    const narrow_recipe *recipe;
    const hansa_source *source; /* which has its scales */
    uint64_t offset;            /* in the tensor */
    const uint8_t *data;
    size_t size;
} narrow_piece;

/* Appends to `payload`, and describes the whole of that in `chunk`. */
hansa_status hansa_narrowed_encode(narrowed_room room, narrow_piece piece, const base_part *wide,
                                   buffer *payload, coded_chunk *chunk);

/* A chunk whose key has been read. */
typedef struct narrowed_chunk {
    coded_chunk rest;   /* of its payload */
    uint64_t first;     /* the number of its first element */
    uint64_t following; /* how many bytes after it are about to be read, if its wide tensor is to be told */
} narrowed_chunk;

/* As hansa_delta_decode(). */
hansa_status hansa_narrowed_decode(narrowed_room room, const narrowed_chunk *chunk, const base_part *wide,
                                   uint8_t *out, bool past_cache, uint64_t *hash);

/* The growth is how many bytes this thread is reading for each of the outermost narrowed chunk. Returns what
 * it was. */
float hansa_swap_growth(float next);

#endif
