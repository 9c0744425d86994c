/* Compressing a file that can be read. */
#include "core/error.h"
#include "model/compression.h"

hansa_status hansa_compress_file(hansa_context *context, const hansa_source *source, file_setting setting,
                                 hansa_sink *sink, const hansa_compress_options *options) {
    hansa_compress_options settings;
    TRY(hansa_import_compress_options(options, &settings));
    source_reader reader = {.source = source};
    file_compression compression;
    hansa_status status = hansa_compression_begin(context, &reader, sink, &settings, setting, &compression);
    if (status == HANSA_OK)
        status = hansa_compression_end(&compression, &reader);
    hansa_compression_free(&compression);
    hansa_reader_close(&reader);
    return status;
}

hansa_status hansa_compress_stream(hansa_context *context, hansa_source *source, hansa_sink *sink,
                                   const hansa_compress_options *options) {
    REQUIRE_POINTER(source);
    REQUIRE_POINTER(sink);
    memory_span held = span_at(source->memory, source->size);
    return hansa_compress_file(context, source, (file_setting){.saved = hansa_memory_set(&held, 1)}, sink,
                               options);
}

hansa_status hansa_compress_buffer(hansa_context *context, const void *data, size_t size, void *out,
                                   size_t capacity, size_t *out_size, const hansa_compress_options *options) {
    TRY(hansa_check_buffers(data, size, out, capacity, out_size));
    hansa_source source = hansa_memory_source(data, size);
    hansa_sink sink = memory_sink(out, capacity);
    TRY(hansa_compress_stream(context, &source, &sink, options));
    *out_size = sink.size;
    return HANSA_OK;
}
