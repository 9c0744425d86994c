/* What a model file holds, and reading it, whether it is plain or in an archive. */
#ifndef HANSA_MODEL_H
#define HANSA_MODEL_H

#include <hansa/cast.h>
#include <hansa/delta.h>
#include <hansa/io.h>

HANSA_BEGIN_DECLS

/* One handle may be used from many threads at once. */
typedef struct hansa_model hansa_model;

/* The library owns these structs, and later versions may add fields at their ends. */
typedef struct hansa_model_info {
    /* "safetensors", "torch", "gguf", "npy", "npz", "onnx", "tensor" (one, with no name) or "bytes" */
    const char *format;
    bool is_archive;
    uint64_t size;        /* of the original */
    uint64_t stored_size; /* of the source */
    size_t tensor_count;
    const char
        *metadata; /* the JSON text of safetensors' __metadata__, unchecked, with a closing NUL; or NULL */
    size_t metadata_size;
    /* What is not listed, though it may be a tensor: a member of a safetensors header that is not an object,
     * or one of a zip file that is deflated. */
    size_t other_member_count;
    const hansa_base_info *needed_base; /* NULL unless it is a delta */
    /* For "bytes" that start as a model but cannot be followed, or a model whose data file cannot be read:
     * the fault. Otherwise NULL. */
    const char *why_unlisted;
    uint64_t external_size; /* of the other files that hold its tensors */
} hansa_model_info;

/* Elements that are stored in blocks, each with its own scales, as in GGUF. */
typedef struct hansa_block_layout {
    const char *name; /* such as "Q4_K" */
    uint32_t length;  /* of a block, in elements along the last axis */
    uint32_t size;    /* of a block, in bytes */
} hansa_block_layout;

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
    /* In safetensors these are always zero: the bytes are the elements, row-major and little-endian. A
     * program that takes a tensor's bytes itself must look at them. hansa_model_read() honours them. Other
     * calls that read values refuse what they cannot, with HANSA_ERROR_UNSUPPORTED. With strides, `size`
     * reaches to the end of the last element, and tensors may share bytes. */
    const int64_t *strides; /* in elements, from the one at `offset`; NULL for row-major order */
    const hansa_block_layout *blocks;
    bool is_big_endian;
    /* Its type is from the metadata "hansa.dtypes". The header calls it U8, with the last axis in bytes. */
    bool has_recorded_type;
    /* Its bytes are a varint of Protocol Buffers for each element, or for each byte of packed ones, as in
     * ONNX's int32_data. hansa_model_read() decodes them. */
    bool is_varints;
    /* For a tensor in another file, such as ONNX's external data: that file, in whose original `offset` then
     * lies. It lists nothing, and lasts as long as this model. Otherwise NULL. */
    const hansa_model *holder;
} hansa_model_entry;

/* Reads the list of tensors. The source must be able to seek, and must outlive the handle.
 * A plain file that looks like a failed download, or has an invalid safetensors header, is an error.
 * In an archive, the same file opens as "bytes". A safetensors header past the limits in docs/limits.md is an
 * error in both. A file of another format opens as "bytes" if it is invalid, cut, past a limit, or without
 * tensors. */
HANSA_API hansa_status hansa_model_open(hansa_context *context, hansa_source *source, hansa_model **model);

/* Accepts NULL. */
HANSA_API void hansa_model_close(hansa_model *model);

/* As hansa_archive_set_base(). A delta lists its tensors without its base, but cannot read them. One that was
 * made of a whole file, as plain bytes, is "bytes" until this call lets it list them. */
HANSA_API hansa_status hansa_model_set_base(hansa_model *model, const hansa_base *base);

HANSA_API const hansa_model_info *hansa_model_get_info(const hansa_model *model);

/* Tensors are in the order of their bytes, and those in other files come last. NULL past the last. */
HANSA_API const hansa_model_entry *hansa_model_get_entry(const hansa_model *model, size_t index);

/* A name that no tensor has, or that two have, is an error. */
HANSA_API hansa_status hansa_model_find(const hansa_model *model, const char *name, size_t name_size,
                                        const hansa_model_entry **entry);

/* The indexes start, start + step, and so on. The step may be negative, but not 0. */
typedef struct hansa_range {
    int64_t start;
    int64_t count;
    int64_t step;
} hansa_range;

typedef struct hansa_read_options {
    size_t struct_size;
    const hansa_cast_options *cast;
} hansa_read_options;

/* clang-format off */
#define HANSA_READ_OPTIONS_INIT {sizeof(hansa_read_options), NULL}
/* clang-format on */

/* Reads a tensor, or the part of it that `ranges` choose on its first axes: one range gives rows. Only the
 * chunks that hold that part are read and checked. `out` has as many elements and any strides, and lies apart
 * from a delta's base. If its type differs, the values are cast. A tensor in blocks is read as uint8, with
 * its last axis counting the stored bytes. An invalid argument is refused before anything is written; after
 * any other failure, `out` holds nothing of use. */
HANSA_API hansa_status hansa_model_read(hansa_context *context, const hansa_model *model,
                                        const hansa_model_entry *entry, const hansa_range *ranges,
                                        int32_t range_count, const hansa_tensor *out,
                                        const hansa_read_options *options);

/* The same for several whole tensors, which threads then share however small each is. File order is fastest.
 */
HANSA_API hansa_status hansa_model_read_many(hansa_context *context, const hansa_model *model,
                                             const hansa_model_entry *const *entries,
                                             const hansa_tensor *const *outs, size_t count,
                                             const hansa_read_options *options);

/* Reads any range of the original, whatever its format. */
HANSA_API hansa_status hansa_model_read_bytes(hansa_context *context, const hansa_model *model,
                                              uint64_t offset, void *out, size_t size);

HANSA_END_DECLS

#endif
