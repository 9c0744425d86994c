/* Restoring a file: the model layer names the tensor in which a failure lies. */
#include "archive/stream.h"
#include "core/bytes.h"
#include "core/error.h"
#include "model/model.h"
#include "model/survey.h"

#include <inttypes.h>

/* Keeps the header as it goes by, because a pipe cannot be asked again and a cut archive has no index. */
typedef struct header_keeper {
    restore_watcher watcher;
    buffer start;
    const file_format *format;
    size_t wanted;
    uint64_t restored;
} header_keeper;

static void keep_header(restore_watcher *watcher, const uint8_t *data, size_t size) {
    header_keeper *keeper = (header_keeper *)watcher;
    format_match match;
    if (!keeper->restored && hansa_recognise_format(data, size, &match) == HANSA_OK) {
        keeper->format = match.format;
        keeper->wanted = match.header_size;
    }
    keeper->restored += size;
    /* Without the memory, a failure merely goes unnamed. */
    while (size && keeper->start.size < keeper->wanted) {
        size_t part = min_u64(size, keeper->wanted - keeper->start.size);
        if (hansa_buffer_append(&keeper->start, data, part) != HANSA_OK)
            keeper->wanted = 0;
        else if (keeper->start.size == keeper->wanted && keeper->format->wants_more &&
                 keeper->format->wants_more(keeper->start.data, keeper->wanted))
            keeper->wanted *= 2;
        data += part;
        size -= part;
    }
}

void hansa_blame_stored_tensor(const hansa_model_entry *entry) {
    if (entry && *entry->name)
        hansa_set_error("tensor '%s'%s: %s", hansa_printable(entry->name).text,
                        entry->size < SMALL_TENSOR ? " or a small one near it" : "", hansa_last_error());
}

static void name_the_tensor(const header_keeper *keeper) {
    char cause[ERROR_MESSAGE_CAPACITY];
    memcpy(cause, hansa_last_error(), strlen(hansa_last_error()) + 1);
    tensor_list list = {0};
    const hansa_model_entry *entry = NULL;
    if (keeper->wanted && (keeper->start.size == keeper->wanted || keeper->format->wants_more) &&
        keeper->format->list(&(file_view){.header = keeper->start.data, .header_size = keeper->start.size},
                             &list) == HANSA_OK)
        for (size_t i = 0; i < list.count && !entry; i++)
            if (keeper->restored - list.entries[i].offset < list.entries[i].size)
                entry = &list.entries[i];
    hansa_set_error("%s", cause);
    hansa_blame_stored_tensor(entry);
    hansa_tensor_list_free(&list);
}

hansa_status hansa_decompress_stream(hansa_context *context, hansa_source *source, hansa_sink *sink,
                                     const hansa_decompress_options *options) {
    REQUIRE_POINTER(source);
    hansa_decompress_options settings;
    TRY(hansa_import_decompress_options(options, &settings));
    header_keeper keeper = {.watcher = {keep_header}};
    source_reader reader = {.source = source};
    source_span start;
    hansa_status status = hansa_reader_peek(&reader, SNIFF_SIZE, &start);
    if (status == HANSA_OK && hansa_refuse_placeholder(start.data, start.size) != HANSA_OK)
        status = FAIL(HANSA_ERROR_WRONG_FORMAT, "not a Hansa archive: %s", hansa_last_error());
    if (status == HANSA_OK)
        status = hansa_archive_restore(context, &reader, sink, &settings, &keeper.watcher);
    if (status == HANSA_ERROR_WRONG_BASE && !settings.base)
        keeper.wanted = 0;
    if (status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_WRONG_BASE || status == HANSA_ERROR_TRUNCATED)
        name_the_tensor(&keeper);
    hansa_buffer_free(&keeper.start);
    hansa_reader_close(&reader);
    return status;
}

hansa_status hansa_decompress_buffer(hansa_context *context, const void *archive, size_t size, void *out,
                                     size_t capacity, size_t *out_size,
                                     const hansa_decompress_options *options) {
    TRY(hansa_check_buffers(archive, size, out, capacity, out_size));
    hansa_source source = hansa_memory_source(archive, size);
    hansa_sink sink = memory_sink(out, capacity);
    TRY(hansa_decompress_stream(context, &source, &sink, options));
    *out_size = sink.size;
    return HANSA_OK;
}
