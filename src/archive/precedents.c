/* Finds ranges that may repeat earlier ones, their precedents. The encoder compares the bytes of each chunk
 * before it believes that. */
#include "archive/stream.h"

#include "archive/container.h"
#include "core/error.h"

#include <stdlib.h>

/* A sample is taken from the middle, since the first rows of an embedding may be padding. */
enum { SAMPLE_SIZE = MIN_RANGE_SIZE };

typedef struct candidate {
    typed_range *range;
    uint64_t hash;
} candidate;

typedef struct precedent_search {
    const hansa_source *source;
    buffer room;
} precedent_search;

static bool alike(const candidate *a, const candidate *b) {
    return a->range->size == b->range->size && a->hash == b->hash;
}

static int compare_candidates(const void *first, const void *second) {
    const candidate *a = first;
    const candidate *b = second;
    if (a->range->size != b->range->size)
        return compare_u64(a->range->size, b->range->size);
    return a->hash != b->hash ? compare_u64(a->hash, b->hash)
                              : compare_u64(a->range->offset, b->range->offset);
}

static size_t count_alike(const candidate *first, const candidate *end) {
    size_t count = 1;
    while (first + count < end && alike(first, first + count))
        count++;
    return count;
}

/* Splits each group of at least `least` by a hash of a sample, or of everything. */
static hansa_status refine(precedent_search *search, candidate *all, size_t count, size_t least,
                           bool samples) {
    for (size_t first = 0, group = 0; first < count; first += group) {
        group = count_alike(all + first, all + count);
        for (candidate *each = all + first; group >= least && each < all + first + group; each++) {
            uint64_t size = samples ? SAMPLE_SIZE : each->range->size;
            uint64_t start = each->range->offset + (each->range->size - size) / 2;
            for (uint64_t done = 0; done < size; done += CHUNK_SIZE) {
                const uint8_t *data = NULL;
                size_t part = min_u64(CHUNK_SIZE, size - done);
                TRY(hansa_source_view(search->source, start + done, part, &search->room, &data));
                each->hash = hash_bytes(data, part, each->hash);
            }
        }
    }
    qsort(all, count, sizeof *all, compare_candidates);
    return HANSA_OK;
}

/* A pair with one sample needs no closer look. Among more, the first might be the odd one out. */
static hansa_status link_precedents(precedent_search *search, candidate *all, size_t count) {
    qsort(all, count, sizeof *all, compare_candidates);
    TRY(refine(search, all, count, 2, true));
    TRY(refine(search, all, count, 3, false));
    for (size_t first = 0, group = 0; first < count; first += group) {
        group = count_alike(all + first, all + count);
        all[first].range->is_kept = group > 1;
        for (size_t i = 1; i < group; i++)
            all[first + i].range->precedent = all[first].range;
    }
    return HANSA_OK;
}

/* A duplicate of a borrowed range would lie deeper in the loans than whoever planned them knows. */
hansa_status hansa_find_precedents(const hansa_source *source, typed_range *ranges, size_t count) {
    if (!source_can_seek(source))
        return HANSA_OK;
    candidate *all = malloc((count + 1) * sizeof *all);
    if (!all)
        return FAIL_MEMORY("the list of tensors");
    size_t candidates = 0;
    for (size_t i = 0; i < count; i++)
        if (ranges[i].size >= SAMPLE_SIZE && ranges[i].offset + ranges[i].size <= source->size &&
            ranges[i].dtype != HANSA_UNDEFINED && !range_is_borrowed(&ranges[i]))
            all[candidates++] = (candidate){.range = &ranges[i]};
    precedent_search search = {.source = source};
    hansa_status status = link_precedents(&search, all, candidates);
    hansa_buffer_free(&search.room);
    free(all);
    return status;
}
