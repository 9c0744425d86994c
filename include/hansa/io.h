/* Sources and sinks: where streams come from and go to.
 *
 * A handle borrows its memory, descriptor or `user` pointer, which must outlive it. It never closes or frees
 * them. Callbacks may run on any of the context's threads. They return 0, or an errno value to fail the call.
 */
#ifndef HANSA_IO_H
#define HANSA_IO_H

#include <hansa/status.h>

HANSA_BEGIN_DECLS

/* A source that can seek is always read from its start, and may serve many calls at once.
 * One that cannot serves a single call. */
typedef struct hansa_source hansa_source;

/* Reads up to `capacity` bytes and sets *size, to 0 only at the end. Calls come one at a time.
 * A call into the library that fails or is cancelled still waits for a read that has begun, from a pipe too.
 */
typedef int hansa_read_fn(void *user, void *out, size_t capacity, size_t *size);

/* Reads exactly `size` bytes at `offset`. Calls may come from several threads at once. */
typedef int hansa_read_at_fn(void *user, uint64_t offset, void *out, size_t size);

HANSA_API hansa_status hansa_source_from_memory(const void *data, size_t size, hansa_source **source);

/* A regular file can seek: the source runs from the descriptor's position to the file's present end, and the
 * position is left alone, except on Windows. Anything else is read as a pipe. On Windows, this and the sink
 * take only descriptors of msvcrt.dll. */
HANSA_API hansa_status hansa_source_from_fd(int fd, hansa_source **source);

/* Opens a regular file, which closing the source closes. */
HANSA_API hansa_status hansa_source_from_path(const char *path, hansa_source **source);

HANSA_API hansa_status hansa_source_from_read(hansa_read_fn *read, void *user, hansa_source **source);

HANSA_API hansa_status hansa_source_from_read_at(hansa_read_at_fn *read_at, void *user, uint64_t size,
                                                 hansa_source **source);

/* Says that a range within the source will soon be read, in several calls, so that a slow source can fetch it
 * in one go. It is only a hint: the range may be the whole source, a call that fails leaves it unread, and
 * other reads come without one. Calls may come from several threads at once, and should not wait. */
typedef void hansa_expect_fn(void *user, uint64_t offset, uint64_t size);

/* For a source from hansa_source_from_read_at(), before it is first used. NULL means no hints. */
HANSA_API hansa_status hansa_source_set_expect(hansa_source *source, hansa_expect_fn *expect);

/* Opens a file that this one needs: another archive of its shared folder, or ONNX's external data. `path`
 * leads there from this file's folder, with "/" between its names. It starts with "../" only within a
 * compressed folder, whose manifest is asked for first. Gives ENOENT if there is no such file. The library
 * closes the new source, which must be able to seek. Calls may come from several threads at once. */
typedef int hansa_neighbour_fn(void *user, const char *path, hansa_source **neighbour);

/* For a source from hansa_source_from_read_at(), before it is first used. */
HANSA_API hansa_status hansa_source_set_neighbours(hansa_source *source, hansa_neighbour_fn *open);

/* Accepts NULL. */
HANSA_API void hansa_source_close(hansa_source *source);

/* A sink takes bytes in order, from one call at a time. */
typedef struct hansa_sink hansa_sink;

/* Writes all `size` bytes. Calls come one at a time. */
typedef int hansa_write_fn(void *user, const void *data, size_t size);

HANSA_API hansa_status hansa_sink_from_memory(void *data, size_t capacity, hansa_sink **sink);

HANSA_API hansa_status hansa_sink_from_fd(int fd, hansa_sink **sink);

HANSA_API hansa_status hansa_sink_from_write(hansa_write_fn *write, void *user, hansa_sink **sink);

/* Bytes written so far. */
HANSA_API uint64_t hansa_sink_size(const hansa_sink *sink);

/* Accepts NULL. Nothing is buffered, so there is nothing to flush. */
HANSA_API void hansa_sink_close(hansa_sink *sink);

HANSA_END_DECLS

#endif
