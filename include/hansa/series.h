/* Training runs: checkpoints as deltas of each other, of which any can be deleted or copied alone.
 * docs/training.md has the rules. */
#ifndef HANSA_SERIES_H
#define HANSA_SERIES_H

#include <hansa/delta.h>
#include <hansa/path.h>

HANSA_BEGIN_DECLS

/* In a chain, one checkpoint in so many is whole. */
#define HANSA_USUAL_CHAIN 8
#define HANSA_LONGEST_CHAIN 64

/* Stores the checkpoints in the folder `run` that are still plain, and frees what only deleted ones needed.
 * `chain` is 1 to HANSA_LONGEST_CHAIN. The flags are HANSA_PATH_ALL and HANSA_COMPRESS_BEST. It waits for any
 * other such call on this folder. A result comes for each checkpoint that is stored or fails. After a failure
 * the others are still done, and the first one is returned. */
HANSA_API hansa_status hansa_series_path(hansa_context *context, const char *run, int chain,
                                         const hansa_path_options *options);

/* Opens the archives of the folder `earlier` as a base for files that you save in `folder`, which must exist.
 * Each such file gets hard links beside it to what it needs, so it is read without a base, and `earlier` may
 * be deleted. A file is stored whole if the chain is full, if a delta gains little, or with a warning if
 * there can be no link. */
HANSA_API hansa_status hansa_base_to_link(hansa_context *context, const char *earlier, const char *folder,
                                          int chain, const hansa_path_options *options, hansa_base **base);

/* Removes those links from a folder which none of its archives needs. Nothing may be saving into it. */
HANSA_API hansa_status hansa_drop_unused_links(const char *folder);

HANSA_END_DECLS

#endif
