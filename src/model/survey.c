#include "model/survey.h"

#include "archive/range.h"
#include "core/bytes.h"
#include "core/error.h"
#include "core/text_search.h"

#include <inttypes.h>

hansa_status hansa_refuse_placeholder(const uint8_t *start, size_t size) {
    char copy[SNIFF_SIZE + 1] = "";
    memcpy(copy, start, min_u64(size, SNIFF_SIZE));
    const char *text = copy + (starts_with(copy, "\xEF\xBB\xBF") ? 3 : 0);
    text += strspn(text, " \t\r\n");
    if (starts_with(text, "version https://git-lfs.github.com/spec/"))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD, "this is a Git LFS pointer, not the file itself; run 'git "
                                                 "lfs pull' in its repository to download that");
    if (*text == '<' &&
        (hansa_find_in_any_case(text, "<html") || hansa_find_in_any_case(text, "<!doctype html") ||
         hansa_find_in_any_case(text, "<body")))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    "this is an HTML page, probably an error from a failed download; check the address and "
                    "your access to it, and download the file again");
    if (starts_with(text, "<?xml") && strstr(text, "<Error>"))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    "this is a storage server's XML error page, from a failed download; check the address "
                    "and your access to it, and download the file again");
    return HANSA_OK;
}

#define CUT_MODEL "this %s file is truncated, probably by a failed download: "

hansa_status hansa_refuse_cut_model(const file_format *format, uint64_t expected, uint64_t actual) {
    return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                CUT_MODEL "expected %" PRIu64 " bytes, found %" PRIu64 "; download it again", format->name,
                expected, actual);
}

static bool wants_more(const file_format *format, const uint8_t *start, size_t size) {
    return format->wants_more && format->wants_more(start, size);
}

size_t hansa_survey_size(const uint8_t *start, size_t size) {
    format_match match;
    hansa_recognise_format(start, size, &match);
    return wants_more(match.format, start, size) ? 2 * size : max_u64(match.header_size, SNIFF_SIZE);
}

static hansa_status peek_at_header(source_reader *reader, format_match match, source_span *start) {
    size_t size = match.header_size;
    TRY(hansa_reader_peek(reader, size, start));
    if (start->size < size)
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    CUT_MODEL "expected %zu bytes for its header alone, found %zu; download it again",
                    match.format->name, size, start->size);
    while (!source_can_seek(reader->source) && start->size == size &&
           wants_more(match.format, start->data, size))
        TRY(hansa_reader_peek(reader, size *= 2, start));
    return HANSA_OK;
}

static hansa_status list_file(source_reader *reader, format_match match, file_view file,
                              const file_format **format, tensor_list *list) {
    source_span start;
    TRY(peek_at_header(reader, match, &start));
    file.header = start.data;
    file.header_size = start.size;
    hansa_status status = match.format->list(&file, list);
    if (status != HANSA_OK) {
        hansa_tensor_list_free(list);
        return status;
    }
    *format = match.format;
    return file.source && file.source->size < list->end
               ? hansa_refuse_cut_model(*format, list->end, file.source->size)
               : HANSA_OK;
}

static hansa_status survey(source_reader *reader, size_t sniff_size, file_view file,
                           const file_format **format, tensor_list *list) {
    *list = (tensor_list){0};
    *format = &hansa_bytes_format;
    source_span start;
    format_match match;
    TRY(hansa_reader_peek(reader, sniff_size, &start));
    TRY(hansa_recognise_format(start.data, start.size, &match));
    if (!match.header_size)
        return hansa_refuse_placeholder(start.data, start.size);
    hansa_status status = list_file(reader, match, file, format, list);
    if (!match.format->has_whole_key)
        return status;
    list->end = 0;
    if (status != HANSA_OK || !(list->count + list->unlisted_count + list->external_count)) {
        hansa_tensor_list_free(list);
        *format = &hansa_bytes_format;
    }
    return status == HANSA_ERROR_FAILED_DOWNLOAD ? HANSA_ERROR_WRONG_FORMAT : status;
}

hansa_status hansa_survey(source_reader *reader, size_t sniff_size, const file_format **format,
                          tensor_list *list) {
    file_view file = {.source = source_can_seek(reader->source) ? reader->source : NULL};
    return survey(reader, sniff_size, file, format, list);
}

static uint64_t chunk_end_in_original(const hansa_source *original, uint64_t offset) {
    return hansa_archive_chunk_end(original->user, offset);
}

hansa_status hansa_survey_archive(const hansa_archive *archive, const file_format **format,
                                  tensor_list *list) {
    source_reader reader = {.source = &archive->original};
    /* A header has chunks of its own, and the next may need a base. */
    size_t sniff_size = reader.source->size ? min_u64(SNIFF_SIZE, hansa_archive_chunk_end(archive, 0)) : 0;
    file_view file = {.source = reader.source, .chunk_end = chunk_end_in_original};
    hansa_status status = survey(&reader, sniff_size, file, format, list);
    hansa_reader_close(&reader);
    return status;
}
