/* HANS, narrow casts and archives on NVIDIA GPUs, with the CPU's bytes. See docs/cuda.md.
 *
 * Every build has these functions. They give HANSA_ERROR_UNSUPPORTED if it was made without HANSA_CUDA, or if
 * the machine has no driver.
 *  - Tensors have the device HANSA_DEVICE_CUDA, lie on one GPU, and have no gaps. Operands that are not
 *    aligned to 16 bytes go through a copy.
 *  - `stream` is a cudaStream_t of that GPU's primary context, which is the one that the CUDA runtime uses.
 *    The call's work follows what the stream already holds. NULL is the legacy default stream.
 *  - A call waits for the stream only where its comment says so. Keep the operands until the work is done.
 *  - As with all of CUDA, a forked child cannot use them if its parent has.
 */
#ifndef HANSA_CUDA_H
#define HANSA_CUDA_H

#include <hansa/archive.h>
#include <hansa/cast.h>
#include <hansa/hans.h>
#include <hansa/model.h>

HANSA_BEGIN_DECLS

/* Succeeds if the kernels can run on the GPU of this number. Otherwise the error says what is missing. */
HANSA_API hansa_status hansa_cuda_check(int device);

/* As hansa_cast(), from float32, bfloat16 or float16 to a float of 8 or 4 bits, or back. A packed tensor must
 * start on a byte. The first cast of each pair waits for a small table to reach the GPU, but not for the
 * stream. */
HANSA_API hansa_status hansa_cuda_cast(const hansa_tensor *src, const hansa_tensor *dst,
                                       const hansa_cast_options *options, void *stream);

/* As hansa_hans_encode() and hansa_hans_decode().
 *
 * Three failures show only on the GPU: a negative count in `pdf`, a `var` that is too small, and damage. If
 * `failed` is NULL, the call waits for the stream to report them. Encoding need not wait if it has
 * `statistic` and `var` has a byte for each value.
 *
 * Otherwise the call never waits. `failed` points to device or pinned memory, which the GPU sets to a value
 * other than 0 after such a failure, and leaves alone after a success. */
HANSA_API hansa_status hansa_cuda_hans_encode(const hansa_tensor *input, const hansa_tensor *pdf,
                                              const hansa_tensor *mantissa, const hansa_tensor *fixed,
                                              const hansa_tensor *var, const hansa_hans_options *options,
                                              uint32_t *failed, void *stream);

HANSA_API hansa_status hansa_cuda_hans_decode(const hansa_tensor *mantissa, const hansa_tensor *fixed,
                                              const hansa_tensor *var, const hansa_tensor *pdf,
                                              const hansa_tensor *out, const hansa_hans_options *options,
                                              uint32_t *failed, void *stream);

/* A source of bytes in a GPU's memory, which every call that takes a source can read. It waits for the
 * stream, and the bytes must not change afterwards. */
HANSA_API hansa_status hansa_source_from_cuda(const void *data, size_t size, void *stream,
                                              hansa_source **source);

/* The next three restore into a GPU's memory. Chunks cross the bus compressed, unless their source is on that
 * GPU already, and are decoded and checked there. The context's threads read them, and decode those in codecs
 * that the GPU lacks. The calls wait for the stream, and return when the output is complete. */

/* As hansa_archive_read(). */
HANSA_API hansa_status hansa_cuda_archive_read(hansa_context *context, const hansa_archive *archive,
                                               uint64_t offset, void *out, size_t size, void *stream);

/* As hansa_decompress_tensor(). `base` is in the host's memory, and may be NULL. */
HANSA_API hansa_status hansa_cuda_decompress_tensor(hansa_context *context, hansa_source *source,
                                                    const hansa_base *base, const hansa_tensor *out,
                                                    void *stream);

/* As hansa_model_read_many(), for a plain file too. Each output has its entry's type and size. */
HANSA_API hansa_status hansa_cuda_model_read_many(hansa_context *context, const hansa_model *model,
                                                  const hansa_model_entry *const *entries,
                                                  const hansa_tensor *const *outs, size_t count,
                                                  void *stream);

HANSA_END_DECLS

#endif
