/* Planning a file's compression: the model layer tells the archive layer which bytes are numbers. */
#ifndef HANSA_MODEL_COMPRESSION_H
#define HANSA_MODEL_COMPRESSION_H

#include "archive/aliasing.h"
#include "archive/write.h"
#include "formats/formats.h"

/* A file on its way into an archive. It must stay where it is. */
typedef struct file_compression {
    archive_plan plan;
    typed_range *ranges; /* the plan's */
    buffer recipes;      /* of the ranges that are predicted from the base */
    borrowing linked;    /* the plan's, if the base is one to link to */
    const file_format *format;
    uint64_t least_size; /* a file that ends before this is cut short */
    archive_writer writer;
} file_compression;

/* What is known of a file from outside it. It may be zeroed. */
typedef struct file_setting {
    memory_set saved;          /* the memory that it comes from, none of which serves as a base */
    const borrowing *borrowed; /* if it is of a shared folder */
} file_setting;

/* Surveys the file, of which nothing has been taken, and writes the archive's opening. The options have been
 * imported. Free the compression whatever the result. */
hansa_status hansa_compression_begin(hansa_context *context, source_reader *reader, hansa_sink *sink,
                                     const hansa_compress_options *options, file_setting setting,
                                     file_compression *compression);

/* For a file whose memory becomes known piece by piece: says where its bytes from `offset` on lie. */
void hansa_compression_note_memory(file_compression *compression, uint64_t offset, memory_span piece);

/* Writes what the reader has left, and the closing. */
hansa_status hansa_compression_end(file_compression *compression, source_reader *reader);

/* It may also be zeroed. */
void hansa_compression_free(file_compression *compression);

/* All of the above, as hansa_compress_stream() does. */
hansa_status hansa_compress_file(hansa_context *context, const hansa_source *source, file_setting setting,
                                 hansa_sink *sink, const hansa_compress_options *options);

#endif
