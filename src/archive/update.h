/* Turning a tensor into what an archive of one holds, where that may be a delta against the tensor itself. */
#ifndef HANSA_ARCHIVE_UPDATE_H
#define HANSA_ARCHIVE_UPDATE_H

#include "archive/index.h"

#include <hansa/compress.h>

/* Changes all of the tensor, or fails and changes nothing. The archive lies in memory, and the tensor is the
 * only part of the base that has `key`. */
hansa_status hansa_update_in_place(hansa_context *context, const hansa_archive *archive, uint64_t key,
                                   const tensor_view *tensor, const hansa_decompress_options *options);

#endif
