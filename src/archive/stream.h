/* Writing and restoring an archive in one pass. */
#ifndef HANSA_ARCHIVE_STREAM_H
#define HANSA_ARCHIVE_STREAM_H

#include "core/view.h"
#include "io/sink.h"
#include "io/source.h"

#include <hansa/compress.h>

/* Bytes of the original that hold numbers. A wrong hint costs size, and nothing else. */
typedef struct typed_range {
    uint64_t offset;
    uint64_t size;
    hansa_dtype dtype;
} typed_range;

/* No range but the last may be shorter, which is what lets hansa_compress_bound() be tight. */
enum { MIN_RANGE_SIZE = 512 };

typedef struct archive_plan {
    const typed_range *ranges; /* in order, and apart */
    size_t range_count;
    const tensor_view *tensor; /* to record as the archive's content, or NULL */
    uint64_t least_size;       /* an input that ends before this gives HANSA_ERROR_TRUNCATED */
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
