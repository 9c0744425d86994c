#include "archive/stream.h"

#include "core/error.h"

#include <inttypes.h>

hansa_status hansa_import_compress_options(const hansa_compress_options *theirs,
                                           hansa_compress_options *ours) {
    TRY(hansa_import_struct(ours, sizeof *ours, theirs, SIZE_THROUGH(hansa_compress_options, base),
                            "the options struct"));
    if (ours->flags & ~(uint64_t)(HANSA_COMPRESS_RAW | HANSA_COMPRESS_BEST))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "the options have unknown flags 0x%" PRIx64, ours->flags);
    return HANSA_OK;
}

hansa_status hansa_import_decompress_options(const hansa_decompress_options *theirs,
                                             hansa_decompress_options *ours) {
    return hansa_import_struct(ours, sizeof *ours, theirs, SIZE_THROUGH(hansa_decompress_options, base),
                               "the options struct");
}

hansa_status hansa_report_progress(hansa_progress_fn *progress, void *user, uint64_t read, uint64_t written) {
    if (progress && !progress(user, &(hansa_progress){.read = read, .written = written}))
        return FAIL(HANSA_ERROR_CANCELLED, "cancelled by the progress callback");
    return HANSA_OK;
}
