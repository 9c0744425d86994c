#include "io/batch.h"

#include "core/bytes.h"
#include "core/error.h"

#include <stdlib.h>

typedef struct batched_range {
    const hansa_source *source;
    uint64_t offset;
    uint32_t size;
    uint32_t spot; /* among the batch's bytes, which are in the order of their use */
} batched_range;

static size_t count_of(const read_batch *batch) {
    return batch->ranges.size / sizeof(batched_range);
}

void hansa_batch_clear(read_batch *batch) {
    batch->ranges.size = batch->size = batch->jumps = 0;
}

bool hansa_batch_is_full(const read_batch *batch) {
    return batch->size + LONGEST_BATCHED > MOST_BATCH_SIZE || count_of(batch) == MOST_BATCH_RANGES;
}

hansa_status hansa_batch_add(read_batch *batch, const hansa_source *source, uint64_t offset, uint64_t size) {
    if (!source->grain || !size || size > LONGEST_BATCHED)
        return HANSA_OK;
    if (batch->size) {
        const batched_range *last = (const batched_range *)batch->ranges.data + count_of(batch) - 1;
        uint64_t distance = max_u64(offset, last->offset) - min_u64(offset, last->offset);
        batch->jumps += source != last->source || distance > source->grain;
    }
    batched_range range = {source, offset, (uint32_t)size, (uint32_t)batch->size};
    TRY(hansa_buffer_append(&batch->ranges, &range, sizeof range));
    batch->size += size;
    return HANSA_OK;
}

static int compare_ranges(const void *first, const void *second) {
    const batched_range *a = first;
    const batched_range *b = second;
    return a->source != b->source ? compare_u64((uintptr_t)a->source, (uintptr_t)b->source)
                                  : compare_u64(a->offset, b->offset);
}

static hansa_status read_in_order(read_batch *batch) {
    batched_range *ranges = (batched_range *)batch->ranges.data;
    TRY(hansa_buffer_reserve(&batch->bytes,
                             batch->size > MOST_BATCH_SIZE / 2 ? MOST_BATCH_SIZE : batch->size));
    qsort(ranges, count_of(batch), sizeof *ranges, compare_ranges);
    for (const batched_range *range = ranges; range < ranges + count_of(batch); range++)
        TRY(hansa_source_read(range->source, range->offset, batch->bytes.data + range->spot, range->size));
    return HANSA_OK;
}

hansa_status hansa_batch_fetch(read_batch *batch) {
    /* A jump can cost a chunk, which takes as long as the other work on some tens of short ranges. */
    enum { RANGES_PER_JUMP = 64 };
    bool is_scattered = batch->jumps > count_of(batch) / RANGES_PER_JUMP + 1;
    hansa_status status = is_scattered ? read_in_order(batch) : HANSA_OK;
    if (!is_scattered || status != HANSA_OK)
        hansa_batch_clear(batch);
    return status == HANSA_ERROR_IO || status == HANSA_ERROR_OUT_OF_MEMORY ? status : HANSA_OK;
}

const uint8_t *hansa_batch_find(const read_batch *batch, const hansa_source *source, uint64_t offset,
                                size_t size) {
    if (!batch->size)
        return NULL;
    const batched_range *found = bsearch(&(batched_range){.source = source, .offset = offset},
                                         batch->ranges.data, count_of(batch), sizeof *found, compare_ranges);
    return found && size <= found->size ? batch->bytes.data + found->spot : NULL;
}

void hansa_batch_free(read_batch *batch) {
    hansa_buffer_free(&batch->ranges);
    hansa_buffer_free(&batch->bytes);
}
