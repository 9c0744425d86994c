/* Many short ranges, fetched in the order in which they lie and then used in any other.
 *
 * A source with a grain, such as an archive's original, makes a whole chunk for each short range. A cache
 * hides that only while all the chunks fit in it. A batch makes each chunk once, however many there are. */
#ifndef HANSA_IO_BATCH_H
#define HANSA_IO_BATCH_H

#include "io/source.h"

enum { MOST_BATCH_SIZE = 16 << 20, MOST_BATCH_RANGES = 1 << 16, LONGEST_BATCHED = 2048 };

/* Zero it to begin. */
typedef struct read_batch {
    buffer ranges;
    buffer bytes;
    size_t size;  /* of the ranges' bytes */
    size_t jumps; /* ranges that lie far from the one before */
} read_batch;

/* Forgets the ranges, to take others. */
void hansa_batch_clear(read_batch *batch);

bool hansa_batch_is_full(const read_batch *batch);

/* Passes over a range that is long, or whose source has no grain. */
hansa_status hansa_batch_add(read_batch *batch, const hansa_source *source, uint64_t offset, uint64_t size);

/* Fetches nothing if the ranges came nearly in order. Damage too leaves the batch empty, so that it is met by
 * the read that can say which tensor it spoils. */
hansa_status hansa_batch_fetch(read_batch *batch);

/* After a fetch, the bytes of a range that starts as one in the batch and is no longer; or else NULL. */
const uint8_t *hansa_batch_find(const read_batch *batch, const hansa_source *source, uint64_t offset,
                                size_t size);

void hansa_batch_free(read_batch *batch);

#endif
