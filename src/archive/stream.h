/* Writing and restoring an archive in one pass. */
#ifndef HANSA_ARCHIVE_STREAM_H
#define HANSA_ARCHIVE_STREAM_H

#include "archive/decode.h"
#include "io/sink.h"
#include "io/source.h"

#include <hansa/compress.h>
#include <hansa/model.h>

/* Bytes of the original that hold numbers. A wrong hint costs size, and nothing else. */
typedef struct typed_range {
    uint64_t offset;
    uint64_t size;
    hansa_dtype dtype;                   /* HANSA_UNDEFINED has it guessed */
    bool is_kept;                        /* it is another's precedent */
    uint64_t row_length;                 /* in elements; 0 if there are no rows */
    const hansa_block_layout *blocks;    /* if it is a sequence of those */
    base_match base;                     /* of the same size, or else its one wide tensor */
    const narrow_recipe *narrowed;       /* how it follows from that; or NULL */
    const struct typed_range *precedent; /* an earlier one that may hold the same bytes */
} typed_range;

/* Its chunks hold whole multiples of this. */
static inline size_t range_unit(const typed_range *range) {
    return range->narrowed ? hansa_narrow_unit(range->narrowed).size
           : range->blocks ? range->blocks->size
                           : 1;
}

/* Gives it the loan that is meant for it, or else no base. */
static inline void range_take_loan(typed_range *range, const borrowing *borrowed) {
    const loan *found = hansa_loan_at(borrowed, range->offset, range->size);
    range->base = found ? (base_match){&found->part, 1} : (base_match){0};
    range->narrowed = found ? found->narrowed : NULL;
}

static inline bool range_is_borrowed(const typed_range *range) {
    return range->base.count && range->base.parts->lender;
}

/* The last axes that are together long enough to have a scale, as a convolution's kernels are not. */
static inline uint64_t row_length_of(int32_t rank, const int64_t *shape) {
    uint64_t length = 1;
    while (rank > 1 && length < 64)
        length *= (uint64_t)shape[--rank];
    return length;
}

/* Sets `precedent` and `is_kept`, if the source can seek. */
hansa_status hansa_find_precedents(const hansa_source *source, typed_range *ranges, size_t count);

/* No range but the last may be shorter, which is what lets hansa_compress_bound() be tight. */
enum { MIN_RANGE_SIZE = 512 };

typedef struct archive_plan {
    const typed_range *ranges; /* in order, and apart */
    size_t range_count;
    const tensor_view *tensor; /* to record as the archive's content, or NULL */
    const hansa_base *base;    /* if any range needs it */
    const borrowing *borrowed; /* if the archive is for a shared folder */
} archive_plan;

hansa_status hansa_archive_write(hansa_context *context, source_reader *reader, const archive_plan *plan,
                                 hansa_sink *sink, const hansa_compress_options *options);

/* Lets the model layer put a name to a failure. */
typedef struct restore_watcher {
    /* Sees the original's bytes in order, once they are checked. */
    void (*see)(struct restore_watcher *watcher, const uint8_t *data, size_t size);
} restore_watcher;

/* `sink` and `watcher` may be NULL. */
hansa_status hansa_archive_restore(hansa_context *context, source_reader *reader, hansa_sink *sink,
                                   const hansa_decompress_options *options, restore_watcher *watcher);

/* Check a caller's options, which may be NULL, and copy them into this version's struct. */
hansa_status hansa_import_compress_options(const hansa_compress_options *theirs,
                                           hansa_compress_options *ours);
hansa_status hansa_import_decompress_options(const hansa_decompress_options *theirs,
                                             hansa_decompress_options *ours);

hansa_status hansa_report_progress(hansa_progress_fn *progress, void *user, uint64_t read, uint64_t written);

#endif
