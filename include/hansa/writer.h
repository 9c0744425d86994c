/* Compressing a file as it is written, in pieces of any size.
 *
 * The archive is the one that hansa_compress_stream() makes of the same bytes from a pipe, however they are
 * cut. Memory does not grow with the file, except for the index: beside what that call takes, a writer holds
 * 512 KiB for each thread, or 4 MiB with HANSA_COMPRESS_BEST.
 */
#ifndef HANSA_WRITER_H
#define HANSA_WRITER_H

#include <hansa/compress.h>

HANSA_BEGIN_DECLS

/* One call at a time may use a handle. The context's threads work, and callbacks run, only during a call. */
typedef struct hansa_writer hansa_writer;

/* The options are copied. The context, the sink and the options' base must outlive the handle. */
HANSA_API hansa_status hansa_writer_open(hansa_context *context, hansa_sink *sink,
                                         const hansa_compress_options *options, hansa_writer **writer);

/* Takes the file's next bytes. It may hold some back, so an error can be due to an earlier piece. Once a call
 * has failed, every later one gives the same error. */
HANSA_API hansa_status hansa_writer_write(hansa_writer *writer, const void *data, size_t size);

/* Writes what was held back, and the archive's end. Until this has succeeded, what the sink has been given
 * never passes as an archive. */
HANSA_API hansa_status hansa_writer_finish(hansa_writer *writer);

/* Frees the handle, and writes nothing. Accepts NULL. */
HANSA_API void hansa_writer_close(hansa_writer *writer);

HANSA_END_DECLS

#endif
