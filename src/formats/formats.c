#include "formats/formats.h"

#include "core/bytes.h"
#include "core/error.h"

/* The first that recognises a file has it. */
static const file_format *const formats[] = {
    &hansa_gguf_format,      &hansa_safetensors_format,  &hansa_npy_format, &hansa_npz_format,
    &hansa_torch_zip_format, &hansa_torch_stream_format, &hansa_onnx_format};

const file_format hansa_bytes_format = {.name = "bytes", .has_whole_key = true};

hansa_status hansa_recognise_format(const uint8_t *start, size_t size, format_match *match) {
    *match = (format_match){&hansa_bytes_format, 0};
    for (const file_format *const *row = formats; row < formats + sizeof formats / sizeof(void *); row++) {
        size_t header_size = 0;
        TRY((*row)->recognise(start, min_u64(size, SNIFF_SIZE), &header_size));
        if (header_size) {
            *match = (format_match){*row, header_size};
            break;
        }
    }
    return HANSA_OK;
}

hansa_status hansa_blame_format(hansa_status status, const char *kind) {
    if (status != HANSA_ERROR_WRONG_FORMAT && status != HANSA_ERROR_LIMIT)
        return status;
    return FAIL(status, "this %s file %s: %s", kind,
                status == HANSA_ERROR_LIMIT ? "passes a limit" : "is invalid, or not one that Hansa can read",
                hansa_last_error());
}
