/* Bases: earlier weights, against which an archive stores only what changed.
 *
 * Tensors are matched by name, type and shape, whatever their order or file. A file of unknown format is
 * matched by its size. Each chunk is checked as it is restored, so a wrong or missing base gives
 * HANSA_ERROR_WRONG_BASE, and never wrong bytes.
 *
 * A tensor of the base that shares memory with anything being saved, under any name, would change with it. It
 * is not used, and what it would have matched is stored whole.
 */
#ifndef HANSA_DELTA_H
#define HANSA_DELTA_H

#include <hansa/tensor.h>

HANSA_BEGIN_DECLS

/* One handle may be used from many threads at once. It borrows its models or its tensors' memory, which must
 * outlive it. */
typedef struct hansa_base hansa_base;

struct hansa_model;

/* What a delta records of its base, to tell people which it needs. The library owns this struct, and later
 * versions may add fields at its end. */
typedef struct hansa_base_info {
    const char *name; /* "" for none. It comes from the file: pass it through hansa_escape_text() */
    uint64_t tensor_count;
    uint64_t size; /* of the tensors */
    uint64_t
        fingerprint; /* of their names, types, shapes and middle 4 KiB; the same however they are stored */
} hansa_base_info;

/* From the files of one model, plain or archived. One that is a delta must have been given its own base,
 * which must outlive this one, and a chain has at most 64 deltas. The first 255 bytes of `name`, which may be
 * NULL, go into each delta. */
HANSA_API hansa_status hansa_base_from_models(const struct hansa_model *const *models, size_t count,
                                              const char *name, hansa_base **base);

/* From tensors with any strides. With NULL `names` they have none, as hansa_compress_tensor() needs. */
HANSA_API hansa_status hansa_base_from_tensors(const hansa_text *names, const hansa_tensor *const *tensors,
                                               size_t count, const char *name, hansa_base **base);

/* Accepts NULL. */
HANSA_API void hansa_base_close(hansa_base *base);

HANSA_END_DECLS

#endif
