/* Reading ahead of one pass, so that what short deltas need of their base can be fetched as a batch. The
 * records are not checked here: a damaged one only puts the wrong range in the batch. */
#ifndef HANSA_ARCHIVE_LOOKAHEAD_H
#define HANSA_ARCHIVE_LOOKAHEAD_H

#include "archive/base.h"
#include "io/batch.h"

/* Zero all but the first two to begin. */
typedef struct base_lookahead {
    const hansa_source *archive;
    const hansa_base *base;
    uint64_t end; /* of the records that have been looked at */
    buffer room;
    read_batch batch;
} base_lookahead;

/* To be called for each chunk in turn. Says whether the batch may have its base. */
hansa_status hansa_look_ahead(base_lookahead *ahead, const record *chunk, uint64_t stored_offset,
                              bool *is_batched);

/* Gives that base's bytes until the next look, or NULL. */
hansa_status hansa_lookahead_find(const base_lookahead *ahead, const record *chunk, const uint8_t *payload,
                                  const uint8_t **bytes);

void hansa_lookahead_free(base_lookahead *ahead);

#endif
