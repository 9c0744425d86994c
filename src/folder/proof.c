#include "folder/proof.h"

#include "folder/input.h"
#include "io/file.h"

#include <string.h>

/* A sink that takes only the bytes of a source. */
typedef struct comparison {
    hansa_sink sink;
    const hansa_source *expected;
    buffer room;
} comparison;

static hansa_status bytes_differ(void) {
    return FAIL(HANSA_ERROR_CORRUPT, "the bytes differ");
}

static hansa_status compare_next(hansa_sink *sink, const uint8_t *data, size_t size) {
    comparison *own = (comparison *)sink;
    const uint8_t *expected = NULL;
    if (size > own->expected->size - sink->size)
        return bytes_differ();
    TRY(hansa_source_view(own->expected, sink->size, size, &own->room, &expected));
    return memcmp(expected, data, size) == 0 ? HANSA_OK : bytes_differ();
}

static bool goes_on(void *call, const hansa_progress *progress) {
    (void)progress;
    return hansa_note_activity(call) == HANSA_OK;
}

static hansa_status compare(path_call *call, const hansa_source *plain, hansa_source *other,
                            bool is_archive) {
    comparison own = {.sink.write = compare_next, .expected = plain};
    hansa_decompress_options options = {sizeof options, goes_on, call, call->base};
    hansa_status status = is_archive ? hansa_decompress_stream(call->context, other, &own.sink, &options)
                                     : hansa_pour(call, other, &own.sink, false);
    hansa_buffer_free(&own.room);
    return status == HANSA_OK && own.sink.size != plain->size ? bytes_differ() : status;
}

hansa_status hansa_prove_output(path_call *call, hansa_source *input, const output_file *output,
                                pairing pair) {
    file_facts facts;
    int error = hansa_os->describe_open(output->fd, &facts);
    hansa_source *written = NULL;
    TRY(error ? FAIL_IO("cannot read", error) : hansa_source_of_written(output->fd, facts.size, &written));
    hansa_status status = pair == INPUT_IS_ARCHIVE ? compare(call, written, input, true)
                                                   : compare(call, input, written, pair == OUTPUT_IS_ARCHIVE);
    hansa_source_close(written);
    if (status == HANSA_OK || status == HANSA_ERROR_CANCELLED)
        return status;
    return FAIL(status, "it did not read back as it was written, so the input is kept: %s",
                hansa_last_error());
}
