/* Compressing a file that is given in pieces. They are gathered first for the survey, and then into steps
 * that are long enough for the threads. */
#include "core/error.h"
#include "model/compression.h"
#include "model/survey.h"

#include <hansa/writer.h>

#include <stdlib.h>

struct hansa_writer {
    hansa_context *context;
    hansa_sink *sink;
    hansa_compress_options options;
    buffer pending;
    size_t wanted;         /* to be pending before the next survey or step */
    uint64_t piece_offset; /* of the caller's latest piece, in the file */
    memory_span piece;
    bool has_begun, has_finished;
    file_compression compression;
    saved_error failure;
};

hansa_status hansa_writer_open(hansa_context *context, hansa_sink *sink,
                               const hansa_compress_options *options, hansa_writer **writer) {
    REQUIRE_POINTER(writer);
    *writer = NULL;
    REQUIRE_POINTER(sink);
    hansa_compress_options settings;
    TRY(hansa_import_compress_options(options, &settings));
    hansa_writer *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY("a writer");
    opened->context = context;
    opened->sink = sink;
    opened->options = settings;
    opened->wanted = SNIFF_SIZE;
    *writer = opened;
    return HANSA_OK;
}

static hansa_status begin(hansa_writer *writer, const uint8_t *start, size_t size) {
    source_reader reader = hansa_reader_of_pipe_start(start, size);
    TRY(hansa_compression_begin(writer->context, &reader, writer->sink, &writer->options, (file_setting){0},
                                &writer->compression));
    hansa_compression_note_memory(&writer->compression, writer->piece_offset, writer->piece);
    writer->wanted = hansa_archive_step_size(&writer->compression.writer);
    writer->has_begun = true;
    return HANSA_OK;
}

static hansa_status take_step(hansa_writer *writer, const uint8_t *data, size_t size, size_t *used) {
    hansa_source source = hansa_memory_source(data, size);
    source_reader reader = {.source = &source};
    TRY(hansa_archive_continue(&writer->compression.writer, &reader, false));
    *used = reader.position;
    return HANSA_OK;
}

/* The last *taken of the pending bytes are from the caller's present piece. If only such are left over, they
 * are given back, so that the rest of a long piece need not be copied. */
static hansa_status use_pending(hansa_writer *writer, size_t *taken) {
    buffer *pending = &writer->pending;
    if (!writer->has_begun) {
        writer->wanted = hansa_survey_size(pending->data, pending->size);
        return pending->size < writer->wanted ? HANSA_OK : begin(writer, pending->data, pending->size);
    }
    size_t used = 0;
    TRY(take_step(writer, pending->data, pending->size, &used));
    pending->size -= used;
    if (pending->size <= *taken) {
        *taken -= pending->size;
        pending->size = 0;
    }
    memmove(pending->data, pending->data + used, pending->size);
    /* A long header leaves more room than a step needs. */
    if (!pending->size && pending->capacity > 2 * writer->wanted)
        hansa_buffer_free(pending);
    return HANSA_OK;
}

static hansa_status feed(hansa_writer *writer, const uint8_t *data, size_t size) {
    buffer *pending = &writer->pending;
    writer->piece_offset += writer->piece.end - writer->piece.start;
    writer->piece = span_at(data, size);
    hansa_compression_note_memory(&writer->compression, writer->piece_offset, writer->piece);
    /* A header that comes in one piece need not be copied. */
    if (!writer->has_begun && !pending->size && size >= SNIFF_SIZE && size >= hansa_survey_size(data, size))
        TRY(begin(writer, data, size));
    for (size_t taken = 0; size; data += taken, size -= taken) {
        if (writer->has_begun && !pending->size && size >= writer->wanted) {
            TRY(take_step(writer, data, size, &taken));
            continue;
        }
        taken = min_u64(size, writer->wanted - min_u64(pending->size, writer->wanted));
        TRY(hansa_buffer_grow(pending, writer->wanted));
        TRY(hansa_buffer_append(pending, data, taken));
        if (pending->size >= writer->wanted)
            TRY(use_pending(writer, &taken));
    }
    return HANSA_OK;
}

static hansa_status check_open(const hansa_writer *writer) {
    REQUIRE_POINTER(writer);
    if (writer->failure.status != HANSA_OK)
        return hansa_restore_error(&writer->failure);
    return writer->has_finished ? FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the writer has been finished")
                                : HANSA_OK;
}

static hansa_status remember(hansa_writer *writer, hansa_status status) {
    return status == HANSA_OK ? HANSA_OK : hansa_save_error(status, &writer->failure);
}

hansa_status hansa_writer_write(hansa_writer *writer, const void *data, size_t size) {
    TRY(check_open(writer));
    if (size && !data)
        return remember(writer, FAIL(HANSA_ERROR_INVALID_ARGUMENT, "data is NULL"));
    return remember(writer, feed(writer, data, size));
}

static hansa_status finish(hansa_writer *writer) {
    if (!writer->has_begun)
        TRY(begin(writer, writer->pending.data, writer->pending.size));
    hansa_source source = hansa_memory_source(writer->pending.data, writer->pending.size);
    return hansa_compression_end(&writer->compression, &(source_reader){.source = &source});
}

hansa_status hansa_writer_finish(hansa_writer *writer) {
    TRY(check_open(writer));
    writer->has_finished = true;
    return remember(writer, finish(writer));
}

void hansa_writer_close(hansa_writer *writer) {
    if (writer) {
        hansa_compression_free(&writer->compression);
        hansa_buffer_free(&writer->pending);
    }
    free(writer);
}
