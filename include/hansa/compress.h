/* Lossless compression of files, buffers and tensors. All three give the same kind of archive.
 *
 * The same input gives the same archive on every CPU and thread count, given one version of Hansa and of
 * zstd. Decompression checks every byte. A descriptor or callback sink gets only bytes that passed their
 * check. After a failure, memory given for output holds nothing of use.
 */
#ifndef HANSA_COMPRESS_H
#define HANSA_COMPRESS_H

#include <hansa/context.h>
#include <hansa/delta.h>
#include <hansa/io.h>
#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* The library owns this struct, and later versions may add fields at its end. */
typedef struct hansa_progress {
    uint64_t read; /* so far */
    uint64_t written;
    uint64_t total; /* in calls that take paths, what there is to read of this input; 0 if that is unknown */
} hansa_progress;

/* Is called after each chunk, and returns false to cancel the call. Calls come one at a time, on any of the
 * context's threads. */
typedef bool hansa_progress_fn(void *user, const hansa_progress *progress);

/* Gets one printable line about something that does not stop the call. */
typedef void hansa_warning_fn(void *user, const char *message);

/* Take the input even if it looks like a failed download, and give no warning if it is an archive already. */
#define HANSA_COMPRESS_RAW 1U
/* Code floats more closely: nearly a percentage point smaller, and two to four times slower. */
#define HANSA_COMPRESS_BEST 2U

/* Wherever options are taken, NULL gives the defaults. */
typedef struct hansa_compress_options {
    size_t struct_size;
    uint64_t flags; /* HANSA_COMPRESS_* */
    hansa_progress_fn *progress;
    hansa_warning_fn *warning;
    void *user;             /* passed to the callbacks */
    const hansa_base *base; /* to make a delta against */
} hansa_compress_options;

typedef struct hansa_decompress_options {
    size_t struct_size;
    hansa_progress_fn *progress;
    void *user;
    const hansa_base *base; /* for a delta; other archives ignore it */
} hansa_decompress_options;

/* clang-format off */
#define HANSA_COMPRESS_OPTIONS_INIT {sizeof(hansa_compress_options), 0, NULL, NULL, NULL, NULL}
#define HANSA_DECOMPRESS_OPTIONS_INIT {sizeof(hansa_decompress_options), NULL, NULL, NULL}
/* clang-format on */

/* Compresses a file in one pass. A safetensors file, known by its content, is coded tensor by tensor; in any
 * other, numbers are found from the data. If the source can seek, identical tensors are stored once.
 * A cut safetensors file, a git-lfs pointer and a web page are refused with
 * HANSA_ERROR_FAILED_DOWNLOAD. What a failed call has written never passes as an archive. */
HANSA_API hansa_status hansa_compress_stream(hansa_context *context, hansa_source *source, hansa_sink *sink,
                                             const hansa_compress_options *options);

/* Restores the original bytes in one pass. With a NULL sink it only verifies. From a pipe, tensors that the
 * archive repeats are kept in a nameless file in TMPDIR. */
HANSA_API hansa_status hansa_decompress_stream(hansa_context *context, hansa_source *source, hansa_sink *sink,
                                               const hansa_decompress_options *options);

/* A capacity that always suffices for hansa_compress_buffer() and hansa_compress_tensor() on `size` bytes.
 * 0 if it does not fit in a size_t. */
HANSA_API size_t hansa_compress_bound(size_t size);

/* The stream calls, for a file that is in memory. hansa_archive_size() gives the capacity to decompress into.
 */
HANSA_API hansa_status hansa_compress_buffer(hansa_context *context, const void *data, size_t size, void *out,
                                             size_t capacity, size_t *out_size,
                                             const hansa_compress_options *options);

HANSA_API hansa_status hansa_decompress_buffer(hansa_context *context, const void *archive, size_t size,
                                               void *out, size_t capacity, size_t *out_size,
                                               const hansa_decompress_options *options);

/* Compresses one tensor, in row-major order, and records its type, shape and HANSA_TENSOR_UNPACKED.
 * Any strides work. If a packed tensor has no gaps and starts on a byte, the spare bits of its last byte are
 * kept with it. A base must hold a nameless tensor of the same type and shape. */
HANSA_API hansa_status hansa_compress_tensor(hansa_context *context, const hansa_tensor *tensor, void *out,
                                             size_t capacity, size_t *out_size,
                                             const hansa_compress_options *options);

/* Restores such an archive into `out`, which must be as hansa_archive_tensor() describes it, with any
 * strides. If it is not, or if the base is missing, it is left untouched.
 *
 * `out` may be the very tensor that the base was made from. It is then updated in place, wholly or not at
 * all: any failure leaves it untouched, lack of memory too. Progress is reported for the check that comes
 * first. */
HANSA_API hansa_status hansa_decompress_tensor(hansa_context *context, const void *archive, size_t size,
                                               const hansa_tensor *out,
                                               const hansa_decompress_options *options);

HANSA_END_DECLS

#endif
