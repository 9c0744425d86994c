/* Saving tensors as a safetensors file, compressed or plain. */
#ifndef HANSA_SAVE_H
#define HANSA_SAVE_H

#include <hansa/compress.h>

HANSA_BEGIN_DECLS

typedef struct hansa_model_content {
    size_t struct_size;
    const hansa_text *names;
    /* With any strides; they may share memory. Their types are those of safetensors, or any other float of
     * up to 8 bits, which is stored as U8 and recorded in the metadata "hansa.dtypes". */
    const hansa_tensor *const *tensors;
    size_t tensor_count;
    const hansa_text *metadata_keys; /* NULL for a file with no metadata */
    const hansa_text *metadata_values;
    size_t metadata_count;
} hansa_model_content;

/* clang-format off */
#define HANSA_MODEL_CONTENT_INIT {sizeof(hansa_model_content), NULL, NULL, 0, NULL, NULL, 0}
/* clang-format on */

/* Writes the archive of the file in one pass, without ever holding the file itself. Tensors are ordered by
 * type and then by name, as safetensors orders them. Invalid content is refused before anything is written.
 */
HANSA_API hansa_status hansa_model_save(hansa_context *context, const hansa_model_content *content,
                                        hansa_sink *sink, const hansa_compress_options *options);

/* Writes the file itself. */
HANSA_API hansa_status hansa_model_save_plain(hansa_context *context, const hansa_model_content *content,
                                              hansa_sink *sink);

HANSA_END_DECLS

#endif
