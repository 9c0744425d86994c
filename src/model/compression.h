/* Planning a file's compression: the model layer tells the archive layer which bytes are numbers. */
#ifndef HANSA_MODEL_COMPRESSION_H
#define HANSA_MODEL_COMPRESSION_H

#include "archive/write.h"
#include "formats/formats.h"

/* A file on its way into an archive. It must stay where it is. */
typedef struct file_compression {
    archive_plan plan;
    const file_format *format;
    uint64_t least_size; /* a file that ends before this is cut short */
    archive_writer writer;
} file_compression;

/* Surveys the file, of which nothing has been taken, and writes the archive's opening. The options have been
 * imported. Free the compression whatever the result. */
hansa_status hansa_compression_begin(hansa_context *context, source_reader *reader, hansa_sink *sink,
                                     const hansa_compress_options *options, file_compression *compression);

/* Writes what the reader has left, and the closing. */
hansa_status hansa_compression_end(file_compression *compression, source_reader *reader);

/* It may also be zeroed. */
void hansa_compression_free(file_compression *compression);

#endif
