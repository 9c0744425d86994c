/* What a model file holds, whether it is plain or in an archive. */
#ifndef HANSA_MODEL_H
#define HANSA_MODEL_H

#include <hansa/context.h>
#include <hansa/dtype.h>
#include <hansa/io.h>

HANSA_BEGIN_DECLS

/* One handle may be used from many threads at once. */
typedef struct hansa_model hansa_model;

/* The library owns these structs, and later versions may add fields at their ends. */
typedef struct hansa_model_info {
    const char *format; /* "safetensors", "tensor" (one, with no name) or "bytes" (anything else) */
    bool is_archive;
    uint64_t size;        /* of the original */
    uint64_t stored_size; /* of the source */
    size_t tensor_count;
} hansa_model_info;

typedef struct hansa_model_entry {
    const char *name;       /* UTF-8 from the file: pass it through hansa_escape_text() before printing */
    size_t name_size;       /* without the closing NUL; the name may hold others */
    hansa_dtype dtype;      /* HANSA_UNDEFINED for a type that this version does not know */
    const char *dtype_name; /* as hansa_dtype_name(), or for an unknown type the file's own text */
    int32_t rank;
    const int64_t *shape;
    uint64_t offset; /* of its bytes in the original */
    uint64_t size;
    uint64_t stored_size;
} hansa_model_entry;

/* Reads the list of tensors. The source must be able to seek, and must outlive the handle.
 * A plain file that looks like a failed download, or has an invalid safetensors header, is an error.
 * In an archive, the same file opens as "bytes". */
HANSA_API hansa_status hansa_model_open(hansa_context *context, hansa_source *source, hansa_model **model);

/* Accepts NULL. */
HANSA_API void hansa_model_close(hansa_model *model);

HANSA_API const hansa_model_info *hansa_model_get_info(const hansa_model *model);

/* Tensors are in the order of their bytes. NULL past the last. */
HANSA_API const hansa_model_entry *hansa_model_get_entry(const hansa_model *model, size_t index);

HANSA_END_DECLS

#endif
