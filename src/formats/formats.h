/* The table of file formats. A format's reader says where a file's tensors lie, and never reads their values.
 * That is only a hint to the compressor, so a flaw in a reader can cost size, but never data. */
#ifndef HANSA_FORMATS_FORMATS_H
#define HANSA_FORMATS_FORMATS_H

#include "formats/tensor_list.h"
#include "io/source.h"

/* Enough of a file's start to tell what it is. */
enum { SNIFF_SIZE = 1024 };

/* What a reader is shown of a file. */
typedef struct file_view {
    const uint8_t *header;
    size_t header_size;
    const hansa_source *source; /* the whole file; NULL if it cannot seek */
    /* For the original of an archive: where the chunk that holds a byte ends. The next may hold a tensor that
     * needs a base, so a reader must not read ahead into it. Otherwise NULL. */
    uint64_t (*chunk_end)(const hansa_source *source, uint64_t offset);
} file_view;

typedef struct file_format {
    const char *name; /* as hansa_model_info gives it */
    /* From up to SNIFF_SIZE bytes: how many at the file's start the reader must be shown, or 0 if this is not
     * its format. Too many give HANSA_ERROR_LIMIT. */
    hansa_status (*recognise)(const uint8_t *start, size_t size, size_t *header_size);
    /* Fills in a zeroed list, which the caller frees in any case. Gives HANSA_ERROR_WRONG_FORMAT if the file
     * is invalid, or HANSA_ERROR_LIMIT. It lists nothing if the file turns out to be no model, or if it needs
     * a source and has none. */
    hansa_status (*list)(const file_view *file, tensor_list *list);
    /* In a base, whether the whole file is a nameless tensor too. Before a format had a reader, its deltas
     * were made against that, so this must be true in every new row. Such a file has always been taken
     * whatever its state, so it also still counts as plain bytes if it is invalid, cut, or without tensors.
     */
    bool has_whole_key;
    /* For a format whose start does not tell its header's length, or NULL. Without a source, `list` must be
     * shown so much of the file that this is false. It may change the error message. */
    bool (*wants_more)(const uint8_t *start, size_t size);
} file_format;

extern const file_format hansa_safetensors_format;
extern const file_format hansa_gguf_format;
extern const file_format hansa_torch_zip_format, hansa_torch_stream_format;
extern const file_format hansa_npy_format, hansa_npz_format;
extern const file_format hansa_onnx_format;

/* What is left when no row fits. It has no reader. */
extern const file_format hansa_bytes_format;

typedef struct format_match {
    const file_format *format;
    size_t header_size; /* 0 for plain bytes */
} format_match;

/* After a failure, the match is that of plain bytes. */
hansa_status hansa_recognise_format(const uint8_t *start, size_t size, format_match *match);

/* For a reader: if the status says that the file is invalid or past a limit, puts what kind of file it is
 * before the message. Returns `status`. */
hansa_status hansa_blame_format(hansa_status status, const char *kind);

#endif
