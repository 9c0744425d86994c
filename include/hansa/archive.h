/* Random access to an archive: a file that you can still pread. */
#ifndef HANSA_ARCHIVE_H
#define HANSA_ARCHIVE_H

#include <hansa/context.h>
#include <hansa/delta.h>
#include <hansa/io.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* One handle may be used from many threads at once. */
typedef struct hansa_archive hansa_archive;

/* Reads and checks the index. The source must be able to seek, and must outlive the handle. */
HANSA_API hansa_status hansa_archive_open(hansa_source *source, hansa_archive **archive);

/* Accepts NULL. */
HANSA_API void hansa_archive_close(hansa_archive *archive);

/* The size of the original. */
HANSA_API uint64_t hansa_archive_size(const hansa_archive *archive);

/* For an archive of one tensor, a view with its type, shape and flags and no buffer; otherwise NULL.
 * The handle owns it. */
HANSA_API const hansa_tensor *hansa_archive_tensor(const hansa_archive *archive);

/* For a delta, the base that it needs; otherwise NULL. The handle owns it. */
HANSA_API const hansa_base_info *hansa_archive_needed_base(const hansa_archive *archive);

/* Gives later reads a base, which must outlive them. No other thread may be using the handle. NULL is an
 * error if the archive needs a base. */
HANSA_API hansa_status hansa_archive_set_base(hansa_archive *archive, const hansa_base *base);

/* Restores `size` bytes from `offset` of the original. Reads and checks only the chunks that hold them.
 *
 * A chunk that is needed only in part goes into a cache of at most 32 MiB, which the whole process shares, so
 * that short reads near each other are cheap. Its bytes have been checked, and are given again without a look
 * at the source or the base. They go when the archive is closed or is given a base. */
HANSA_API hansa_status hansa_archive_read(hansa_context *context, const hansa_archive *archive,
                                          uint64_t offset, void *out, size_t size);

/* Bytes of the archive that such a range takes. A chunk that lies partly in it counts in proportion. */
HANSA_API hansa_status hansa_archive_stored_size(const hansa_archive *archive, uint64_t offset, uint64_t size,
                                                 uint64_t *stored_size);

HANSA_END_DECLS

#endif
